"""What `stair flow` notes of each output, so that it can resume and never takes a user's file for its own.

The notes are lines of JSON in one hidden file, and the last line for an output holds. Format 1 had a file for each.
"""

import hashlib
import json
import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

FOLDER = ".stair-flow"

_reading = threading.Lock()  # workers share one `Notes`


class Note(msgspec.Struct):
    video: str
    state: str | tuple[int, int]  # the video's `file_state`; in format 1, its size and mtime
    made: dict[str, Any]  # the format and the spec
    key: str = ""
    content: str = ""  # the video's `content_id`
    size: tuple[int, int] = (1, 1)  # of a field
    clipped: float = 0.0  # the share of the vectors
    bytes: int | None = None  # in all of the output's files
    written: int = 0  # their latest mtime

    @property
    def is_format_1(self) -> bool:
        return not self.key


class Notes:
    def __init__(self, out: Path) -> None:
        self.out, self.folder = out, out / FOLDER
        self._path = self.folder / "notes.jsonl"
        self._latest: dict[str, Note] = {}
        self._read = 0  # bytes of the file so far

    def key(self, output: Path) -> str:
        return hashlib.blake2b(os.fsencode(output.relative_to(self.out)), digest_size=16).hexdigest()

    def began_in_format_1(self) -> bool:
        return any(self.folder.glob("*.json"))

    def get(self, output: Path) -> Note | None:
        with _reading, suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._read)  # other workers and other runs add lines
            for line in file:
                if line.endswith(b"\n"):
                    self._read += len(line)
                    if note := _parsed(line):
                        self._latest[note.key] = note
        return self._latest.get(self.key(output)) or self.of_format_1(output)

    def of_format_1(self, output: Path) -> Note | None:
        path = self.folder / f"{self.key(output)}.json"
        note = _parsed(path.read_bytes()) if path.is_file() else None
        return note and msgspec.structs.replace(note, written=path.stat().st_mtime_ns)

    def add(self, note: Note) -> None:
        from filelock import FileLock

        # Appending is not atomic on network file systems. The first line end closes a line that a full disk cut off.
        with FileLock(self.folder / "notes.lock"), self._path.open("a") as file:
            print("", json.dumps(msgspec.to_builtins(note)), sep="\n", file=file, flush=True)
            os.fsync(file.fileno())


def _parsed(text: bytes) -> Note | None:
    try:
        return msgspec.convert(json.loads(text), Note)  # unlike msgspec's parser, json's takes names that are not UTF-8
    except (ValueError, msgspec.ValidationError):
        return None


def earlier_bound(output: Path) -> float | None:
    """The bound of a folder that format 1 wrote, whose images do not record it."""
    output = output.absolute()
    notes = (Notes(out).of_format_1(output) for out in output.parents)
    return next((note.made.get("bound") for note in notes if note), None)
