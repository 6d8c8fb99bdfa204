"""`stair evaluate`: a run's model on its own validation videos, or on others."""

import functools
from contextlib import suppress
from pathlib import Path

from stair.data import DataChoice, make_ready
from stair.models import load_classifier
from stair_core.cache import Cache
from stair_core.datasets import Dataset
from stair_core.errors import StairError
from stair_core.evaluation import check_classes, evaluate
from stair_core.runs import Run
from stair_core.world import World


def evaluate_run(run: Run, data: Path | None, lists: Path | None, split: int | None, cache: Cache, world: World) -> Run:
    """Returns the folder that has the results."""
    record = world.on_root(run.record)
    own, kind = record["dataset"], record["kind"]
    if data is None:
        data, lists = Path(own["root"]), lists or (Path(own["lists"]) if own["lists"] else None)
        if not data.is_dir():
            raise world.fail(
                StairError(f"the run's videos are no longer in {data}. Name their folder after the run's.")
            )
    choice = DataChoice(data, lists, split or 1)
    as_trained = DataChoice(data, lists, split or own["split"], own["group_pattern"])
    with world.held_by_root(run.locked()):
        world.on_root(run.metrics)  # an unfinished run may still have the model of its shorter self
        classifier = load_classifier(run.folder)
        dataset, out = world.on_root(lambda: _open(as_trained, choice, kind, own["fingerprint"])), run
        world.on_root(lambda: dataset.refuse_inside(run.folder, cache.root))
        if dataset.fingerprint != own["fingerprint"]:
            out = Run(run.folder / "evaluations" / f"{dataset.name}-split{dataset.split}-{dataset.fingerprint[:8]}")
        world.on_root(lambda: check_classes(classifier, dataset))
        corpus = make_ready(dataset, kind, classifier.streams, cache, world, training=False)
        world.run(functools.partial(evaluate, classifier, corpus, record, out))
    return out


def _open(as_trained: DataChoice, otherwise: DataChoice, kind: str, fingerprint: str) -> Dataset:
    """The run's own dataset, wherever it has been moved, is split as it was. Other class folders are scored whole."""
    with suppress(StairError):
        if (dataset := as_trained.open(kind)).fingerprint == fingerprint:
            return dataset
    return otherwise.open(kind, whole=True)
