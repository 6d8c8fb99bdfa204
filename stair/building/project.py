"""A project: a folder of clips, and one SQLite database with everything that is known about them.

Queries keep to what SQLite 3.26 has, which long-lived Linux releases ship: no RETURNING, FILTER or iif.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self

from stair_core.errors import StairError

FORMAT = 1
DATABASE = "project.db"
APPLICATION_ID = int.from_bytes(b"STAR")
SCHEMA = Path(__file__).with_name("schema.sql")


class Project:
    """Threads may share one, and several processes may have the same folder open. Use it in a `with` statement."""

    def __init__(self, root: Path, create: bool = False) -> None:
        self.root = root.absolute()
        path = self.root / DATABASE
        if not path.exists():
            if not create:
                raise StairError(f"{root} is not a project: it has no {DATABASE}. `stair dataset cut` makes one.")
            if root.exists() and any(not entry.name.startswith(".") for entry in root.iterdir()):
                raise StairError(f"{root} holds other files, and is not a project. Name a new or empty folder.")
            root.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)  # it holds everyone's secret link
        self._lock = threading.RLock()
        with self._naming_faults():
            self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        try:
            self._prepare(path)
        except BaseException:
            self.close()
            raise

    def _prepare(self, path: Path) -> None:
        with self.transaction() as db:
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in SCHEMA.read_text(encoding="utf-8").split(";\n"):
                    db.execute(statement)
                db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {FORMAT}")
            application, version = db.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
        if application != APPLICATION_ID:
            raise StairError(f"{path} is another program's database. Name a folder that `stair dataset cut` made.")
        if version > FORMAT:
            raise StairError(f"{path} has format {version}, and this version reads {FORMAT}. Upgrade stair-actions.")
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            self.rows(f"PRAGMA {pragma}")

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        """SQLite's words for a full disk or a damaged file name no file."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
                raise
            way_out = "Check its disk and its permissions, or restore a copy."
            raise OSError(f"{self.root / DATABASE} cannot be used: {error}. {way_out}") from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, one at a time, and on disk once the block ends. One inside another is part of it."""
        with self._lock, self._naming_faults():
            if self._db.in_transaction:
                yield self._db
                return
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield self._db

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """For long reads: the database as it is now, through a connection that keeps no writer waiting."""
        with self._naming_faults(), closing(sqlite3.connect(self.root / DATABASE, timeout=60)) as db:
            db.row_factory = sqlite3.Row
            db.executescript("PRAGMA query_only = ON; BEGIN")
            yield db

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._lock, self._naming_faults():
            return self._db.execute(query, values).fetchall()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
