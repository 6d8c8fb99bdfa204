"""Menus are the sets of up to ten classes that workers choose from. An open clip waits for one of them."""

import json
import math
from collections.abc import Sequence
from sqlite3 import Connection

import numpy as np

from stair.building.clips import FEATURE_TYPE
from stair.building.labelling.settings import Settings

COPIES_LAST = 10  # more than two cosines can differ by
BATCH = 2000


def class_ids(db: Connection) -> list[int]:
    return [number for (number,) in db.execute("SELECT id FROM classes ORDER BY position")]


def menus(db: Connection) -> list[list[int]]:
    """As few as will do, of nearly one size. Neighbours in the list, which tend to be alike, stay together."""
    ids = class_ids(db)
    count = math.ceil(len(ids) / Settings.read(db).labels_per_worker)
    return [ids[len(ids) * i // count : len(ids) * (i + 1) // count] for i in range(count)]


def route(db: Connection, clips: Sequence[int]) -> None:
    """Queue unlabelled clips for the menu of their likeliest class that nobody has ruled out, likeliest first."""
    choices = menus(db)
    ids = [number for menu in choices for number in menu]
    menu_of = np.repeat(range(len(choices)), list(map(len, choices)))
    stored = [features for (features,) in db.execute("SELECT features FROM classes ORDER BY position")]
    texts = _matrix(stored) if all(stored) else None
    for clip in clips:
        copy_of, features = db.execute(
            "SELECT copy_of, features FROM clips LEFT JOIN appearances ON clip = id WHERE id = ?", (clip,)
        ).fetchone()
        if features and texts is not None:
            scores = texts @ _matrix([features])[0]
            scores -= scores.mean()
        else:  # with no guess, clips take turns over the menus
            scores = np.where(menu_of == clip % len(choices), 0.0, -1.0)
        for (offered,) in db.execute("SELECT offered FROM votes WHERE clip = ?", (clip,)):
            scores[np.isin(ids, json.loads(offered))] = -np.inf
        best = scores.argmax()
        rank = COPIES_LAST * (copy_of is not None) - float(scores[best])
        place = ("open", int(menu_of[best]), rank) if rank < np.inf else ("none", None, None)
        db.execute("UPDATE clips SET state = ?, menu = ?, rank = ? WHERE id = ?", (*place, clip))


def route_new(db: Connection) -> int:
    """Queue one batch of the clips that have been cut meanwhile, and return how many there were."""
    clips = [clip for (clip,) in db.execute("SELECT id FROM clips WHERE state = 'new' LIMIT ?", (BATCH,))]
    if clips:
        route(db, clips)
    return len(clips)


def start_routing_again(db: Connection) -> None:
    """After a change of the menus or the guess. A clip that no class fitted may fit a new one."""
    db.execute("DELETE FROM tasks WHERE kind = 'label'")
    db.execute(
        "UPDATE clips SET state = 'new' WHERE state IN ('open', 'none')"
        " AND NOT EXISTS (SELECT 1 FROM votes WHERE clip = clips.id AND final)"
    )
    db.execute("UPDATE people SET menu = NULL")


def _matrix(rows: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(rows), FEATURE_TYPE).reshape(len(rows), -1).astype(np.float32)
