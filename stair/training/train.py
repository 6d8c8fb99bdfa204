"""`stair train`: settle the recipe, guard the run folder, fill the cache, and hand the job to the ranks."""

import functools
import importlib.metadata
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import asdict, replace

from stair.training.data import DataChoice, difference, make_ready, rate_of
from stair_core.cache.store import Cache
from stair_core.console import say
from stair_core.datasets import Dataset
from stair_core.errors import StairError, UsageError
from stair_core.models.recipe import Recipe
from stair_core.parallel.world import World
from stair_core.runs.data_record import DatasetRecord
from stair_core.runs.folder import Run
from stair_core.runs.records import RANDOM, Record, Training

if TYPE_CHECKING:
    from stair_core.training.job import Job
    from stair_core.weights import Pretrained

MAY_CHANGE = ("epochs", "micro_batch")  # when a run is resumed
LIBRARIES = ("stair-actions", "numpy", "numba", "av")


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
    training: Training
    pretrained: "Pretrained | None"


def train(options: RunOptions, cache: Cache, world: World, job: "type[Job] | None" = None) -> None:
    """Train, resume or extend the run, and test it. A finished run is left as it is.

    `job` is for a network that is fitted in another way than by gradient descent.
    """
    run = options.run
    dataset = world.on_root(functools.partial(_open_checked, options, cache))
    with world.held_by_root(run.locked()):
        setup = world.on_root(functools.partial(_set_up, options, dataset, on_gpu=world.gpu is not None))
        if setup is None:
            if not options.quiet:
                say(f"{run.folder} is finished. To train it further, give a larger --set epochs.")
            return
        from stair_core.training.job import Job

        if dataset.note and not options.quiet:
            say(dataset.note)
        world.check_gpus(setup.recipe)
        prepared = make_ready(
            dataset, setup.recipe.kind, [setup.recipe.input.stream], cache, world, fps=setup.training.fps
        )
        record = _record(run, setup, prepared.record())
        world.run((job or Job)(setup.recipe, prepared, run, record, setup.pretrained))


def _open_checked(options: RunOptions, cache: Cache) -> Dataset:
    """Raises what can be told before the run's folder is made."""
    options.preset.changed(options.settings)
    earlier = options.run.earlier_record()
    dataset = options.data.open(options.preset.kind, cache, earlier.dataset if earlier else None)
    dataset.refuse_inside(options.run.folder)
    if len(names := {dataset.classes[video.label] for video in dataset.train}) < 2:
        raise StairError(
            f"{dataset.root} has training videos of one class only, {names.pop()}. "
            "Name the folder that holds a subfolder for each class."
        )
    return dataset


def _set_up(options: RunOptions, dataset: Dataset, on_gpu: bool) -> Setup | None:
    """None if there is nothing left to do."""
    asked, earlier = options.preset.changed(options.settings), options.run.earlier_record()
    init = options.init or asked.pretrained or RANDOM
    init = str(Path(init).resolve()) if init != RANDOM and Path(init).exists() else init
    if earlier and (earlier.name, earlier.init) != (asked.name, init):
        raise _taken(options.run, f"it is a run of {earlier.name} from the weights {earlier.init}")

    pretrained = None
    if earlier and (options.run.finished or options.run.snapshot_path.exists()):
        training = earlier.training
    elif init == RANDOM:
        training = Training(init_settings={"train_trunk": True}, fps=rate_of(dataset))
    else:
        from stair.training.initial import load_pretrained

        pretrained = load_pretrained(asked, init)
        say(pretrained.assumptions)
        training = Training(init=init, init_settings=pretrained.settings, fps=rate_of(dataset))
    recipe = _settle(options, len(dataset.train), training, earlier)
    if init == RANDOM and not recipe.train_trunk:
        raise UsageError("train_trunk=false would train the last layer on random features. Give weights with --init.")
    if earlier and not _continues(options, earlier, recipe, dataset):
        return None
    if recipe.precision == "fp16" and not on_gpu:
        raise UsageError("precision=fp16 needs a GPU. Name one with --gpus, or leave the setting out.")
    from stair.training.initial import check_fit

    check_fit(recipe, pretrained)
    return Setup(recipe, training, pretrained)


def _settle(options: RunOptions, n_videos: int, training: Training, earlier: Record | None) -> Recipe:
    """The preset with the user's settings, and with what follows from those, the data and the weights."""
    asked = options.preset.changed(options.settings)
    preset = options.preset.changed({"min_steps": asked.min_steps}).stretched(n_videos)
    if earlier:  # it keeps its drops, and the old behaviour in settings that are newer than it is
        stored = preset.from_fields(earlier.recipe).fields()
        implied = {name: value for name, value in stored.items() if name == "lr_drops" or name not in earlier.recipe}
    else:
        implied = {"lr_drops": preset.drops_for(asked.epochs if "epochs" in options.settings else preset.epochs)}
    return preset.changed({**implied, **training.init_settings, **options.settings})


def _continues(options: RunOptions, earlier: Record, recipe: Recipe, dataset: Dataset) -> bool:
    """Whether there is work left to do. Raises if the folder belongs to another run."""
    run = options.run
    if reason := difference(dataset, earlier.dataset):
        raise _taken(run, reason)
    changes = {name: theirs for name, _, theirs in recipe.differences(earlier.recipe)}
    if fixed := [f"{name}={value}" for name, value in changes.items() if name not in MAY_CHANGE]:
        raise _taken(run, f"it has {', '.join(fixed)}")
    if run.finished and "epochs" not in changes:
        return False
    if recipe.epochs < len(run.log()):
        raise _taken(run, f"it has been trained for {len(run.log())} epochs already")
    if not run.snapshot_path.exists() and (run.finished or run.log()):
        raise StairError(f"{run.snapshot_path} is gone, so the run cannot go on. Start a new one from it with --init.")
    return True


def _taken(run: Run, reason: str) -> StairError:
    return StairError(f"{run.folder} holds another run: {reason}. Choose another --out, or go on with it as it began.")


def _record(run: Run, setup: Setup, data: DatasetRecord) -> Record:
    recipe, training = setup.recipe, setup.training
    fields = recipe.fields()
    if run.snapshot_path.exists():
        earlier = (run.draft if run.draft.record_path.exists() else run).record()
        # Videos may have gone missing or come back since the last start; the score must own up to the worst.
        readable = min(data.train.readable, earlier.dataset.train.readable)
        data, training = replace(data, train=replace(data.train, readable=readable)), earlier.training
        fields = {name: fields[name] for name in earlier.recipe}  # see _settle
    versions = library_versions()
    return Record(
        **asdict(training), name=recipe.name, kind=recipe.kind, recipe=fields, dataset=data, versions=versions
    )


def library_versions() -> dict[str, str]:
    import chainer

    versions = {"python": platform.python_version(), "chainer": chainer.__version__}
    return versions | {
        found.name: found.version for n in LIBRARIES for found in importlib.metadata.distributions(name=n)
    }
