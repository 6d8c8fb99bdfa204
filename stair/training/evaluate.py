"""`stair evaluate`: a run's model on its own validation videos, or on others."""

import functools
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from stair.catalogue import load_classifier
from stair.training.data import DataChoice, make_ready
from stair_core.cache.store import Cache
from stair_core.console import say
from stair_core.datasets import Dataset
from stair_core.datasets.dataset import digest
from stair_core.errors import StairError
from stair_core.loading.prepared import record_of
from stair_core.models.classifier import Classifier
from stair_core.parallel.world import World
from stair_core.runs.folder import Run
from stair_core.runs.records import Record
from stair_core.training.evaluation import check_classes, evaluate


@dataclass(frozen=True)
class EvaluateOptions:
    """What the user asked to have scored."""

    run: Run
    data: DataChoice
    out: Path | None = None
    recipe: str | None = None  # FILE.py:NAME, for a user's own model


@contextmanager
def evaluate_run(options: EvaluateOptions, cache: Cache, world: World) -> Iterator[tuple[Run, bool]]:
    """Yield the folder with the results, and whether it is kept. The run's own results are never changed."""
    record = world.on_root(functools.partial(_finished_record, options.run))
    classifier = load_classifier(options.run.folder, options.recipe)
    dataset = world.on_root(functools.partial(_open_checked, options, record, classifier, cache))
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
        prepared = make_ready(
            dataset, record.kind, classifier.streams, cache, world, training=False, fps=classifier.training_fps
        )
        world.run(functools.partial(evaluate, classifier, prepared, results.draft))
        if world.is_root:
            results.publish()
        yield results, kept


def _name(dataset: Dataset) -> str:
    data = record_of(dataset)
    return f"{data.name}-split{data.split}-{digest([data.fingerprint, data.content, data.flow_dir or ''])[:8]}"


def _refuse_taken(results: Run) -> None:
    if results.record_path.exists():
        raise StairError(f"{results.folder} holds a run, whose own results are never replaced. Choose another --out.")
    if results.finished:
        results.metrics()  # each raises if it is somebody else's file
    if results.scores_path().exists():
        results.scores()


def _finished_record(run: Run) -> Record:
    record = run.record()
    run.metrics()  # raises unless it is finished
    return record


def _open_checked(options: EvaluateOptions, record: Record, classifier: Classifier, cache: Cache) -> Dataset:
    dataset = options.data.open_to_score(record.kind, cache, record.dataset, classifier.classes)
    dataset.refuse_inside(options.out or options.run.folder)
    check_classes(classifier, dataset)
    return dataset
