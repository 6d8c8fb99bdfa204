"""Runs, sorted by what their recipe.json says: into datasets, and within those into experiments."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from stair.results.comparability import deviations
from stair.results.experiments import Experiment, Outcome, grouped
from stair.results.published import DATASETS, HEADINGS, MODELS, PublishedAccuracy, PublishedDataset, fusion_model
from stair.results.recipes import recipes_of, settings_text, varying
from stair_core.errors import StairError
from stair_core.runs.data_record import DatasetRecord
from stair_core.runs.folder import ReadOnce, Run, find_runs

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
        return [outcome for e in self.experiments for outcome in e.outcomes]

    def published(self, model: str) -> PublishedAccuracy | None:
        return self.source.accuracy.get(model) if self.source else None

    def gap(self, model: str) -> str | None:
        """Why a model of the paper has no published accuracy."""
        return self.source.gaps.get(model) if self.source else None

    def headings(self, part: str) -> dict[str, str]:
        """The models in one of the paper's tables or figures, with those that its pattern finds among the runs."""
        headings: dict[str, str] = {}
        for key, heading in HEADINGS[part].items():
            if key.endswith("*"):
                models = (e.model for e in self.experiments if e.model.startswith(key[:-1]))
                headings |= {model: heading.replace("*", model.removeprefix(key[:-1])) for model in models}
            else:
                headings[key] = heading
        return headings

    @cached_property
    def paper_models(self) -> set[str]:
        """The models that were run on it and have a place in the paper's tables."""
        return {model for part in HEADINGS for model in self.headings(part) if self.of(model)}


def read_results(folder: Path | str) -> list[DatasetResults]:
    """The datasets with runs under `folder`: those with results first, then the paper's, then by number of runs."""
    outcomes = [outcome for run in find_runs(Path(folder), ReadOnce) for outcome in _outcomes(run)]
    if not outcomes:
        raise no_runs(folder)
    datasets = [_dataset(group) for group in _by_dataset(outcomes)]
    paper_first = [*DATASETS.values(), None]
    datasets.sort(key=lambda data: (not data.scored, paper_first.index(data.source), -len(data.outcomes)))
    numbered = []
    for position, data in enumerate(datasets):
        namesakes = sum(other.title == data.title for other in datasets[:position])
        numbered.append(replace(data, title=f"{data.title} ({namesakes + 1})") if namesakes else data)
    return numbered


def no_runs(folder: Path | str) -> StairError:
    return StairError(f"{folder} holds no runs. Give a folder that `stair train` or `stair finetune` wrote into.")


def dataset_title(data: DatasetRecord) -> str:
    if source := _source(data):
        return source.title
    if data.version != "custom":
        return f"{LAYOUT_TITLES.get(data.name, data.name)} {data.version}"
    return "Generated demo videos" if data.generated else f"{Path(data.root).name} (custom)"


def by_seed(runs: Iterable[Run]) -> list[list[Run]]:
    """The runs, in groups that differ only in seed. A second run of one seed is not another seed, and stays apart."""
    outcomes = [Outcome(run, run.record(), "", "", None) for run in runs]
    groups = []
    for data in _by_dataset(outcomes):
        for split in grouped(data, lambda outcome: outcome.split):
            for alike in _by_recipe(split):
                seeds = grouped(alike, lambda outcome: outcome.seeds)
                groups += [[own[n].run for own in seeds if n < len(own)] for n in range(max(map(len, seeds)))]
    places = {outcome.run: place for place, outcome in enumerate(outcomes)}
    return sorted(groups, key=lambda group: places[group[0]])


def _source(data: DatasetRecord) -> PublishedDataset | None:
    source = DATASETS.get(data.name)
    return source if source and source.version == data.version else None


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
        # To compare records whose content differs takes a pass over their videos, so each kind is compared once.
        lists: list[list[list[Outcome]]] = []
        for equal in grouped(alike, lambda outcome: outcome.record.dataset.id):
            data = equal[0].record.dataset
            same = (own for own in lists if all(data.same_videos(other[0].record.dataset) for other in own))
            if own := next(same, None):
                own.append(equal)
            else:
                lists.append([equal])
        # Two lists for one split number are two datasets, and nothing says which other splits go with either.
        several = len(lists) > len({outcome.split for outcome in alike})
        yield from ([outcome for equal in own for outcome in equal] for own in lists) if several else [alike]


def _dataset(outcomes: list[Outcome]) -> DatasetResults:
    data = outcomes[0].record.dataset
    source = _source(data)
    experiments = []
    for model in dict.fromkeys([*MODELS, *sorted(outcome.model for outcome in outcomes)]):
        rivals = [outcome for outcome in outcomes if outcome.model == model]
        namesakes = grouped(rivals, lambda outcome: outcome.recipe_name)
        varied = {own[0].recipe_name: varying([outcome.settings for outcome in own]) for own in namesakes}
        found = (_experiment(runs, varied[runs[0].recipe_name], source) for runs in _by_recipe(rivals))
        experiments += sorted(found, key=_precedence)
    return DatasetResults(dataset_title(data), source, tuple(experiments))


def _by_recipe(outcomes: list[Outcome]) -> Iterator[list[Outcome]]:
    for alike in grouped(outcomes, lambda outcome: json.dumps(outcome.settings, sort_keys=True)):
        # Runs of format 1 did not record their batch norm's views, so they are set apart only if others differ.
        known = {outcome.norm_views for outcome in alike} - {()}
        yield from grouped(alike, lambda outcome: outcome.norm_views) if len(known) > 1 else [alike]


def _experiment(runs: list[Outcome], varied: list[str], source: PublishedDataset | None) -> Experiment:
    # A copy of a run is not another seed.
    runs = [max(same, key=lambda o: bool(o.accuracy)) for same in grouped(runs, lambda o: (o.split, o.seeds))]
    variant = settings_text({name: value for name, value in runs[0].settings.items() if name in varied})
    finished, unfinished = tuple(o for o in runs if o.accuracy), tuple(o for o in runs if not o.accuracy)
    return Experiment(runs[0].model, finished, unfinished, source, variant)


def _precedence(experiment: Experiment) -> tuple[int, ...]:
    """Finished, comparable and near the paper's recipe comes first. Accuracy has no say: that would flatter."""
    changes = len(deviations(experiment.first.run))
    return not experiment.finished, bool(experiment.not_comparable), changes, -len(experiment.finished)
