"""Runs, sorted by what their recipe.json says: into datasets, and within those into experiments."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from stair.results.comparability import deviations
from stair.results.experiments import Experiment, Outcome, grouped
from stair.results.published import DATASETS, MODELS, PublishedDataset, fusion_model
from stair.results.recipes import recipes_of
from stair_core.errors import StairError
from stair_core.runs.folder import Run, find_runs

LAYOUT_TITLES = {"stair": "STAIR Actions", "ucf101": "UCF101", "hmdb51": "HMDB51"}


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


def read_results(folder: Path | str) -> list[DatasetResults]:
    """The datasets with runs under `folder`: those with results first, then the paper's, then by number of runs."""
    outcomes = [outcome for run in find_runs(Path(folder)) for outcome in _outcomes(run)]
    if not outcomes:
        raise StairError(f"{folder} holds no runs. Give a folder that `stair train` or `stair finetune` wrote into.")
    datasets = [_dataset(group) for group in _by_dataset(outcomes)]
    paper_first = [*DATASETS.values(), None]
    datasets.sort(key=lambda data: (not data.scored, paper_first.index(data.source), -len(data.outcomes)))
    numbered = []
    for position, data in enumerate(datasets):
        namesakes = sum(other.title == data.title for other in datasets[:position])
        numbered.append(replace(data, title=f"{data.title} ({namesakes + 1})") if namesakes else data)
    return numbered


def _outcomes(run: Run) -> Iterator[Outcome]:
    record, metrics = run.record(), run.metrics() if run.finished else None
    recipe = None if record.parts else recipes_of(run)[0][1]
    model, title = (recipe.model, recipe.title) if recipe else (fusion_model(record.kind), record.name)
    yield Outcome(run, record, model, MODELS.get(model, title), metrics)
    for name, accuracy in metrics.alternatives.items() if metrics else ():
        if name in MODELS:
            yield Outcome(run, record, name, MODELS[name], accuracy, f"validation-{name}")


def _by_dataset(outcomes: list[Outcome]) -> Iterator[list[Outcome]]:
    """Splits of one dataset stay together, though each has other videos on each side."""

    def description(outcome: Outcome) -> tuple[object, ...]:
        data = outcome.record.dataset
        return data.name, data.version, data.generated, data.classes

    for alike in grouped(outcomes, description):
        lists: list[list[Outcome]] = []
        for outcome in alike:
            data = outcome.record.dataset
            same = (own for own in lists if all(data.same_videos(other.record.dataset) for other in own))
            if own := next(same, None):
                own.append(outcome)
            else:
                lists.append([outcome])
        # Two lists for one split number are two datasets, and nothing says which other splits go with either.
        yield from lists if len(lists) > len({outcome.split for outcome in alike}) else [alike]


def _dataset(outcomes: list[Outcome]) -> DatasetResults:
    data = outcomes[0].record.dataset
    source = DATASETS.get(data.name)
    if source and source.version == data.version:
        title = source.title
    elif data.version != "custom":
        source, title = None, f"{LAYOUT_TITLES[data.name]} {data.version}"
    else:
        source, title = None, "Generated demo videos" if data.generated else f"{Path(data.root).name} (custom)"
    experiments = []
    for model in dict.fromkeys([*MODELS, *sorted(outcome.model for outcome in outcomes)]):
        rivals = [outcome for outcome in outcomes if outcome.model == model]
        experiments += sorted((_experiment(runs, rivals, source) for runs in _by_recipe(rivals)), key=_precedence)
    return DatasetResults(title, source, tuple(experiments))


def _by_recipe(outcomes: list[Outcome]) -> Iterator[list[Outcome]]:
    for alike in grouped(outcomes, lambda outcome: json.dumps(outcome.settings, sort_keys=True)):
        # Runs of format 1 did not record their batch norm's views, so they are set apart only if others differ.
        known = {outcome.norm_views for outcome in alike} - {()}
        yield from grouped(alike, lambda outcome: outcome.norm_views) if len(known) > 1 else [alike]


def _experiment(runs: list[Outcome], rivals: list[Outcome], source: PublishedDataset | None) -> Experiment:
    # A copy of a run is not another seed.
    runs = [max(same, key=lambda o: bool(o.accuracy)) for same in grouped(runs, lambda o: (o.split, o.seeds))]
    others = [rival.settings for rival in rivals if rival.recipe_name == runs[0].recipe_name]
    variant = [f"{k}={v}" for k, v in runs[0].settings.items() if any(other.get(k) != v for other in others)]
    finished, unfinished = tuple(o for o in runs if o.accuracy), tuple(o for o in runs if not o.accuracy)
    return Experiment(runs[0].model, finished, unfinished, source, " ".join(variant))


def _precedence(experiment: Experiment) -> tuple[int, ...]:
    """Finished, comparable and near the paper's recipe comes first. Accuracy has no say: that would flatter."""
    changes = len(deviations(experiment.first.run))
    return not experiment.finished, bool(experiment.not_comparable), changes, -len(experiment.finished)
