"""An experiment is one model under one recipe. Its runs differ only in seed and split."""

import statistics
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from stair.results.comparability import objections
from stair.results.published import PublishedAccuracy, PublishedDataset
from stair.results.recipes import recorded_fields
from stair_core.datasets.dataset import parse_id
from stair_core.runs.folder import Run
from stair_core.runs.records import Accuracy, Record
from stair_core.runs.scores import Scores

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one run has to show for one model. A fused run has one for each of its rules that the paper reports."""

    run: Run
    record: Record
    model: str
    title: str
    accuracy: Accuracy | None  # None while the run is unfinished
    part: str = "validation"  # of its score files

    @property
    def split(self) -> int:
        return self.record.dataset.split

    def path(self, video: str) -> Path:
        """Where the file of the video with this id was when the run was made."""
        return Path(self.record.dataset.root, parse_id(video)[0])

    @property
    def recipe_name(self) -> str:
        """A fusion has its parts' names."""
        return " + ".join(network.name for network in self.record.networks)

    @property
    def seeds(self) -> tuple[int, ...]:
        return tuple(network.recipe["seed"] for network in self.record.networks)

    @property
    def norm_views(self) -> tuple[int, ...]:
        return tuple(views for network in self.record.networks for views in network.norm_views)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What makes two runs different experiments. Of `micro_batch`, only its effect on `norm_views` counts."""
        fields = recorded_fields(self.run).items()
        return {name: value for name, value in fields if name.rpartition(".")[2] not in ("seed", "micro_batch")}

    @cached_property
    def scores(self) -> Scores:
        return self.run.scores(self.part)


@dataclass(frozen=True, eq=False)
class Experiment:
    model: str
    finished: tuple[Outcome, ...]
    unfinished: tuple[Outcome, ...]
    source: PublishedDataset | None
    variant: str = ""  # the settings that set it apart from the model's other experiments

    @property
    def first(self) -> Outcome:
        return (self.finished + self.unfinished)[0]

    @property
    def title(self) -> str:
        return self.first.title

    @property
    def recipe(self) -> str:
        return " ".join(filter(None, (self.first.recipe_name, self.variant)))

    @property
    def splits(self) -> tuple[int, ...]:
        return tuple(sorted({outcome.split for outcome in self.finished}))

    @property
    def published(self) -> PublishedAccuracy | None:
        return self.source.accuracy.get(self.model) if self.source else None

    @cached_property
    def not_comparable(self) -> list[str]:
        """Why the measured value cannot be set against a published one."""
        reasons = [reason for outcome in self.finished for reason in objections(outcome.run)]
        if self.published and self.published.unlike:
            reasons.append(self.published.unlike)
        return list(dict.fromkeys(reasons))

    @property
    def target(self) -> float | None:
        """The published accuracy, if this experiment may be compared with it."""
        return self.published.value if self.published and self.finished and not self.not_comparable else None

    def percent(self, key: str = "video_top1") -> Any:
        """An attribute of `Accuracy`, averaged over the seeds of each split and then over the splits."""
        splits = grouped(self.finished, lambda outcome: outcome.split)
        means = [np.mean([getattr(outcome.accuracy, key) for outcome in split], axis=0) for split in splits]
        return (100 * np.mean(means, axis=0)).tolist()

    @property
    def spread(self) -> float | None:
        """The sample standard deviation in top-1 of the seeds that were run on every split."""
        seeds = [seed for seed in grouped(self.finished, lambda o: o.seeds) if len(seed) == len(self.splits)]
        means = [100 * statistics.fmean(o.accuracy.video_top1 for o in seed if o.accuracy) for seed in seeds]
        return statistics.stdev(means) if len(means) > 1 else None

    @cached_property
    def scores(self) -> Scores:
        """The videos of all finished runs, one run after another."""
        parts = [outcome.scores for outcome in self.finished]
        ids = tuple(video for part in parts for video in part.ids)
        labels = np.concatenate([part.labels for part in parts])
        return Scores(parts[0].classes, ids, labels, np.concatenate([part.probabilities for part in parts]))


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
