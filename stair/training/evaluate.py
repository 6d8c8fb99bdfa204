"""`stair evaluate`: a run's model on its own validation videos, or on others."""

import functools
from contextlib import suppress
from pathlib import Path
from typing import Any

from stair.catalogue import load_classifier
from stair.training.data import DataChoice, make_ready
from stair_core.cache.store import Cache
from stair_core.datasets import Dataset
from stair_core.datasets.dataset import digest
from stair_core.errors import StairError
from stair_core.parallel.world import World
from stair_core.runs.folder import Run
from stair_core.training.evaluation import check_classes, evaluate


def evaluate_run(run: Run, data: Path | None, lists: Path | None, split: int | None, cache: Cache, world: World) -> Run:
    """Returns the folder that has the results."""
    record = world.on_root(run.record)
    own, kind = record["dataset"], record["kind"]
    with world.held_by_root(run.locked()):
        metrics = world.on_root(run.metrics)  # an unfinished run may still have the model of its shorter self
        dataset = world.on_root(lambda: _open(own, kind, data, lists, split))
        world.on_root(lambda: dataset.refuse_inside(run.folder, cache.root))
        classifier = load_classifier(run.folder)
        world.on_root(lambda: check_classes(classifier, dataset))
        prepared = make_ready(dataset, kind, classifier.streams, cache, world, training=False)
        # The fingerprint covers names only, and a darkened or re-encoded copy of the dataset has the same ones.
        identity = dataset.fingerprint, str(dataset.root)
        out, some_lost = run, len(prepared.usable(dataset.val)) < metrics["videos"]["scored"]
        if identity != (own["fingerprint"], own["root"]) or some_lost:
            out = Run(run.folder / "evaluations" / f"{dataset.name}-split{dataset.split}-{digest(identity)[:8]}")
        world.run(functools.partial(evaluate, classifier, prepared, record, out))
    return out


def _open(own: dict[str, Any], kind: str, data: Path | None, lists: Path | None, split: int | None) -> Dataset:
    """The run's `own` dataset, wherever it has been moved, is split as it was. Other class folders are scored whole."""
    as_trained = functools.partial(DataChoice, split=split or own["split"], group_pattern=own["group_pattern"])
    if data is None:
        if not Path(own["root"]).is_dir():
            raise StairError(f"the run's videos are no longer in {own['root']}. Give their new folder as DATA.")
        return as_trained(Path(own["root"]), lists or (own["lists"] and Path(own["lists"]))).open(kind)
    with suppress(StairError):
        if (dataset := as_trained(data, lists).open(kind)).fingerprint == own["fingerprint"]:
            return dataset
    return DataChoice(data, lists, split or 1).open(kind, whole=True)
