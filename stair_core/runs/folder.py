"""A run folder: which files it has, and reading and writing them. docs/formats.md lists their entries."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from stair_core.errors import StairError
from stair_core.files import PARTIAL_SUFFIX, write_file
from stair_core.runs.archive import FORMAT, check_format
from stair_core.runs.scores import Scores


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
        """`part` is validation, holdout or, in a fused run, validation-average."""
        return self.folder / "scores" / f"{part}.npz"

    @property
    def finished(self) -> bool:
        """metrics.json is written last, and removed when a run is extended."""
        return self.metrics_path.exists()

    def record(self) -> dict[str, Any]:
        if not self.record_path.exists():
            raise StairError(f"{self.folder} is not a run folder: it has no {self.record_path.name}.")
        return _read_versioned(self.record_path, ("name", "kind", "recipe", "dataset"))

    def earlier_record(self) -> dict[str, Any] | None:
        """The record of the run that is in the folder, if it has anything to lose."""
        if any(path.exists() for path in (self.snapshot_path, self.model_path, self.metrics_path)):
            return self.record()
        if self.log_path.exists() or self.record_path.exists():
            self.record()  # raises if they are somebody else's files
        return None

    def log(self) -> list[dict[str, float]]:
        """One entry for each finished epoch."""
        log = _read_json(self.log_path) if self.log_path.exists() else []
        if isinstance(log, list) and all(isinstance(entry, dict) and entry.keys() >= {"epoch", "lr"} for entry in log):
            return log
        raise StairError(f"{self.log_path} was not written by stair-actions, or has lost entries.")

    def metrics(self) -> dict[str, Any]:
        if not self.finished:
            raise StairError(f"{self.folder} is not finished. Run the command that started it again.")
        return _read_versioned(self.metrics_path, ("video_top1", "interval", "videos"))

    def scores(self, part: str = "validation") -> Scores:
        return Scores.load(self.scores_path(part))

    def write_record(self, record: dict[str, Any]) -> None:
        _write_json(self.record_path, {"format": FORMAT, **record})

    def write_log(self, log: list[dict[str, float]]) -> None:
        _write_json(self.log_path, log)

    def write_metrics(self, metrics: dict[str, Any]) -> None:
        _write_json(self.metrics_path, {"format": FORMAT, **metrics})

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other jobs out. The system drops the lock when its process dies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            # The wait lets the processes of a job that was just killed get out of the way.
            held = filelock.FileLock(self.folder / ".lock").acquire(timeout=2)
        except filelock.Timeout:
            raise StairError(f"another job is using {self.folder}. Wait for it, or choose another --out.") from None
        with held:
            for folder in (self.folder, self.scores_path().parent):
                for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                    leftover.unlink()
            yield


def find_runs(folder: Path) -> list[Run]:
    """Every run in or below `folder`."""
    return [Run(path.parent) for path in sorted(folder.rglob("recipe.json"))]


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise StairError(f"{path} is damaged: {error}. Restore it from a copy.") from error


def _read_versioned(path: Path, keys: tuple[str, ...]) -> dict[str, Any]:
    content = _read_json(path)
    if isinstance(content, dict) and isinstance(content.get("format"), int):
        check_format(path, content)
        if all(key in content for key in keys):
            return content
    raise StairError(f"{path} was not written by stair-actions, or has lost entries.")


def _write_json(path: Path, content: Any) -> None:
    # backslashreplace turns the surrogates of a file name that is not UTF-8 into JSON's own escapes.
    write_file(path, json.dumps(content, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n")
