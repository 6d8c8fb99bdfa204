"""Where each run stands, for `stair list`. Unlike a report, it goes on past a damaged run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stair.results.experiments import grouped
from stair.results.reading import no_runs
from stair.results.recipes import recorded_fields, usual_fields, varying
from stair_core.errors import StairError
from stair_core.runs.folder import ReadOnce, Run, find_runs
from stair_core.runs.records import Metrics, Record


@dataclass
class Status:
    run: Run
    state: str
    record: Record | None = None
    metrics: Metrics | None = None
    epochs: tuple[int, int] | None = None  # done and planned; a fusion has none
    latest: float | None = None  # the last epoch's validation accuracy per clip, while there are epochs to go
    settings: dict[str, Any] = field(default_factory=dict)
    usual: dict[str, Any] = field(default_factory=dict)
    error: str = ""

    @property
    def changes(self) -> dict[str, Any]:
        return {name: value for name, value in self.settings.items() if (name, value) not in self.usual.items()}


def statuses(folders: Sequence[Path]) -> list[Status]:
    """Of every run in or below these folders."""
    runs = {run.folder.resolve(): run for folder in folders for run in find_runs(folder, ReadOnce)}
    if not runs:
        raise no_runs(" and ".join(map(str, folders)))
    found = [_read(run) for run in runs.values()]
    # The usual values of a user's own recipe are in the user's file, so its runs are held against each other.
    for namesakes in grouped(found, lambda status: status.record and status.record.name):
        differing = varying([status.settings for status in namesakes])
        for status in namesakes:
            shared = {name: value for name, value in status.settings.items() if name not in differing}
            status.usual = shared | status.usual
    return found


def _read(run: Run) -> Status:
    try:
        record, metrics, log = run.record(), run.metrics() if run.finished else None, run.log()
        plan = run.draft.record() if metrics and run.draft.record_path.exists() else record
        settings, usual = recorded_fields(run), usual_fields(run)
    except (StairError, OSError) as error:
        return Status(run, "damaged", error=str(error))
    if not metrics:
        state = "running" if run.in_use else "stopped"
    elif plan is not record:
        state = "being extended" if run.in_use else "extension stopped"
    else:
        state = "finished"
    epochs = None if plan.parts or (metrics and not log) else (len(log), plan.recipe["epochs"])
    latest = log[-1]["validation/main/accuracy"] if log and state != "finished" else None
    return Status(run, state, record, metrics, epochs, latest, settings, usual)
