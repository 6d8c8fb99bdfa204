"""The paper's Tables 2, 4, 5 and 6, with measured values beside the published ones; and a table of the rest."""

import fnmatch
from collections.abc import Iterator, Sequence

from stair.results.comparability import cautions
from stair.results.experiments import Experiment
from stair.results.published import DATASETS, MODELS, TABLE_MODELS
from stair.results.reading import DatasetResults
from stair.results.summary import norm_views_text
from stair.tables.table import Cell, Column, Row, Table
from stair.tables.vocabulary import table3

NOT_RUN, NOT_COMPARABLE = "not run", "not comparable"
MEASURED_COLUMNS = [
    *(Column("Measured", ".1f"), Column("SD over seeds", ".1f"), Column("95% interval", ".1f", interval=True)),
    *(Column("Chance", ".1f"), Column("Commonest class", ".1f")),
]
ACCURACY_COLUMNS = [
    *(Column("Data"), Column("Model"), Column("Published", ".1f"), Column("Source"), *MEASURED_COLUMNS),
    *(Column("Difference", "+z.1f"), Column("Per clip", ".1f"), Column("Difference per clip", "+z.1f")),
]
RUNS_COLUMN = Column("Runs")


def table2(results: Sequence[DatasetResults]) -> Table:
    counts = [Column(name, ",d") for name in ("Classes", "Training", "Validation", "Total")]
    rows = [row for data in _with_unrun(results) for row in _size_rows(data)]
    return Table("table2", "Table 2. Videos in each split", [Column("Data"), Column("Count"), *counts], rows)


def table4(results: Sequence[DatasetResults]) -> Table:
    return _accuracy_table("table4", "Table 4. Two-stream CNN", _with_unrun(results))


def table5(results: Sequence[DatasetResults]) -> Table:
    # The paper has this table for its own dataset only.
    datasets = [data for data in _with_unrun(results) if data.experiments or data.source is DATASETS["stair"]]
    return _accuracy_table("table5", "Table 5. 3D ResNet by clip length", datasets, per_clip=True)


def table6(results: Sequence[DatasetResults]) -> Table:
    return _accuracy_table("table6", "Table 6. The three models", _with_unrun(results))


def other_models(results: Sequence[DatasetResults]) -> Table:
    """Those that have no row in the paper's tables."""
    rows = [
        Row([data.title, experiment.title, *_measured(experiment), _runs(experiment)], _cautions(experiment))
        for data in results
        for experiment in data.experiments
        if experiment.model not in paper_models(data)
    ]
    columns = [Column("Data"), Column("Model"), *MEASURED_COLUMNS, RUNS_COLUMN]
    return Table("other_models", "Other models: top-1 accuracy per video (%)", columns, rows)


TABLES = {table.__name__: table for table in (table2, table3, table4, table5, table6, other_models)}


def tables_for(results: Sequence[DatasetResults]) -> list[Table]:
    """The tables that have something to say. The paper's are left out if none of its models was run."""
    tables = TABLES.values() if any(map(paper_models, results)) else [other_models]
    return [table for make in tables if (table := make(results)).rows]


def _with_unrun(results: Sequence[DatasetResults]) -> list[DatasetResults]:
    run = [data.source for data in results]
    return [*results, *(DatasetResults(source.title, source) for source in DATASETS.values() if source not in run)]


def _size_rows(data: DatasetResults) -> Iterator[Row]:
    def row(count: str, classes: int, train: int, val: int) -> Row:
        return Row([data.title, count, classes, train, val, train + val])

    published = data.source.size if data.source else {}
    if published:
        yield row("published", **published)
    if published and not data.experiments:
        yield Row([data.title, "listed", *[NOT_RUN] * 4])
    splits = sorted({outcome.split for outcome in data.outcomes})
    for split in splits:
        records = [outcome.record.dataset for outcome in data.outcomes if outcome.split == split]
        for count in ("listed", "present"):
            size = {part: min(getattr(getattr(record, part), count) for record in records) for part in ("train", "val")}
            size["classes"] = len(records[0].classes)
            yield row(count if splits == [1] else f"{count}, split {split}", **size)
        if published:
            yield row("present minus published", **{part: size[part] - published[part] for part in published})


def _accuracy_table(name: str, title: str, datasets: Sequence[DatasetResults], per_clip: bool = False) -> Table:
    rows = [row for data in datasets for model in _models(name, data) for row in _accuracy_rows(data, model, per_clip)]
    return Table(name, f"{title}: top-1 accuracy per video (%)", [*ACCURACY_COLUMNS, RUNS_COLUMN], rows)


def paper_models(data: DatasetResults) -> set[str]:
    """The models that were run on it and have a row in the paper's tables."""
    return {model for table in TABLE_MODELS for model in _models(table, data) if data.of(model)}


def _models(table: str, data: DatasetResults) -> list[str]:
    known = dict.fromkeys([*MODELS, *(experiment.model for experiment in data.experiments)])
    return list(dict.fromkeys(model for pattern in TABLE_MODELS[table] for model in fnmatch.filter(known, pattern)))


def _accuracy_rows(data: DatasetResults, model: str, per_clip: bool) -> Iterator[Row]:
    """One for each of the model's experiments, or one that says that it has none."""
    published = data.source.accuracy.get(model) if data.source else None
    gap = data.source.gaps.get(model) if data.source else None
    title = MODELS.get(model) or data.of(model)[0].title
    left: list[Cell] = [data.title, title, *((published.value, published.origin) if published else (gap, None))]
    notes = [published.note] if published and published.note else []
    if not data.of(model):
        yield Row([*left, NOT_RUN, *[None] * 8], notes)
    for experiment in data.of(model):
        cells = [*left, *_measured(experiment), *_differences(experiment, per_clip), _runs(experiment)]
        reasons = experiment.not_comparable if experiment.finished else []
        yield Row(cells, [*notes, " ".join(reasons)] if reasons else notes)


def _measured(experiment: Experiment) -> list[Cell]:
    if not experiment.finished:
        return ["unfinished", *[None] * 4]
    percent = experiment.percent
    return [percent(), experiment.spread, tuple(percent("interval")), percent("chance"), percent("commonest")]


def _differences(experiment: Experiment, per_clip: bool) -> list[Cell]:
    """The difference per video, the accuracy per clip, and the difference in that. Only like is taken from like."""
    if not experiment.finished:
        return [None] * 3
    level = experiment.published.level if experiment.published else "video_top1"
    clip = experiment.percent("clip_top1") if per_clip or level == "clip_top1" else None
    if experiment.target is None:
        return [NOT_COMPARABLE if experiment.not_comparable else None, clip, None]
    difference = experiment.percent(level) - experiment.target
    return [None, clip, difference] if level == "clip_top1" else [difference, clip, None]


def _cautions(experiment: Experiment) -> list[str]:
    return list(dict.fromkeys(text for o in experiment.finished for text in cautions(o.record, o.run.metrics())))


def _runs(experiment: Experiment) -> str:
    """Such as "temporal, 3 splits, 2 seeds"."""
    splits, seeds = experiment.splits, {outcome.seeds for outcome in experiment.finished}
    parts = [experiment.recipe]
    if splits not in ((), (1,)):
        parts.append(f"{len(splits)} splits" if len(splits) > 1 else f"split {splits[0]}")
    if len(seeds) > 1:
        parts.append(f"{len(seeds)} seeds")
    if len(experiment.finished) < len(seeds) * len(splits):
        parts.append(f"{len(experiment.finished)} runs")
    if experiment.finished and experiment.unfinished:
        parts.append(f"{len(experiment.unfinished)} more unfinished")
    parts.append(norm_views_text(*(views for outcome in experiment.finished for views in outcome.norm_views)))
    return ", ".join(filter(None, parts))
