"""Every experiment of the paper, with the small recipes, on the generated videos."""

import statistics
from pathlib import Path

from stair.catalogue import RECIPES
from stair.demo import TIME_REVERSED_PAIRS, generate
from stair.report import write_report
from stair.tables.errors import accuracy_among
from stair.training.data import DataChoice
from stair.training.fuse import fuse
from stair.training.train import RunOptions, train
from stair_core.cache.store import Cache
from stair_core.console import say
from stair_core.parallel.devices import Resources
from stair_core.parallel.world import join
from stair_core.runs.folder import Run
from stair_core.runs.scores import Scores

NOTICE = "The demo's videos are generated drawings, not STAIR Actions. Its scores say nothing about real video."
# Run folder: the recipe, and changes to it.
EXPERIMENTS: dict[str, tuple[str, dict[str, int]]] = {
    "spatial": ("spatial-small", {}),
    "temporal": ("temporal-small", {}),
    "lrcn": ("lrcn-small", {}),
    "resnet3d-16": ("resnet3d-small", {"frames": 16}),
    "resnet3d-30": ("resnet3d-small", {}),
    "resnet3d-60": ("resnet3d-small", {"frames": 60}),
}


def run_paper(out: Path, seed: int, cache: Cache, resources: Resources) -> str:
    """Returns the text of the results."""
    say(NOTICE)
    generate(out / "data", seed)
    runs = {name: Run(out / name) for name in (*EXPERIMENTS, "two-stream")}
    with join(resources) as world:
        for number, (name, (recipe, changes)) in enumerate(EXPERIMENTS.items(), 1):
            say(f"[{number}/{len(EXPERIMENTS)}] {name}")
            options = RunOptions(
                RECIPES[recipe], DataChoice(out / "data"), runs[name], settings=changes | {"seed": seed}
            )
            train(options, cache, world)
    fuse(runs["spatial"], runs["temporal"], runs["two-stream"])
    tables = write_report(out)
    lines = [f"{'Top-1 per video':<16}{'all classes':>12}{'within time-reversed pairs (chance: 50%)':>43}"]
    for name, run in runs.items():
        scores = run.scores()
        lines.append(f"{name:<16}{scores.top(1):>12.1%}{accuracy_within_pairs(scores):>43.1%}")
    return "\n".join([tables, *lines, "", f"Figures 6 and 7 and the tables are in {out / 'report'}.", NOTICE])


def accuracy_within_pairs(scores: Scores) -> float:
    """How often an action scores above the same action played backwards, over the videos of such actions."""
    pairs = ([scores.classes.index(name) for name in pair] for pair in TIME_REVERSED_PAIRS)
    return statistics.mean(accuracy_among(scores, pair) or 0 for pair in pairs) / 100
