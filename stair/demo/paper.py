"""Every experiment of the paper, with the small recipes, on the generated videos."""

import statistics
from pathlib import Path

from stair.demo import TIME_REVERSED_PAIRS, generate
from stair.tables.errors import accuracy_among
from stair.training.data import DataChoice
from stair.training.experiments import EXPERIMENTS, FUSION, Repeat, reproduce
from stair_core.cache.store import Cache
from stair_core.console import say
from stair_core.parallel.devices import Resources
from stair_core.parallel.world import join
from stair_core.runs.folder import Run
from stair_core.runs.scores import Scores

NOTICE = "The demo's videos are generated drawings, not STAIR Actions. Its scores say nothing about real video."


def run_paper(out: Path, seed: int, cache: Cache, resources: Resources) -> str:
    """Returns the text of the results."""
    say(NOTICE)
    generate(out / "data", seed)
    with join(resources) as world:
        tables = reproduce(out, [Repeat(out, DataChoice(out / "data"), {"seed": seed})], (), True, cache, world)
    lines = [f"{'Top-1 per video':<16}{'all classes':>12}{'within time-reversed pairs (chance: 50%)':>43}"]
    for name in sorted([*(experiment.name for experiment in EXPERIMENTS), FUSION]):
        scores = Run(out / name).scores()
        lines.append(f"{name:<16}{scores.top(1):>12.1%}{accuracy_within_pairs(scores):>43.1%}")
    return "\n".join([tables, *lines, "", f"Figures 6 and 7 and the tables are in {out / 'report'}.", NOTICE])


def accuracy_within_pairs(scores: Scores) -> float:
    """How often an action scores above the same action played backwards, over the videos of such actions."""
    pairs = ([scores.classes.index(name) for name in pair] for pair in TIME_REVERSED_PAIRS)
    return statistics.mean(accuracy_among(scores, pair) or 0 for pair in pairs) / 100
