"""`stair evaluate`: a run's model on its own validation videos, or on others."""

import functools
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from stair.catalogue import load_classifier
from stair.training.data import DataChoice, make_ready
from stair_core.cache.store import Cache
from stair_core.console import say
from stair_core.datasets import Dataset
from stair_core.datasets.dataset import digest
from stair_core.errors import StairError
from stair_core.parallel.world import World
from stair_core.runs.folder import Run
from stair_core.runs.records import Record
from stair_core.training.evaluation import check_classes, evaluate


@dataclass(frozen=True)
class EvaluateOptions:
    """What the user asked to have scored."""

    run: Run
    data: Path | None = None
    lists: Path | None = None
    split: int | None = None
    out: Path | None = None
    recipe: str | None = None  # FILE.py:NAME, for a user's own model


@contextmanager
def evaluate_run(options: EvaluateOptions, cache: Cache, world: World) -> Iterator[tuple[Run, bool]]:
    """Yield the folder with the results, and whether it is kept. The run's own results are never changed."""
    record, dataset = world.on_root(functools.partial(_open_checked, options, cache))
    classifier = load_classifier(options.run.folder, options.recipe)
    world.on_root(functools.partial(check_classes, classifier, dataset))
    folder = options.out or options.run.folder / "evaluations" / _name(dataset)
    kept = os.access(next(parent for parent in (folder, *folder.parents) if parent.exists()), os.W_OK)
    with ExitStack() as stack:
        if not kept:
            say(f"{folder} cannot be written, so the results are only printed. To keep them, give --out FOLDER.")
        results = Run(folder if kept else Path(stack.enter_context(tempfile.TemporaryDirectory())))
        if world.is_root:
            _refuse_taken(results)
            stack.enter_context(results.locked())
        world.check_gpus(*(network.recipe for network in classifier.networks))
        prepared = make_ready(dataset, record.kind, classifier.streams, cache, world, training=False)
        world.run(functools.partial(evaluate, classifier, prepared, results.draft))
        if world.is_root:
            results.publish()
        yield results, kept


def _name(dataset: Dataset) -> str:
    return f"{dataset.name}-split{dataset.split}-{digest([dataset.fingerprint, str(dataset.root)])[:8]}"


def _refuse_taken(results: Run) -> None:
    if results.record_path.exists():
        raise StairError(f"{results.folder} holds a run, whose own results are never replaced. Choose another --out.")
    if results.finished:
        results.metrics()  # raises if it is somebody else's file


def _open_checked(options: EvaluateOptions, cache: Cache) -> tuple[Record, Dataset]:
    record = options.run.record()
    options.run.metrics()  # raises unless it is finished
    dataset = _open(record, options)
    dataset.refuse_inside(options.out or options.run.folder, cache.root)
    return record, dataset


def _open(record: Record, options: EvaluateOptions) -> Dataset:
    """The run's own dataset, wherever it has been moved, is split as it was. Other class folders are scored whole."""
    own, data, lists, split = record.dataset, options.data, options.lists, options.split
    as_trained = functools.partial(DataChoice, split=split or own.split, group_pattern=own.group_pattern)
    if data is None:
        if not Path(own.root).is_dir():
            raise StairError(f"the run's videos are no longer in {own.root}. Give their new folder as DATA.")
        return as_trained(Path(own.root), lists or (Path(own.lists) if own.lists else None)).open(record.kind)
    with suppress(StairError):
        if (dataset := as_trained(data, lists).open(record.kind)).fingerprint == own.fingerprint:
            return dataset
    return DataChoice(data, lists, split or 1).open(record.kind, whole=True)
