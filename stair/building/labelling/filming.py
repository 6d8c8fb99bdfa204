"""Clips that workers film on request."""

import hashlib
import shutil
import tempfile
from pathlib import Path
from sqlite3 import Connection, Row
from typing import IO

from stair.building.clips import Clip, add_clip
from stair.building.labelling.votes import add_vote
from stair.building.project import Project
from stair_core.errors import StairError

SECONDS = (3, 10)  # paper: the lengths of its filmed clips
MAX_UPLOAD_BYTES = 200_000_000

_REQUESTS = """
    SELECT *, (SELECT count(*) FROM clips WHERE request = requests.id AND state IN ('checking', 'accepted')) AS filmed
    FROM requests"""


def all_requests(db: Connection) -> list[Row]:
    """A clip that was rejected does not count as filmed."""
    return db.execute(_REQUESTS).fetchall()


def open_requests(db: Connection, person: int) -> list[Row]:
    return db.execute(f"{_REQUESTS} WHERE ifnull(person, ?1) = ?1 AND filmed < wanted", (person,)).fetchall()


def receive(project: Project, person: int, request: int, upload: IO[bytes]) -> None:
    """Keep an upload as a clip that waits for its checks. Only the video that we encode from it is stored."""
    from stair.building.cutting.uploads import convert_upload
    from stair_core.video.errors import REPLACE

    with project.transaction() as db:
        _wanted_label(db, person, request)
    with tempfile.TemporaryDirectory(prefix=".upload-", dir=project.root) as folder:
        original, converted = Path(folder, "upload"), Path(folder, "clip.mp4")
        with original.open("w+b") as file:
            shutil.copyfileobj(upload, file)
            file.seek(0)
            name = f"filmed/{hashlib.file_digest(file, 'sha256').hexdigest()[:32]}.mp4"
        try:
            seconds = convert_upload(original, converted, *SECONDS)
        except StairError as error:
            message = str(error).replace(str(original), "The file").replace(REPLACE, "Choose another file.")
            raise StairError(message) from error
        with project.transaction() as db:
            label = _wanted_label(db, person, request)
            if db.execute("SELECT 1 FROM clips WHERE file = ?", (name,)).fetchone():
                raise StairError("This video has been uploaded before. Please film a new one.")
            (project.root / name).parent.mkdir(exist_ok=True)
            clip = add_clip(project, None, Clip(0, seconds, converted.replace(project.root / name)))
            db.execute("UPDATE clips SET request = ? WHERE id = ?", (request, clip))
            add_vote(db, clip, person, "film", label)


def _wanted_label(db: Connection, person: int, request: int) -> int:
    for row in open_requests(db, person):
        if row["id"] == request:
            return row["label"]
    raise StairError("No more videos of this action are needed.")
