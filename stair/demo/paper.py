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
        reproduce(out, [Repeat(out, DataChoice(out / "data"), {"seed": seed})], (), True, cache, world)
    return closing_lines(out)


def closing_lines(out: Path) -> str:
    rows = []
    for name in sorted([*(experiment.name for experiment in EXPERIMENTS), FUSION]):
        scores = Run(out / name).scores()
        rows.append((name, scores.top(1), accuracy_within_pairs(scores)))
    rows.append(("chance", 1 / len(scores.classes), 0.5))
    return "\n".join(
        [
            f"{'Top-1 per video':<16}{'all classes':>12}{'within time-reversed pairs':>29}",
            *(f"{name:<16}{overall:>12.1%}{within:>29.1%}" for name, overall, within in rows),
            f"\nOpen {out / 'report/index.html'} for the paper's figures and tables.",
            NOTICE,
        ]
    )


def accuracy_within_pairs(scores: Scores) -> float:
    """How often an action scores above the same action played backwards, over the videos of such actions."""
    pairs = ([scores.classes.index(name) for name in pair] for pair in TIME_REVERSED_PAIRS)
    return statistics.mean(accuracy_among(scores, pair) or 0 for pair in pairs) / 100
