"""`stair finetune`: train both networks as runs of their own inside the run folder, then fuse them."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import safetensors

from stair.catalogue import load_classifier
from stair.models.mirroring import describe_video, mirror_pairs
from stair.models.recipes import APPEARANCE, MOTION, SIGLIP, ProbeRecipe
from stair.models.vote import PARTS, Vote
from stair.report.review import write_review
from stair.training.data import DataChoice, make_ready, rate_of
from stair.training.fuse import fused_record, load_network, refuse_other_run, write_fusion
from stair.training.initial import is_run
from stair.training.probing import ProbeJob
from stair.training.train import RunOptions, train
from stair_core.cache.store import Cache
from stair_core.console import say
from stair_core.datasets import Dataset
from stair_core.errors import StairError, UsageError
from stair_core.models.recipe import Recipe
from stair_core.parallel.world import World
from stair_core.runs.folder import Run
from stair_core.text import printable

MIRROR_SAMPLE = 40  # videos of each class that are enough to tell whether it has a mirror image
# What a run keeps when it goes on, since no command line gave it. Format 1 had larger networks on a GPU.
KEPT = {"appearance-gpu": ("name", "short_side", "size"), "motion-gpu": ("name", "width", "min_steps")}


def finetune(
    data: DataChoice,
    run: Run,
    init: str | None,
    settings: Mapping[str, str],
    appearance_weight: float | None,
    cache: Cache,
    world: World,
) -> None:
    appearance, motion = world.on_root(functools.partial(plan_parts, data, run, init, settings))
    dataset = world.on_root(functools.partial(_open_checked, appearance, run, cache))
    with world.held_by_root(run.locked()):
        if dataset.note:
            say(dataset.note)
        # Appearance goes first, so that a failed download is met at once.
        train(appearance, cache, world, ProbeJob if isinstance(appearance.preset, ProbeRecipe) else None)
        flip = _may_mirror(motion, dataset, cache, world)
        train(dataclasses.replace(motion, preset=motion.preset.changed({"flip": flip})), cache, world)
        world.on_root(functools.partial(_fuse, [appearance.run, motion.run], appearance_weight, run))


def plan_parts(data: DataChoice, run: Run, init: str | None, settings: Mapping[str, str]) -> list[RunOptions]:
    """What to train, appearance first. Whatever is wrong with either part shows before the first one starts."""
    if (earlier := run.earlier_record()) and earlier.kind != Vote.kind:
        raise StairError(f"{run.folder} holds another run, {earlier.name}. Choose another --out.")
    shared, own = _sorted_settings(settings)
    runs = [Run(run.folder / name) for name in PARTS]
    asked = own["appearance"].keys() | (shared.keys() & {"train_trunk", "pretrained"})
    presets = _appearance_preset(runs[0], init, asked), MOTION
    inits = init, init if init and is_run(init) else None  # published weights are for pictures
    parts = []
    for name, preset, own_run, own_init in zip(PARTS, presets, runs, inits, strict=True):
        changes = shared | own[name]
        if isinstance(preset, ProbeRecipe):
            changes = {key: value for key, value in changes.items() if key in preset.settable}
        if begun := own_run.earlier_record():
            preset = preset.changed({key: begun.recipe[key] for key in KEPT.get(begun.name, ())})
        preset.changed(changes)
        parts.append(RunOptions(preset, data, own_run, own_init, changes, quiet=True))
    return parts


def _sorted_settings(settings: Mapping[str, str]) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
    """`lr` is for both networks, and `motion.lr` for one, which it is stronger for."""
    shared: dict[str, str] = {}
    own: dict[str, dict[str, str]] = {name: {} for name in PARTS}
    for key, value in settings.items():
        network, dot, name = key.partition(".")
        if not dot:
            APPEARANCE.changed({key: value})
            shared[key] = value
        elif network in own and name != "name":
            own[network][name] = value
        else:
            raise UsageError(f"there is no setting {key!r}. Write seed=1, appearance.size=160 or motion.lr=0.02.")
    return shared, own


def _appearance_preset(run: Run, init: str | None, settings: set[str]) -> Recipe:
    """SigLIP, unless the run, the weights or a setting are those of a ResNet."""
    if begun := run.earlier_record():
        siglip = begun.kind == SIGLIP.kind
    elif init and is_run(init):
        siglip = any(network.recipe.kind == SIGLIP.kind for network in load_classifier(Path(init)).networks)
    elif init:
        siglip = init == SIGLIP.pretrained or _holds_siglip(Path(init))
    else:
        siglip = True
    return SIGLIP if siglip and settings <= set(SIGLIP.settable) else APPEARANCE


def _holds_siglip(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "np") as file:
            return "vision_model.head.probe" in file.keys()  # noqa: SIM118, not a dict
    except (OSError, safetensors.SafetensorError):  # the ResNet's importer says what is wrong
        return False


def _open_checked(part: RunOptions, run: Run, cache: Cache) -> Dataset:
    earlier = part.run.earlier_record()
    dataset = part.data.open(Vote.kind, cache, earlier.dataset if earlier else None)
    dataset.refuse_inside(run.folder)
    return dataset


def _may_mirror(motion: RunOptions, dataset: Dataset, cache: Cache, world: World) -> bool:
    """Whether mirror images may be trained on. The user's setting, or that of a run which has begun, stands."""
    recipe = motion.preset.changed(motion.settings)
    if "flip" in motion.settings:
        return recipe.flip
    if begun := motion.run.earlier_record():
        return begun.recipe.get("flip", True)
    prepared = make_ready(dataset, recipe.kind, [recipe.input.stream], cache, world, fps=rate_of(dataset))
    videos = prepared.usable(dataset.train)
    labels = np.array([video.label for video in videos])
    order = np.random.default_rng(0).permutation(len(videos))
    sample = np.concatenate([order[labels[order] == label][:MIRROR_SAMPLE] for label in np.unique(labels)])
    descriptions = []
    for i in sample:
        with prepared.open_source(videos[i].id) as source:
            descriptions.append(describe_video(recipe, source))
    pairs = mirror_pairs(np.stack(descriptions), labels[sample])
    for pair in pairs:
        first, second = (printable(dataset.classes[label]) for label in pair)
        say(f"A mirror turns {first} into {second}, so no video will be mirrored.")
    if not pairs:
        say("No class is the mirror image of another, so mirrored videos are trained on too.")
    return not pairs


def _fuse(parts: Sequence[Run], appearance_weight: float | None, out: Run) -> None:
    appearance, motion = map(load_network, parts)
    model = Vote(appearance, motion, appearance_weight)
    record = fused_record(Vote.kind, parts, appearance_weight=model.appearance_weight)
    refuse_other_run(out, record)
    write_fusion(model, parts, record, out)
    write_review(out)
