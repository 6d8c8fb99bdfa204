"""The paper's experiments: what each trains, and which figures and tables need it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from stair.catalogue import RECIPES
from stair.report import write_report
from stair.training.data import DataChoice
from stair.training.fuse import fuse
from stair.training.lanes import train_all
from stair.training.train import RunOptions
from stair_core.cache.store import Cache
from stair_core.errors import UsageError
from stair_core.models.recipe import Recipe
from stair_core.parallel.world import World
from stair_core.runs.folder import Run


@dataclass(frozen=True)
class Experiment:
    name: str  # of its run folder
    recipe: str
    needed_by: tuple[str, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)

    def preset(self, small: bool) -> Recipe:
        return RECIPES[f"{self.recipe}-small" if small else self.recipe]


# The longest first, so that the GPUs finish at about the same time.
EXPERIMENTS = (
    Experiment("resnet3d-60", "resnet3d", ("table5",), {"frames": 60}),
    Experiment("resnet3d-30", "resnet3d", ("figure7", "table5", "table6"), {"frames": 30}),
    Experiment("temporal", "temporal", ("figure6", "table4", "table6")),
    Experiment("resnet3d-16", "resnet3d", ("table5",), {"frames": 16}),
    Experiment("lrcn", "lrcn", ("table6",)),
    Experiment("spatial", "spatial", ("figure6", "table4", "table6")),
)
FUSION, FUSED, FUSION_NEEDED_BY = "two-stream", ("spatial", "temporal"), ("table4", "table6")
PARTS = sorted({part for experiment in EXPERIMENTS for part in experiment.needed_by})


class Repeat(NamedTuple):
    """The experiments once, on one split and with one seed."""

    folder: Path
    data: DataChoice
    settings: Mapping[str, Any]


def repeats(
    out: Path, data: DataChoice, splits: Sequence[int], seeds: Sequence[int], settings: Mapping[str, Any]
) -> list[Repeat]:
    """Seed 0 is the recipes' own, so its runs are those that are made without `seeds`."""
    if seeds and "seed" in settings:
        raise UsageError("give either seeds or the setting seed, not both.")
    return [
        Repeat(
            out / (f"split{split}-seed{seed}" if seed else f"split{split}"),
            replace(data, split=split),
            {"seed": seed, **settings},
        )
        for seed in dict.fromkeys(seeds or [0])
        for split in dict.fromkeys(splits)
    ]


def plan(repeats: Sequence[Repeat], parts: Collection[str], small: bool) -> list[RunOptions]:
    """The runs that the parts need. A setting goes to the recipes that have it."""
    known = {key for experiment in EXPERIMENTS for key in experiment.preset(small).fields()} - {"name"}
    if unknown := sorted({key for repeat in repeats for key in repeat.settings} - known):
        raise UsageError(f"no recipe has the setting {unknown[0]!r}. They have: {', '.join(sorted(known))}.")
    runs = []
    for experiment in EXPERIMENTS:
        preset = experiment.preset(small)
        for repeat in repeats if set(parts) & set(experiment.needed_by) else ():
            own = {key: value for key, value in repeat.settings.items() if key in preset.fields()}
            run = Run(repeat.folder / experiment.name)
            runs.append(RunOptions(preset, repeat.data, run, settings={**experiment.settings, **own}))
    return runs


def reproduce(
    out: Path, repeats: Sequence[Repeat], only: Collection[str], small: bool, cache: Cache, world: World
) -> str:
    """Train and fuse what the parts in `only`, or all, need, and write them. Returns the tables."""
    parts = only or PARTS
    train_all(plan(repeats, parts, small), cache, world)
    if not world.is_root:
        return ""
    for repeat in repeats if set(parts) & set(FUSION_NEEDED_BY) else ():
        fuse(*(Run(repeat.folder / name) for name in (*FUSED, FUSION)))
    return write_report(out, only=only)
