"""Writing files so that a crash never leaves half of one and no user's file is replaced; and where caches live."""

import hashlib
import io
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import platformdirs

from stair_core.errors import StairError

PARTIAL_SUFFIX = ".partial"
LEDGER = ".stair-outputs"


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that takes the name `path` once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    try:
        with _naming(path), temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A failed write() names no file, and "No space left on device" is of no use without one."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def write_file(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


class Outputs:
    """Writes files in or below a folder of the user's, and replaces only those that it wrote and nobody has changed.

    One hidden file in the folder has a hash of the name and content of each. Lines are only ever added to it, so
    several processes may share it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.ledger = folder, folder / LEDGER

    def wrote(self, path: Path) -> bool:
        return path.is_file() and not path.is_symlink() and self._stored_mark(path) in self._marks

    def check(self, *paths: Path) -> None:
        """Raise if writing one of these would replace something of the user's."""
        for path in paths:
            if os.path.lexists(path) and not self.wrote(path):
                raise StairError(
                    f"{path} is in the way: stair did not write it, or it has been changed since. "
                    "Move it, or choose another place for the output."
                )

    def write(self, path: Path, content: bytes) -> None:
        self._store(path, io.BytesIO(content))

    @contextmanager
    def open(self, path: Path) -> Iterator[BinaryIO]:
        """For an output that takes long. The file has no name until it is whole, so a kill leaves nothing behind."""
        self.check(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise StairError(f"{path} cannot be written: its folder is read-only. Choose another place for it.")
        with _naming(path), tempfile.TemporaryFile(dir=path.parent) as file:
            yield file
            self._store(path, file)

    def adopt(self, *paths: Path) -> None:
        """Count those of these files that exist as written here."""
        self._add(*(self._stored_mark(path) for path in paths if path.is_file()))

    def _store(self, path: Path, content: BinaryIO) -> None:
        content.seek(0)
        with atomic_write(path) as file:
            shutil.copyfileobj(content, file)
            self.check(path)  # at the last moment: a file may have appeared meanwhile
            self._add(self._mark(path, content))

    @cached_property
    def _marks(self) -> set[bytes]:
        return set(self.ledger.read_bytes().split()) if self.ledger.exists() else set()

    def _add(self, *marks: bytes) -> None:
        if new := set(marks) - self._marks:
            with self.ledger.open("ab") as file:
                file.write(b"".join(b"\n" + mark for mark in new))  # a line that a full disk cut off spoils no other
            self._marks.update(new)

    def _stored_mark(self, path: Path) -> bytes:
        with path.open("rb") as file:
            return self._mark(path, file)

    def _mark(self, path: Path, content: Any) -> bytes:
        content.seek(0)
        name = os.fsencode(path.relative_to(self.folder)) + b"\0"
        return hashlib.file_digest(content, lambda: hashlib.sha256(name)).hexdigest()[:32].encode()


def user_cache_dir() -> Path:
    """The home of downloaded weights and the default video cache."""
    return Path(os.environ.get("STAIR_CACHE") or platformdirs.user_cache_dir("stair-actions"))
