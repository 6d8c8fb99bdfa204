"""`stair train`: settle the recipe, guard the run folder, fill the cache, and hand the job to the ranks."""

import functools
import importlib.metadata
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from stair.catalogue import deviations
from stair.training.data import DataChoice, make_ready
from stair_core.cache.store import Cache
from stair_core.console import say
from stair_core.datasets import Dataset
from stair_core.errors import StairError, UsageError
from stair_core.models.recipe import Recipe
from stair_core.parallel.world import World
from stair_core.runs.folder import Run

if TYPE_CHECKING:
    from stair_core.weights import Pretrained

RANDOM = "random"
MAY_CHANGE = ("epochs", "micro_batch")  # when a run is resumed
LIBRARIES = ("stair-actions", "numpy", "numba", "av", "scikit-learn")


@dataclass(frozen=True)
class RunOptions:
    """What the user asked to have trained."""

    preset: Recipe
    data: DataChoice
    run: Run
    init: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    quiet: bool = False  # the run is part of a command that speaks of the split and the result itself


class Setup(NamedTuple):
    recipe: Recipe
    record: dict[str, Any]  # recipe.json, as yet without the dataset
    pretrained: "Pretrained | None"


def train(options: RunOptions, cache: Cache, world: World) -> None:
    """Train, resume or extend the run, and test it. A finished run is left as it is."""
    run = options.run
    world.on_root(lambda: options.preset.changed(options.settings))  # a mistyped setting makes no folder
    dataset = world.on_root(lambda: options.data.open(options.preset.kind))
    world.on_root(lambda: dataset.refuse_inside(run.folder, cache.root))
    with world.held_by_root(run.locked()):
        setup = world.on_root(functools.partial(_set_up, options, dataset, on_gpu=world.gpu is not None))
        if setup is None:
            if not options.quiet:
                say(f"{run.folder} is finished. To train it further, give a larger --set epochs.")
            return
        from stair_core.training.job import Job

        if dataset.note and not options.quiet:
            say(dataset.note)
        prepared = make_ready(dataset, setup.recipe.kind, [setup.recipe.input.stream], cache, world)
        record = setup.record | {"dataset": options.data.record(prepared)}
        world.on_root(lambda: _begin(run, record))
        world.run(Job(setup.recipe, prepared, run, record, setup.pretrained))


def _set_up(options: RunOptions, dataset: Dataset, on_gpu: bool) -> Setup | None:
    run = options.run
    if len(names := {dataset.classes[video.label] for video in dataset.train}) < 2:
        raise StairError(
            f"{dataset.root} has training videos of one class only, {names.pop()}. "
            "Name the folder that holds a subfolder for each class."
        )
    with_min_steps = options.preset.changed(
        {key: options.settings[key] for key in ("min_steps",) if key in options.settings}
    )
    preset = with_min_steps.stretched(len(dataset.train))
    init = options.init or preset.changed(options.settings).pretrained or RANDOM
    init = str(Path(init).resolve()) if init != RANDOM and Path(init).exists() else init
    earlier = run.earlier_record()
    if earlier and (earlier["name"], earlier["init"]) != (preset.name, init):
        raise _taken(run, f"it is a run of {earlier['name']} from the weights {earlier['init']}")

    pretrained = None
    if init == RANDOM:
        init_settings: dict[str, Any] = {"train_trunk": True}
    elif earlier:
        init_settings = earlier["init_settings"]
    else:
        from stair.training.initial import load_pretrained

        pretrained = load_pretrained(preset.changed(options.settings), init)
        init_settings = pretrained.settings
    recipe = preset.changed({**init_settings, **options.settings})
    if init == RANDOM and not recipe.train_trunk:
        raise UsageError("train_trunk=false would train the last layer on random features. Give weights with --init.")
    if earlier and not _continues(options, earlier, recipe, dataset):
        return None
    if recipe.precision == "fp16" and not on_gpu:
        raise UsageError("precision=fp16 needs a GPU. Name one with --gpus, or leave the setting out.")
    from stair.training.initial import check_fit

    check_fit(recipe, pretrained)

    departures = list(deviations(recipe, options.preset.stretched(len(dataset.train)).changed(init_settings)))
    if init != (preset.pretrained or RANDOM):
        departures.append(
            f"It starts from {Path(init).name} weights, where the recipe has {preset.pretrained or RANDOM}."
        )
    record = {
        "name": recipe.name,
        "kind": recipe.kind,
        "recipe": recipe.fields(),
        "init": init,
        "init_settings": init_settings,
        "deviations": departures,
        "versions": library_versions(),
    }
    return Setup(recipe, record, pretrained)


def _continues(options: RunOptions, earlier: dict[str, Any], recipe: Recipe, dataset: Dataset) -> bool:
    """Whether there is work left to do. Raises if the folder belongs to another run."""
    run = options.run
    if (pattern := earlier["dataset"]["group_pattern"]) != options.data.group_pattern:  # it decides the holdout too
        raise _taken(run, f"it has --group-pattern {pattern!r}" if pattern else "it has no --group-pattern")
    if earlier["dataset"]["fingerprint"] != dataset.fingerprint:
        raise _taken(run, f"it was trained on other videos or another split, from {earlier['dataset']['root']}")
    changes = {name: theirs for name, _, theirs in recipe.differences(earlier["recipe"])}
    if fixed := [f"{name}={value}" for name, value in changes.items() if name not in MAY_CHANGE]:
        raise _taken(run, f"it has {', '.join(fixed)}")
    if recipe.epochs < len(run.log()):
        raise _taken(run, f"it has been trained for {len(run.log())} epochs already")
    if run.finished and "epochs" not in changes:
        return False
    if not run.snapshot_path.exists():
        raise StairError(f"{run.snapshot_path} is gone, so the run cannot go on. Start a new one from it with --init.")
    return True


def _taken(run: Run, reason: str) -> StairError:
    return StairError(f"{run.folder} holds another run: {reason}. Repeat its command, or choose another --out.")


def _begin(run: Run, record: dict[str, Any]) -> None:
    # Videos may have gone missing or come back since the last start; the score must own up to the worst.
    if earlier := run.earlier_record():
        counts = record["dataset"]["train"]
        counts["readable"] = min(counts["readable"], earlier["dataset"]["train"]["readable"])
    run.metrics_path.unlink(missing_ok=True)
    run.write_record(record)


def library_versions() -> dict[str, str]:
    import chainer

    versions = {"python": platform.python_version(), "chainer": chainer.__version__}
    return versions | {
        found.name: found.version for n in LIBRARIES for found in importlib.metadata.distributions(name=n)
    }
