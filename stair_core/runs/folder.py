"""A run folder: which files it has, and reading and writing them. docs/formats.md lists their entries."""

import fcntl
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import filelock

from stair_core.errors import StairError
from stair_core.files import PARTIAL_SUFFIX, write_file
from stair_core.runs.archive import check_format
from stair_core.runs.records import FORMAT, Metrics, Record
from stair_core.runs.scores import Scores

T = TypeVar("T", Record, Metrics)
DRAFT, LOCK = ".draft", ".lock"
LOG_KEYS = {"epoch", "lr", "main/loss", "main/accuracy", "validation/main/loss", "validation/main/accuracy"}


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def record_path(self) -> Path:
        return self.folder / "recipe.json"

    @property
    def log_path(self) -> Path:
        return self.folder / "log"

    @property
    def snapshot_path(self) -> Path:
        return self.folder / "snapshot.npz"

    @property
    def model_path(self) -> Path:
        return self.folder / "model.npz"

    @property
    def metrics_path(self) -> Path:
        return self.folder / "metrics.json"

    def scores_path(self, part: str = "validation") -> Path:
        """`part` is validation, holdout or, in a fused run, such as validation-average."""
        return self.folder / "scores" / f"{part}.npz"

    @property
    def finished(self) -> bool:
        """metrics.json is written last."""
        return self.metrics_path.exists()

    @property
    def in_use(self) -> bool:
        """Whether a job has `locked` it. Asking writes nothing, so the folder may be read-only."""
        try:
            with (self.folder / LOCK).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    @property
    def draft(self) -> "Run":
        """Where a job writes its record, model and results: aside, if there are finished ones to lose."""
        return Run(self.folder / DRAFT) if self.finished else self

    def publish(self) -> None:
        """Put a finished draft in the place of the earlier results. If this is cut short, `locked` completes it."""
        draft = Run(self.folder / DRAFT)
        if not draft.finished:
            return
        self.metrics_path.unlink(missing_ok=True)
        self.scores_path().parent.mkdir(exist_ok=True)
        for path in (*draft.folder.glob("scores/*.npz"), draft.model_path, draft.record_path, draft.metrics_path):
            if path.exists():
                path.replace(self.folder / path.relative_to(draft.folder))
        shutil.rmtree(draft.folder)

    def record(self) -> Record:
        if not self.record_path.exists():
            raise StairError(f"{self.folder} is not a run folder: it has no {self.record_path.name}.")
        return _read_typed(self.record_path, Record)

    def earlier_record(self) -> Record | None:
        """The record of the run that is in the folder, if it has anything to lose."""
        if any(path.exists() for path in (self.snapshot_path, self.model_path, self.metrics_path, self.scores_path())):
            return self.record()
        if self.log_path.exists() or self.record_path.exists():
            self.record()  # raises if they are somebody else's files
        return None

    def log(self) -> list[dict[str, float]]:
        """One entry for each finished epoch."""
        log = _read_json(self.log_path) if self.log_path.exists() else []
        if isinstance(log, list) and all(map(_is_log_entry, log)):
            return log
        raise StairError(f"{self.log_path} was not written by stair-actions, or has lost entries.")

    def metrics(self) -> Metrics:
        if not self.finished:
            raise StairError(f"{self.folder} is not finished. Run the command that started it again.")
        return _read_typed(self.metrics_path, Metrics)

    def scores(self, part: str = "validation") -> Scores:
        return Scores.load(self.scores_path(part))

    def write_record(self, record: Record) -> None:
        _write_json(self.record_path, record.to_json())

    def write_log(self, log: list[dict[str, float]]) -> None:
        _write_json(self.log_path, log)

    def write_metrics(self, metrics: Metrics) -> None:
        _write_json(self.metrics_path, metrics.to_json())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other jobs out. The system drops the lock when its process dies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            # The wait lets the processes of a job that was just killed get out of the way.
            held = filelock.FileLock(self.folder / LOCK).acquire(timeout=2)
        except filelock.Timeout:
            raise StairError(f"another job is using {self.folder}. Wait for it, or choose another --out.") from None
        with held:
            self.publish()
            for folder in (self.folder, self.scores_path().parent, self.folder / DRAFT):
                for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                    leftover.unlink()
            yield


class ReadOnce(Run):
    """For those who only read, and ask often: a record of STAIR Actions is half a megabyte. The log is not kept."""

    _record = cached_property(Run.record)
    _metrics = cached_property(Run.metrics)

    def record(self) -> Record:
        return self._record

    def metrics(self) -> Metrics:
        return self._metrics


def find_runs(folder: Path, kind: type[Run] = Run) -> list[Run]:
    """Every run in or below `folder`."""
    return [kind(path.parent) for path in sorted(folder.rglob("recipe.json")) if path.parent.name != DRAFT]


def _is_log_entry(entry: Any) -> bool:
    return isinstance(entry, dict) and {type(entry.get(key)) for key in LOG_KEYS} <= {int, float}


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise StairError(f"{path} is damaged: {error}. Restore it from a copy.") from error


def _read_typed(path: Path, record_type: type[T]) -> T:
    content = _read_json(path)
    if not (isinstance(content, dict) and isinstance(content.get("format"), int)):
        raise StairError(f"{path} was not written by stair-actions, or has lost entries.")
    check_format(path, content, FORMAT)
    try:
        return record_type.from_json(content)
    except (ValueError, TypeError, AttributeError) as error:
        raise StairError(f"{path} is damaged: {error}. Correct it, or restore it from a copy.") from error


def _write_json(path: Path, content: Any) -> None:
    # backslashreplace turns the surrogates of a file name that is not UTF-8 into JSON's own escapes.
    write_file(path, json.dumps(content, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n")
