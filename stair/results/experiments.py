"""An experiment is one model under one recipe. Its runs differ only in seed and split."""

import statistics
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from stair.results.comparability import cautions, objections
from stair.results.published import PublishedAccuracy, PublishedDataset
from stair.results.recipes import recorded_fields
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
        from stair_core.datasets.dataset import parse_id

        return Path(self.record.dataset.root, parse_id(video)[0])

    @property
    def recipe_name(self) -> str:
        """A fusion has its parts' names."""
        return " + ".join(network.name for network in self.record.networks)

    @property
    def is_alternative(self) -> bool:
        """Whether it is a fused run's result under another rule than its own."""
        return self.part != "validation"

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
    def outcomes(self) -> tuple[Outcome, ...]:
        return self.finished + self.unfinished

    @property
    def first(self) -> Outcome:
        return self.outcomes[0]

    @property
    def title(self) -> str:
        return self.first.title

    @property
    def recipe(self) -> str:
        return " ".join(filter(None, (self.first.recipe_name, self.variant)))

    @property
    def recipe_and_rule(self) -> str:
        """What it shares with the experiments that differ from it only in settings."""
        return self.first.recipe_name + f" ({self.title})" * bool(self.first.record.parts)

    @property
    def repeats(self) -> str:
        """Such as "3 splits, 2 seeds"."""
        splits, seeds = self.splits, {outcome.seeds for outcome in self.finished}
        parts = []
        if len(splits) > 1:
            parts.append(f"{len(splits)} splits")
        elif splits and (splits != (1,) or (self.source and self.source.splits > 1)):
            parts.append(f"split {splits[0]}")
        if seeds:
            parts.append(f"{len(seeds)} seed" + "s" * (len(seeds) > 1))
        if len(self.finished) < len(seeds) * len(splits):
            parts.append(f"{len(self.finished)} runs")
        if self.finished and self.unfinished:
            parts.append(f"{len(self.unfinished)} more unfinished")
        return ", ".join(parts)

    @property
    def norm_views(self) -> list[int]:
        return sorted({views for outcome in self.finished for views in outcome.norm_views})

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

    @cached_property
    def reasons_in_brief(self) -> list[str]:
        """Those of `not_comparable` that lie in the runs, worded so that experiments can share a footnote."""
        return list(dict.fromkeys(text for o in self.finished for text in objections(o.run, named=False)))

    @property
    def cautions(self) -> list[str]:
        return list(dict.fromkeys(text for o in self.finished for text in cautions(o.record, o.run.metrics())))

    @property
    def scored_per_clip(self) -> bool:
        return bool(self.finished) and all(o.accuracy and o.accuracy.clip_top1 is not None for o in self.finished)

    @property
    def level(self) -> str:
        """The attribute of `Accuracy` that is measured as the published value is."""
        return self.published.level if self.published else "video_top1"

    @property
    def difference(self) -> float | None:
        """Measured minus published, if the two may be compared. Only like is taken from like."""
        return None if self.target is None else self.percent(self.level) - self.target

    @property
    def target(self) -> float | None:
        """The published accuracy, if this experiment may be compared with it."""
        return self.published.value if self.published and self.finished and not self.not_comparable else None

    def percent(self, key: str = "video_top1") -> Any:
        """An attribute of `Accuracy`, averaged over the seeds of each split and then over the splits."""
        splits = grouped(self.finished, lambda outcome: outcome.split)
        means = [np.mean([getattr(outcome.accuracy, key) for outcome in split], axis=0) for split in splits]
        return (100 * np.mean(means, axis=0)).tolist()

    def spread(self, key: str = "video_top1") -> float | None:
        """The sample standard deviation of the seeds that were run on every split."""
        seeds = [seed for seed in grouped(self.finished, lambda o: o.seeds) if len(seed) == len(self.splits)]
        means = [100 * statistics.fmean(getattr(o.accuracy, key) for o in seed) for seed in seeds]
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
