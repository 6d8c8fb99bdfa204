"""Taking votes, taking them back, and what they decide."""

import json
import time
from collections.abc import Sequence
from sqlite3 import Connection

from stair.building.labelling.menus import route, start_routing_again
from stair.building.labelling.people import OWNER, owner_is_alone
from stair.building.labelling.settings import Settings
from stair.building.labelling.tasks import add_task
from stair_core.errors import StairError


def answer(db: Connection, person: int, task: int, label: int | None) -> None:
    """`label` is one of those offered, or None. To confirm a label in a check is to choose it."""
    if db.execute("SELECT 1 FROM votes WHERE task = ? AND person = ? AND label IS ?", (task, person, label)).fetchone():
        return  # sent again, because the reply was lost
    row = db.execute("SELECT * FROM tasks WHERE id = ? AND person = ?", (task, person)).fetchone()
    if not row:
        raise StairError("That answer was not counted, because the clip has gone to someone else or been decided.")
    offered = json.loads(row["offered"])
    if label not in (None, *offered):
        raise StairError("That label was not among those offered.")
    db.execute("DELETE FROM tasks WHERE id = ?", (task,))
    add_vote(db, row["clip"], person, row["kind"], label, offered, task)


def add_vote(
    db: Connection,
    clip: int,
    person: int,
    kind: str,
    label: int | None,
    offered: Sequence[int] = (),
    task: int | None = None,
) -> None:
    alone = person == OWNER and kind != "check" and label is not None and owner_is_alone(db)
    values = (task, clip, person, kind, json.dumps(offered), label, alone or kind == "settle", time.time())
    db.execute("INSERT INTO votes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", values)
    tally(db, clip)


def undo(db: Connection, person: int, task: int) -> None:
    """Turn a vote back into its task, unless later votes rest on it."""
    vote = db.execute("SELECT * FROM votes WHERE task = ? AND person = ?", (task, person)).fetchone()
    if not vote:
        if db.execute("SELECT 1 FROM tasks WHERE id = ? AND person = ?", (task, person)).fetchone():
            return  # sent again
        raise StairError("There is no such answer to take back.")
    later = db.execute("SELECT kind FROM votes WHERE clip = ? AND id > ?", (vote["clip"], vote["id"]))
    if any(not kind == vote["kind"] == "check" for (kind,) in later):
        raise StairError("That answer cannot be taken back, because others have worked on the clip since.")
    db.execute("DELETE FROM votes WHERE id = ?", (vote["id"],))
    if vote["kind"] == "label":
        db.execute("DELETE FROM tasks WHERE clip = ?", (vote["clip"],))
    tally(db, vote["clip"])
    if db.execute("SELECT state FROM clips WHERE id = ?", (vote["clip"],)).fetchone()[0] not in ("open", "checking"):
        raise StairError("That answer cannot be taken back, because the clip has been decided without it.")
    add_task(db, task, vote["clip"], person, vote["kind"], json.loads(vote["offered"]))


def settle(db: Connection, clip: int, label: int | None) -> None:
    """The owner's word, which replaces their earlier one and outweighs all other votes."""
    db.execute("DELETE FROM votes WHERE clip = ? AND kind = 'settle'", (clip,))
    add_vote(db, clip, OWNER, "settle", label)


def tally(db: Connection, clip: int) -> None:
    """Set a clip's state from its votes."""
    votes = db.execute("SELECT kind, label, final FROM votes WHERE clip = ? ORDER BY id", (clip,)).fetchall()
    checks = [vote["label"] is not None for vote in votes if vote["kind"] == "check"]
    label = next((vote["label"] for vote in votes if vote["label"] is not None), None)
    disputed = False
    if finals := [vote["label"] for vote in votes if vote["final"]]:
        state, label = "none" if finals[-1] is None else "accepted", finals[-1]
    elif label is None:
        state = "new"
    elif len(checks) < Settings.read(db).checks:
        state = "checking"
    else:
        state = "accepted" if not checks or 2 * sum(checks) > len(checks) else "rejected"
        disputed = not all(checks)
    db.execute("UPDATE clips SET state = ?, label = ?, disputed = ? WHERE id = ?", (state, label, disputed, clip))
    if state != "checking":
        db.execute("DELETE FROM tasks WHERE clip = ?", (clip,))
    if state == "new":
        route(db, [clip])


def change_settings(db: Connection, settings: Settings) -> None:
    """Clips that have been decided stay so."""
    before = Settings.read(db)
    settings.write(db)
    if settings.labels_per_worker != before.labels_per_worker:
        start_routing_again(db)
    if settings.checks < before.checks:
        for (clip,) in db.execute("SELECT id FROM clips WHERE state = 'checking'").fetchall():
            tally(db, clip)
