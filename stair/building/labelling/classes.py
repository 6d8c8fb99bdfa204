"""A project's classes, and the model's guess at them."""

from collections.abc import Sequence
from pathlib import Path
from sqlite3 import Connection, IntegrityError

import numpy as np

from stair.building.clips import FEATURE_TYPE
from stair.building.labelling.menus import start_routing_again
from stair.building.project import Project
from stair.results.class_names import STAIR_CLASSES
from stair_core.console import say
from stair_core.errors import StairError


def class_names(db: Connection) -> dict[int, str]:
    return dict(map(tuple, db.execute("SELECT id, name FROM classes ORDER BY position")))


def set_classes(db: Connection, names: Sequence[str]) -> None:
    """Add and reorder classes, and remove those that are not named, unless a vote has chosen them."""
    known = class_names(db)
    if list(names) == list(known.values()):
        return
    for number, name in known.items():
        try:
            if name not in names:
                db.execute("DELETE FROM classes WHERE id = ?", (number,))
        except IntegrityError:
            raise StairError(
                f"the class {name!r} has votes, so it must stay in the list. You can rename it on the Guidelines page."
            ) from None
    for position, name in enumerate(names):
        if not db.execute("UPDATE classes SET position = ? WHERE name = ?", (position, name)).rowcount:
            db.execute("INSERT INTO classes (position, name) VALUES (?, ?)", (position, name))
    start_routing_again(db)


def describe_class(db: Connection, number: int, name: str, description: str) -> None:
    """A new name keeps the features of the old one, as it means the same action."""
    try:
        db.execute("UPDATE classes SET name = ?, description = ? WHERE id = ?", (name, description, number))
    except IntegrityError:
        raise StairError(f"Another class is called {name} already.") from None


def choose_classes(project: Project, names: Sequence[str] | None) -> None:
    """With no names, a project keeps its classes, or takes STAIR's if it has none."""
    with project.transaction() as db:
        if not names and not class_names(db):
            say("Using the 100 classes of STAIR Actions (STAIR Lab, CC BY 4.0). Name your own with --classes.")
            names = STAIR_CLASSES
        if names:
            set_classes(db, names)


def add_guess(project: Project, siglip: Path | None) -> None:
    """Give SigLIP's features to the classes that lack them, if any clip has features to compare them with."""
    names = [name for (name,) in project.rows("SELECT name FROM classes WHERE features IS NULL")]
    if not names or not project.rows("SELECT 1 FROM appearances WHERE features IS NOT NULL LIMIT 1"):
        return
    from stair.prediction.zero_shot import prompts, text_features

    say(f"Reading {len(names)} class names with SigLIP, to put the clips in order.")
    try:
        rows = map(np.ndarray.tobytes, text_features(prompts(names), siglip).astype(FEATURE_TYPE))
    except StairError as error:
        say(f"Going on without SigLIP, so the clips come in the order of their videos: {error}")
        return
    with project.transaction() as db:
        db.executemany("UPDATE classes SET features = ? WHERE name = ?", zip(rows, names, strict=True))
        start_routing_again(db)
