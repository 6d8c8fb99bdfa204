"""Runs, sorted by what their recipe.json says: into datasets, and within those into experiments.

An experiment is one model under one recipe. Its runs differ only in seed and split.
"""

import json
import statistics
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from stair.catalogue import recorded_fields
from stair.results.published import DATASETS, Accuracy, PublishedDataset
from stair_core.errors import StairError
from stair_core.runs.folder import Run, find_runs
from stair_core.runs.scores import Scores

T = TypeVar("T")

# A 3D ResNet's model is "resnet3d-" and its number of frames.
MODEL_TITLES = {
    "spatial": "Spatial",
    "temporal": "Temporal",
    "average": "Average fusion",
    "svm": "SVM fusion",
    "lrcn": "LRCN",
}
LAYOUT_TITLES = {"stair": "STAIR Actions", "ucf101": "UCF101", "hmdb51": "HMDB51"}


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one run has to show for one model. A fused run has two: `svm` and `average`."""

    run: Run
    record: dict[str, Any]
    model: str
    metrics: dict[str, Any]  # empty while the run is unfinished

    @property
    def split(self) -> int:
        return self.record["dataset"]["split"]

    def path(self, video: str) -> Path:
        """Where the video with this id was when the run was made."""
        return Path(self.record["dataset"]["root"], video)

    @property
    def recipe_name(self) -> str:
        """A fusion has its streams' names."""
        return " + ".join(value for name, value in self._fields.items() if _last(name) == "name")

    @cached_property
    def _fields(self) -> dict[str, Any]:
        return dict(_flatten({**recorded_fields(self.record), "init": self.record.get("init")}))

    @property
    def seeds(self) -> tuple[int, ...]:
        """One seed, or those of a fusion and its streams."""
        return tuple(value for name, value in self._fields.items() if _last(name) == "seed")

    @property
    def settings(self) -> dict[str, Any]:
        """What makes two runs different experiments. `micro_batch` only fits a run to its device's memory."""
        return {name: value for name, value in self._fields.items() if _last(name) not in ("seed", "micro_batch")}

    @cached_property
    def scores(self) -> Scores:
        return self.run.scores("validation-average" if self.model == "average" else "validation")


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
        return model_title(self.model)

    @property
    def recipe(self) -> str:
        return " ".join(filter(None, (self.first.recipe_name, self.variant)))

    @property
    def splits(self) -> tuple[int, ...]:
        return tuple(sorted({outcome.split for outcome in self.finished}))

    @property
    def published(self) -> Accuracy | None:
        return self.source.accuracy.get(self.model) if self.source else None

    @property
    def not_comparable(self) -> list[str]:
        """Why the measured value cannot be set against a published one."""
        reasons = [reason for outcome in self.finished for reason in outcome.metrics["not_comparable"]]
        if self.source is None and not reasons:
            reasons.append("The paper has no result on this data.")
        if self.source and self.finished and self.splits != self.source.splits:
            reasons.append(f"The source averages splits {_listed(self.source.splits)}; run: {_listed(self.splits)}.")
        return list(dict.fromkeys(reasons))

    @property
    def target(self) -> float | None:
        """The published accuracy, if this experiment may be compared with it."""
        return self.published.value if self.published and self.finished and not self.not_comparable else None

    def percent(self, key: str = "video_top1") -> Any:
        """An entry of metrics.json, averaged over the seeds of each split and then over the splits."""
        splits = _grouped(self.finished, lambda outcome: outcome.split)
        means = [np.mean([outcome.metrics[key] for outcome in split], axis=0) for split in splits]
        return (100 * np.mean(means, axis=0)).tolist()

    @property
    def spread(self) -> float | None:
        """The sample standard deviation in top-1 of the seeds that were run on every split."""
        seeds = [seed for seed in _grouped(self.finished, lambda o: o.seeds) if len(seed) == len(self.splits)]
        means = [100 * statistics.fmean(outcome.metrics["video_top1"] for outcome in seed) for seed in seeds]
        return statistics.stdev(means) if len(means) > 1 else None

    @cached_property
    def scores(self) -> Scores:
        """The videos of all finished runs, one run after another."""
        parts = [outcome.scores for outcome in self.finished]
        ids = tuple(video for part in parts for video in part.ids)
        labels = np.concatenate([part.labels for part in parts])
        return Scores(parts[0].classes, ids, labels, np.concatenate([part.probabilities for part in parts]))


@dataclass(frozen=True, eq=False)
class DatasetResults:
    title: str
    source: PublishedDataset | None
    experiments: tuple[Experiment, ...] = ()

    def of(self, model: str) -> list[Experiment]:
        """The model's experiments, the one that stands for it in figures first."""
        return [experiment for experiment in self.experiments if experiment.model == model]

    @property
    def scored(self) -> list[Experiment]:
        """The experiment that stands for each model with a finished run."""
        return [e for e in self.experiments if e.finished and e is self.of(e.model)[0]]

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for e in self.experiments for outcome in e.finished + e.unfinished]


def model_title(model: str) -> str:
    return MODEL_TITLES.get(model) or f"3D CNN, {model.removeprefix('resnet3d-')} frames"


def read_results(folder: Path | str) -> list[DatasetResults]:
    """The datasets with runs under `folder`: those with results first, then the paper's, then by number of runs."""
    outcomes = [outcome for run in find_runs(Path(folder)) for outcome in _outcomes(run)]
    if not outcomes:
        raise StairError(f"{folder} holds no runs of the paper's models. Give a folder that `stair train` wrote into.")
    datasets = [_dataset(group) for group in _by_dataset(outcomes)]
    paper_first = [*DATASETS.values(), None]
    datasets.sort(key=lambda data: (not data.scored, paper_first.index(data.source), -len(data.outcomes)))
    numbered = []
    for position, data in enumerate(datasets):
        namesakes = sum(other.title == data.title for other in datasets[:position])
        numbered.append(replace(data, title=f"{data.title} ({namesakes + 1})") if namesakes else data)
    return numbered


def _outcomes(run: Run) -> list[Outcome]:
    record = run.record()
    kind, metrics = record["kind"], run.metrics() if run.finished else {}
    if kind == "two-stream":
        average = metrics and metrics | metrics["average"]
        return [Outcome(run, record, "average", average), Outcome(run, record, "svm", metrics)]
    if kind == "resnet3d":
        return [Outcome(run, record, f"resnet3d-{record['recipe']['frames']}", metrics)]
    return [Outcome(run, record, kind, metrics)] if kind in MODEL_TITLES else []


def _by_dataset(outcomes: list[Outcome]) -> Iterable[list[Outcome]]:
    """Splits of one dataset stay together, though each has its own fingerprint."""

    def entries(*keys: str) -> Callable[[Outcome], str]:
        return lambda outcome: json.dumps([outcome.record["dataset"][key] for key in keys])

    for alike in _grouped(outcomes, entries("name", "version", "generated", "classes")):
        lists = _grouped(alike, entries("split", "fingerprint"))
        # Two lists for one split number are two datasets, and nothing says which other splits go with either.
        yield from lists if len(lists) > len({outcome.split for outcome in alike}) else [alike]


def _dataset(outcomes: list[Outcome]) -> DatasetResults:
    data = outcomes[0].record["dataset"]
    source = DATASETS.get(data["name"])
    if source and source.version == data["version"]:
        title = source.title
    elif data["version"] != "custom":
        source, title = None, f"{LAYOUT_TITLES[data['name']]} {data['version']}"
    else:
        source, title = None, "Generated demo videos" if data["generated"] else f"{Path(data['root']).name} (custom)"
    experiments = []
    for model in sorted(_grouped(outcomes, lambda outcome: outcome.model), key=lambda group: _order(group[0].model)):
        recipes = _grouped(model, lambda outcome: json.dumps(outcome.settings, sort_keys=True))
        experiments += sorted((_experiment(runs, model, source) for runs in recipes), key=_precedence)
    return DatasetResults(title, source, tuple(experiments))


def _experiment(runs: list[Outcome], rivals: list[Outcome], source: PublishedDataset | None) -> Experiment:
    # A copy of a run is not another seed.
    runs = [max(same, key=lambda o: bool(o.metrics)) for same in _grouped(runs, lambda o: (o.split, o.seeds))]
    others = [rival.settings for rival in rivals if rival.recipe_name == runs[0].recipe_name]
    variant = [f"{k}={v}" for k, v in runs[0].settings.items() if any(other.get(k) != v for other in others)]
    finished, unfinished = tuple(o for o in runs if o.metrics), tuple(o for o in runs if not o.metrics)
    return Experiment(runs[0].model, finished, unfinished, source, " ".join(variant))


def _order(model: str) -> tuple[int, int]:
    if model in MODEL_TITLES:
        return 0, list(MODEL_TITLES).index(model)
    return 1, int(model.removeprefix("resnet3d-"))


def _precedence(experiment: Experiment) -> tuple[int, ...]:
    """Finished, comparable and near the paper's recipe comes first. Accuracy has no say: that would flatter."""
    deviations = len(experiment.first.record["deviations"])
    return not experiment.finished, bool(experiment.not_comparable), deviations, -len(experiment.finished)


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _flatten(fields: dict[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    for name, value in fields.items():
        yield from _flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]


def _last(dotted: str) -> str:
    return dotted.rpartition(".")[2]


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))
