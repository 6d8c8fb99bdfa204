"""Handing out questions. A task reserves its clip, so that no clip gets more votes than it needs."""

import json
import time
from sqlite3 import Connection
from typing import Literal, NamedTuple

from stair.building.labelling.menus import class_ids, menus, route_new
from stair.building.labelling.people import OWNER, active_workers
from stair.building.labelling.settings import Settings

Kind = Literal["label", "check"]

HELD = 4  # the clip that plays, and three that the browser loads meanwhile
LEASE_SECONDS = 300

# Nobody is asked about a clip again, except in a small team. There too, nobody checks their own label or checks twice.
_NOT_MET = """
    NOT EXISTS (SELECT 1 FROM votes WHERE clip = clips.id AND person = :person
                AND NOT (:small_team AND kind = 'label' AND label IS NULL))
    AND NOT EXISTS (SELECT 1 FROM tasks WHERE clip = clips.id AND person = :person)"""
_RESERVED = "(SELECT count(*) FROM tasks WHERE clip = clips.id AND expires > :now)"
_TO_LABEL = f"""
    SELECT id FROM clips INDEXED BY clips_to_label
    WHERE state = 'open' AND menu = :menu AND {_NOT_MET} AND {_RESERVED} = 0
    ORDER BY rank, id LIMIT :count"""
_TO_CHECK = f"""
    SELECT id, label FROM clips
    WHERE state = 'checking' AND {{}} AND {_NOT_MET}
    AND {_RESERVED} + (SELECT count(*) FROM votes WHERE clip = clips.id AND kind = 'check') < :checks
    ORDER BY label, id LIMIT :count"""


class Task(NamedTuple):
    id: int
    clip: int
    offered: list[int]


def hand_out(db: Connection, person: int, kind: Kind) -> list[Task]:
    """All of a person's tasks of this kind, renewed and filled up."""
    now = time.time()
    route_new(db)
    db.execute("UPDATE people SET seen = ? WHERE id = ?", (now, person))
    own = (now + LEASE_SECONDS, person, kind)
    held = db.execute("UPDATE tasks SET expires = ? WHERE person = ? AND kind = ?", own).rowcount
    if held < HELD:
        choices, checks = menus(db), Settings.read(db).checks
        small_team = active_workers(db) < len(choices) + checks
        search = {"person": person, "now": now, "count": HELD - held, "checks": checks, "small_team": small_team}
        for clip, offered in _to_label(db, search, choices) if kind == "label" else _to_check(db, search):
            db.execute("DELETE FROM tasks WHERE clip = ? AND expires <= ?", (clip, now))
            add_task(db, None, clip, person, kind, offered)
    rows = db.execute("SELECT id, clip, offered FROM tasks WHERE person = ? AND kind = ? ORDER BY id", (person, kind))
    return [Task(number, clip, json.loads(offered)) for number, clip, offered in rows]


def add_task(db: Connection, number: int | None, clip: int, person: int, kind: Kind, offered: list[int]) -> None:
    values = (number, clip, person, kind, json.dumps(offered), time.time() + LEASE_SECONDS)
    db.execute("INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?)", values)


def release(db: Connection, person: int) -> None:
    """Let others have the clips of a person who has left the page."""
    db.execute("UPDATE tasks SET expires = 0 WHERE person = ?", (person,))


def _to_label(db: Connection, search: dict, choices: list[list[int]]) -> list[tuple[int, list[int]]]:
    """A worker keeps their menu while it has clips, then takes the one that fewest have. The owner sees every class."""
    person = search["person"]
    (own,) = db.execute("SELECT menu FROM people WHERE id = ?", (person,)).fetchone()
    crowd = dict(map(tuple, db.execute("SELECT menu, count(*) FROM people WHERE secret IS NOT NULL GROUP BY menu")))
    for menu in sorted(range(len(choices)), key=lambda menu: (menu != own, crowd.get(menu, 0))):
        if clips := db.execute(_TO_LABEL, search | {"menu": menu}).fetchall():
            db.execute("UPDATE people SET menu = ? WHERE id = ?", (menu, person))
            return [(clip, class_ids(db) if person == OWNER else choices[menu]) for (clip,) in clips]
    return []


def _to_check(db: Connection, search: dict) -> list[tuple[int, list[int]]]:
    """Label by label, which is easier on the checker. Going on from their last clip passes few that they have met."""
    query = "SELECT label, last_check FROM people LEFT JOIN clips ON clips.id = last_check WHERE people.id = ?"
    label, clip = db.execute(query, (search["person"],)).fetchone()
    search = search | {"label": label or 0, "clip": clip or 0}
    for part in ("label = :label AND id > :clip", "label > :label", "label <= :label"):
        if clips := db.execute(_TO_CHECK.format(part), search).fetchall():
            db.execute("UPDATE people SET last_check = ? WHERE id = ?", (clips[-1]["id"], search["person"]))
            return [(clip, [label]) for clip, label in clips]
    return []
