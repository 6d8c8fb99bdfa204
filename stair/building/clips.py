"""What cutting stores in a project: source videos, their clips, and the stretches that were dropped."""

import os
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes

import numpy as np

from stair.building.project import Project
from stair_core.errors import StairError

FEATURE_TYPE = np.dtype("<f2")
SHORTEST_RESTORED = 1  # second


@dataclass(frozen=True)
class SourceVideo:
    id: int
    identity: str
    path: Path
    duration: float
    position: float  # cutting resumes here
    finished: bool


@dataclass(frozen=True)
class Clip:
    start: float
    end: float
    file: Path  # inside the project's folder, and already whole on disk
    hashes: bytes | None = None
    features: np.ndarray | None = None  # SigLIP's, of unit length
    copy_of: int | None = None  # the id of an earlier clip


@dataclass(frozen=True)
class Dropped:
    start: float
    end: float
    reason: str


def source_path(stored: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(stored)))


def _source(row: sqlite3.Row) -> SourceVideo:
    path = source_path(row["path"])
    return SourceVideo(row["id"], row["identity"], path, row["duration"], row["position"], bool(row["finished"]))


def add_source(project: Project, path: Path, identity: str, duration: float) -> SourceVideo:
    """Content that is known already keeps its progress, and is looked for at `path` from now on."""
    with project.transaction() as db:
        db.execute(
            "INSERT INTO sources (identity, path, duration) VALUES (?, ?, ?)"
            " ON CONFLICT (identity) DO UPDATE SET path = excluded.path",
            (identity, quote_from_bytes(os.fsencode(path.absolute())), duration),
        )
        return _source(db.execute("SELECT * FROM sources WHERE identity = ?", (identity,)).fetchone())


def clip_path(project: Project, source: SourceVideo, start: float) -> Path:
    """Where a clip belongs. A run that resumes overwrites what a killed one left there."""
    return project.root / "clips" / f"{source.id:05d}" / f"{round(start * 1000):09d}.mp4"


def add_clip(project: Project, source: SourceVideo | None, clip: Clip) -> int:
    """Return the clip's id. One that a worker filmed has no source."""
    file = clip.file.relative_to(project.root).as_posix()
    features = None if clip.features is None else clip.features.astype(FEATURE_TYPE).tobytes()
    with project.transaction() as db:
        number = db.execute(
            "INSERT INTO clips (file, source, start, end, copy_of) VALUES (?, ?, ?, ?, ?)",
            (file, source and source.id, clip.start, clip.end, clip.copy_of),
        ).lastrowid
        assert number
        db.execute("INSERT INTO appearances VALUES (?, ?, ?)", (number, clip.hashes, features))
    return number


def store(
    project: Project, source: SourceVideo, pieces: Iterable[Clip | Dropped], position: float, finished: bool = False
) -> list[int]:
    """Record all that lies between the source's last position and this one, or nothing. Return the clips' ids."""
    numbers = []
    with project.transaction() as db:
        for piece in pieces:
            if isinstance(piece, Clip):
                numbers.append(add_clip(project, source, piece))
            else:
                _drop(db, source, piece)
        db.execute("UPDATE sources SET position = ?, finished = ? WHERE id = ?", (position, finished, source.id))
    return numbers


def _drop(db: sqlite3.Connection, source: SourceVideo, stretch: Dropped) -> None:
    """Lengthen the stretch that ends where this one starts, if it has the same reason."""
    values = (source.id, stretch.start, stretch.end, stretch.reason)
    joined = db.execute(
        "UPDATE dropped SET end = ?3 WHERE source = ?1 AND reason = ?4 AND abs(end - ?2) < 1e-3", values
    )
    if not joined.rowcount:
        db.execute("INSERT INTO dropped (source, start, end, reason) VALUES (?, ?, ?, ?)", values)


def dropped_stretch(project: Project, number: int) -> tuple[SourceVideo, Dropped]:
    query = "SELECT sources.*, start, end, reason FROM dropped JOIN sources ON sources.id = source WHERE dropped.id = ?"
    for row in project.rows(query, number):
        return _source(row), Dropped(row["start"], row["end"], row["reason"])
    raise StairError("That stretch has been taken back already.")


def take_back(project: Project, number: int, clips: Iterable[Clip]) -> list[int]:
    """Replace a dropped stretch by the clips that were cut from it. Return their ids."""
    with project.transaction() as db:
        source, _ = dropped_stretch(project, number)
        db.execute("DELETE FROM dropped WHERE id = ?", (number,))
        return [add_clip(project, source, clip) for clip in clips]
