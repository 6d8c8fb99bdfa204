"""The test on the guidelines, which a worker must pass. Its right answers are the owner's labels."""

import random
from sqlite3 import Connection

from stair.building.labelling.menus import menus
from stair.building.labelling.settings import Settings
from stair.building.labelling.tasks import Task
from stair.building.labelling.votes import settle
from stair_core.errors import StairError


def _key(db: Connection) -> dict[int, int | None]:
    return dict(map(tuple, db.execute("SELECT id, label FROM clips WHERE in_test")))


def use_clip(db: Connection, clip: int, used: bool) -> None:
    """Putting a clip into the test makes its outcome the owner's own, so that no vote can change the right answer."""
    row = db.execute("SELECT state, label FROM clips WHERE id = ?", (clip,)).fetchone()
    if not row or row["state"] not in ("accepted", "none"):
        raise StairError("Choose the right answer for this clip first.")
    if used:
        settle(db, clip, row["label"])
    db.execute("UPDATE clips SET in_test = ? WHERE id = ?", (used, clip))


def questions(db: Connection) -> list[Task]:
    """In random order, each with the menu that holds its answer, if it has one."""
    choices = menus(db)
    tasks = [
        Task(clip, clip, next((menu for menu in choices if label in menu), choices[clip % len(choices)]))
        for clip, label in _key(db).items()
    ]
    return random.sample(tasks, len(tasks))


def mark(db: Connection, person: int, answers: dict[int, int | None]) -> None:
    """Admit a worker who has enough right answers. With no test, that is everyone."""
    key, settings = _key(db), Settings.read(db)
    admitted, attempts = db.execute("SELECT admitted, attempts FROM people WHERE id = ?", (person,)).fetchone()
    if admitted:
        return
    if attempts >= settings.attempts:
        raise StairError("You have no attempt left. Ask the project's owner for another.")
    if answers.keys() != key.keys():
        raise StairError("The owner has changed the test meanwhile. Please start it again.")
    right = sum(answers[clip] == label for clip, label in key.items())
    db.execute(
        "UPDATE people SET admitted = ?, score = ?, attempts = attempts + 1 WHERE id = ?",
        (100 * right >= settings.pass_percent * len(key), right / len(key) if key else None, person),
    )
