"""Tables with a row for each experiment: the ablation, the details behind the paper's tables, and other models."""

from collections.abc import Iterator, Sequence
from typing import Any

from stair.results.experiments import Experiment, grouped
from stair.results.reading import DatasetResults
from stair.results.recipes import setting_text, varying
from stair.tables.table import INTERVAL, MEAN_AND_SD, Cell, Column, Noted, Row, Table, Value

UNFINISHED = "unfinished"
SCORE_COLUMNS = [Column("Top-1", ".1f", MEAN_AND_SD), Column("95% interval", ".1f", INTERVAL)]
RUN_COLUMNS = [Column("Runs"), Column("Batch norm views", "d")]
CAPTION = "Top-1 is the mean \N{PLUS-MINUS SIGN} SD over seeds. The interval covers the choice of validation videos."


def ablation(results: Sequence[DatasetResults]) -> Table:
    """The recipes that were run with several settings, with a column for each setting that varies."""
    sweeps = [(data, sweep) for data in results for sweep in _sweeps(data)]
    names = list(dict.fromkeys(name for _, sweep in sweeps for name in varying([e.first.settings for e in sweep])))
    rows = [
        Row([data.title, e.recipe_and_rule, *_settings(e, names), *_scores(e, e.cautions), *_runs(e)])
        for data, sweep in sweeps
        for e in sorted(sweep, key=lambda e: [*(_order(e.first.settings.get(name)) for name in names), e.norm_views])
    ]
    columns = [Column("Data"), Column("Recipe"), *map(Column, names), *SCORE_COLUMNS, *RUN_COLUMNS]
    caption = f"{CAPTION} {guessing([data for data in results if _sweeps(data)])}".rstrip()
    return Table("ablation", "Ablation: accuracy per video (%)", columns, rows, caption, grouped=True)


def has_ablation(results: Sequence[DatasetResults]) -> bool:
    """Whether it shows more than the paper's tables, where Table 5 is one already."""
    return any(not _in_papers_tables(e, data) for data in results for sweep in _sweeps(data) for e in sweep)


def details(results: Sequence[DatasetResults]) -> Table:
    """The paper's models, less the variants that only the ablation shows."""
    rows = []
    for data in results:
        swept = {experiment for sweep in _sweeps(data) for experiment in sweep}
        for e in data.experiments:
            if e.model in data.paper_models and (_in_papers_tables(e, data) or e not in swept):
                reasons = e.reasons_in_brief + ([e.published.unlike] if e.published and e.published.unlike else [])
                verdict = Noted("no" if reasons else "yes", reasons) if e.finished else None
                rows.append(Row([*_row(data, e, ()), verdict]))
    columns = [*_COLUMNS, Column("Comparable")]
    return Table("details", "The paper's models in detail: accuracy (%)", columns, rows, CAPTION, grouped=True)


def other_models(results: Sequence[DatasetResults]) -> Table:
    """Those that have no place in the paper's tables."""
    others = [(data, e) for data in results for e in data.experiments if e.model not in data.paper_models]
    rows = [Row(_row(data, experiment, experiment.cautions)) for data, experiment in others]
    return Table("other_models", "Other models: accuracy (%)", _COLUMNS, rows, CAPTION, grouped=True)


def top1(experiment: Experiment, level: str = "video_top1") -> Value:
    """For a column of MEAN_AND_SD."""
    return (experiment.percent(level), experiment.spread(level)) if experiment.finished else UNFINISHED


def guessing(datasets: Sequence[DatasetResults]) -> str:
    """What a score is to be held against, for a caption."""
    scored = [(data.title, data.scored[0].percent) for data in datasets if data.scored]
    return " ".join(
        f"On {title}, chance is {percent('chance'):.1f} and the commonest class {percent('commonest'):.1f}."
        for title, percent in scored
    )


_COLUMNS = [
    *(Column("Data"), Column("Model"), Column("Recipe"), *SCORE_COLUMNS, Column("Per clip", ".1f", MEAN_AND_SD)),
    *(Column("Chance", ".1f"), Column("Commonest class", ".1f"), *RUN_COLUMNS),
]


def _row(data: DatasetResults, experiment: Experiment, notes: Sequence[str]) -> list[Cell]:
    per_clip = top1(experiment, "clip_top1") if experiment.scored_per_clip else None
    guesses = [experiment.percent(key) if experiment.finished else None for key in ("chance", "commonest")]
    names = data.title, experiment.title, experiment.recipe
    return [*names, *_scores(experiment, notes), per_clip, *guesses, *_runs(experiment)]


def _scores(experiment: Experiment, notes: Sequence[str]) -> list[Cell]:
    return [Noted(top1(experiment), notes), tuple(experiment.percent("interval")) if experiment.finished else None]


def _runs(experiment: Experiment) -> list[Cell]:
    return [experiment.repeats, " and ".join(map(str, experiment.norm_views))]


def _sweeps(data: DatasetResults) -> list[list[Experiment]]:
    """The experiments of each recipe that has several."""
    return [sweep for sweep in grouped(data.experiments, lambda e: e.recipe_and_rule) if len(sweep) > 1]


def _in_papers_tables(experiment: Experiment, data: DatasetResults) -> bool:
    return experiment.model in data.paper_models and experiment is data.of(experiment.model)[0]


def _settings(experiment: Experiment, names: Sequence[str]) -> Iterator[Cell]:
    settings = experiment.first.settings
    return (setting_text(settings[name]) if name in settings else None for name in names)


def _order(setting: Any) -> tuple[int, Any]:
    """Numbers and lists of numbers by their values, then anything else as text."""
    numbers = list(setting) if isinstance(setting, list | tuple) else [] if setting is None else [setting]
    return (0, numbers) if all(isinstance(number, int | float) for number in numbers) else (1, str(setting))
