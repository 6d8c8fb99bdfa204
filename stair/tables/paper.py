"""The paper's Tables 2, 4, 5 and 6, with measured values beside the published ones."""

from collections.abc import Iterator, Sequence

from stair.results.published import DATASETS
from stair.results.reading import DatasetResults, Experiment, model_title
from stair.tables.table import Cell, Column, Row, Table

NOT_RUN, NOT_COMPARABLE = "not run", "not comparable"
ACCURACY_COLUMNS = [
    *(Column("Data"), Column("Model"), Column("Published", ".1f"), Column("Source")),
    *(Column("Measured", ".1f"), Column("SD over seeds", ".1f"), Column("95% interval", ".1f", interval=True)),
    Column("Difference", "+z.1f"),
]
CLIP_COLUMNS = [Column("Per clip", ".1f"), Column("Difference per clip", "+z.1f")]
RUNS_COLUMN = Column("Runs")


def table2(results: Sequence[DatasetResults]) -> Table:
    counts = [Column(name, ",d") for name in ("Classes", "Training", "Validation", "Total")]
    rows = [row for data in _with_unrun(results) for row in _size_rows(data)]
    return Table("table2", "Table 2. Videos in each split", [Column("Data"), Column("Count"), *counts], rows)


def table4(results: Sequence[DatasetResults]) -> Table:
    models = {model: model_title(model) for model in ("spatial", "temporal", "average", "svm")}
    return _accuracy_table("table4", "Table 4. Two-stream CNN", results, models)


def table5(results: Sequence[DatasetResults]) -> Table:
    lengths = ["resnet3d-16", "resnet3d-30", "resnet3d-60"]
    lengths += [e.model for data in results for e in data.experiments if e.model.startswith("resnet3d-")]
    # The paper has this table for its own dataset only.
    datasets = [data for data in _with_unrun(results) if data.experiments or data.source is DATASETS["stair"]]
    rows = [
        Row([*cells, *_clip_cells(experiment), _runs(experiment)], notes)
        for data in datasets
        for model in dict.fromkeys(lengths)
        if model in lengths[:3] or data.of(model)
        for experiment, cells, notes in _accuracies(data, model, model_title(model))
    ]
    title = "Table 5. 3D ResNet by clip length: top-1 accuracy per video, and per clip (%)"
    return Table("table5", title, [*ACCURACY_COLUMNS, *CLIP_COLUMNS, RUNS_COLUMN], rows)


def table6(results: Sequence[DatasetResults]) -> Table:
    models = {"lrcn": "LRCN", "svm": "Two-stream (SVM fusion)", "resnet3d-30": model_title("resnet3d-30")}
    return _accuracy_table("table6", "Table 6. The three models", results, models)


TABLES = {table.__name__: table for table in (table2, table4, table5, table6)}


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
        records = [outcome.record["dataset"] for outcome in data.outcomes if outcome.split == split]
        for count in ("listed", "present"):
            size = {part: min(record[part][count] for record in records) for part in ("train", "val")}
            size["classes"] = len(records[0]["classes"])
            yield row(count if splits == [1] else f"{count}, split {split}", **size)
        if published:
            yield row("present minus published", **{part: size[part] - published[part] for part in published})


def _accuracy_table(name: str, title: str, results: Sequence[DatasetResults], models: dict[str, str]) -> Table:
    rows = [
        Row([*cells, _runs(experiment)], notes)
        for data in _with_unrun(results)
        for model, model_name in models.items()
        for experiment, cells, notes in _accuracies(data, model, model_name)
    ]
    return Table(name, f"{title}: top-1 accuracy per video (%)", [*ACCURACY_COLUMNS, RUNS_COLUMN], rows)


def _accuracies(
    data: DatasetResults, model: str, model_name: str
) -> Iterator[tuple[Experiment | None, list[Cell], list[str]]]:
    """For each of the model's experiments, or once if it has none: the ACCURACY_COLUMNS, and their notes."""
    published = data.source.accuracy.get(model) if data.source else None
    gap = data.source.gaps.get(model) if data.source else None
    left: list[Cell] = [data.title, model_name, *((published.value, published.origin) if published else (gap, None))]
    notes = [published.note] if published and published.note else []
    if not data.of(model):
        yield None, [*left, NOT_RUN, None, None, None], notes
    for experiment in data.of(model):
        if experiment.finished:
            measured = [experiment.percent(), experiment.spread, tuple(experiment.percent("interval"))]
            reasons = [" ".join(experiment.not_comparable)] if experiment.not_comparable else []
            yield experiment, [*left, *measured, _difference(experiment)], notes + reasons
        else:
            yield experiment, [*left, "unfinished", None, None, None], notes


def _difference(experiment: Experiment, key: str = "video_top1") -> Cell:
    if experiment.target is None:
        return NOT_COMPARABLE if experiment.not_comparable else None
    return experiment.percent(key) - experiment.target


def _clip_cells(experiment: Experiment | None) -> list[Cell]:
    if experiment is None or not experiment.finished:
        return [None, None]
    return [
        experiment.percent("clip_top1"),
        None if experiment.target is None else _difference(experiment, "clip_top1"),
    ]


def _runs(experiment: Experiment | None) -> Cell:
    """Such as "temporal, 3 splits, 2 seeds"."""
    if experiment is None:
        return None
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
    return ", ".join(parts)
