"""The paper's Tables 2, 4, 5 and 6 in its own shape, with measured values under the published ones."""

from collections.abc import Iterator, Sequence

from stair.results.experiments import Experiment
from stair.results.published import MODELS, OWN_DATASET
from stair.results.reading import DatasetResults
from stair.results.summary import norm_views_text
from stair.tables.measured import UNFINISHED, ablation, details, guessing, has_ablation, other_models, top1
from stair.tables.table import INTERVAL, MEAN_AND_SD, Cell, Column, Noted, Row, Table
from stair.tables.vocabulary import table3

NOT_RUN, NOT_COMPARABLE = "not run", "not comparable"
LONG_COLUMNS = [
    *map(Column, ("Data", "Model", "Published", "Source", "Measured", "SD over seeds")),
    Column("95% interval", pair=INTERVAL),
    *map(Column, ("Chance", "Commonest class", "Difference", "Per clip", "Difference per clip", "Runs")),
]


def table2(results: Sequence[DatasetResults]) -> Table:
    counts = [Column(name, ",d") for name in ("Classes", "Training", "Validation", "Total")]
    title, columns = "Table 2. Videos in each split", [Column("Data"), Column("Count"), *counts]
    shown, every = ([row for data in _with_own(results) for row in _size_rows(data, full)] for full in (False, True))
    return Table("table2", title, columns, shown, grouped=True, long_form=Table("table2", title, columns, every))


def table4(results: Sequence[DatasetResults]) -> Table:
    return _accuracy_table("table4", "Table 4. Two-stream CNN", results)


def table5(results: Sequence[DatasetResults]) -> Table:
    return _accuracy_table("table5", "Table 5. 3D ResNet by clip length", results, per_clip=True)


def table6(results: Sequence[DatasetResults]) -> Table:
    return _accuracy_table("table6", "Table 6. The three models", results)


TABLES = {table.__name__: table for table in (table2, table3, table4, table5, table6, details, other_models, ablation)}


def tables_for(results: Sequence[DatasetResults]) -> list[Table]:
    """The tables that have something to say. The paper's are left out if none of its models was run."""
    tables = TABLES.values() if any(data.paper_models for data in results) else (other_models, ablation)
    made = (make(results) for make in tables if make is not ablation or has_ablation(results))
    return [table for table in made if table.rows]


def _with_own(datasets: Sequence[DatasetResults]) -> list[DatasetResults]:
    """These, and the paper's own dataset even if it was not run."""
    own = OWN_DATASET
    return [*datasets, *([] if any(data.source is own for data in datasets) else [DatasetResults(own.title, own)])]


def _size_rows(data: DatasetResults, full: bool) -> Iterator[Row]:
    """Unless `full`, only the rows that differ from those present."""

    def row(count: str, classes: int, train: int, val: int) -> Row:
        return Row([data.title, count, classes, train, val, train + val])

    published = data.source.size if data.source else {}
    if published:
        yield row("published", **published)
    splits = sorted({outcome.split for outcome in data.outcomes})
    for split in splits:
        records = [outcome.record.dataset for outcome in data.outcomes if outcome.split == split]
        listed, present = (
            {part: min(getattr(getattr(record, part), count) for record in records) for part in ("train", "val")}
            | {"classes": len(records[0].classes)}
            for count in ("listed", "present")
        )
        which = "" if splits == [1] else f", split {split}"
        if full or listed != present:
            yield row(f"listed{which}", **listed)
        yield row(f"present{which}", **present)
        if published and (full or present != published):
            yield row("present minus published", **{part: present[part] - published[part] for part in published})


def _accuracy_table(name: str, title: str, results: Sequence[DatasetResults], per_clip: bool = False) -> Table:
    run = [data for data in results if any(map(data.of, data.headings(name)))]
    datasets, title = _with_own(run), f"{title}: top-1 accuracy (%)"
    headings = {model: heading for data in datasets for model, heading in data.headings(name).items()}
    columns = [Column("Data"), Column("Result"), *(Column(text, ".1f", MEAN_AND_SD) for text in headings.values())]
    rows = [row for data in datasets for row in _rows(data, list(headings), per_clip)]
    long_rows = [row for data in datasets for model in data.headings(name) for row in _long_rows(data, model, per_clip)]
    caption = f"Measured values are per video unless stated, as mean \N{PLUS-MINUS SIGN} SD over seeds. {guessing(run)}"
    long_form = Table(name, title, LONG_COLUMNS, long_rows)
    return Table(name, title, columns, rows, caption.rstrip() if run else "", grouped=True, long_form=long_form)


def _rows(data: DatasetResults, models: list[str], per_clip: bool) -> Iterator[Row]:
    """Published, measured and their difference. Each model is shown by the experiment that stands for it."""

    def row(result: str, cells: list[Noted]) -> Row:
        """A note that holds for every number in the row is marked once, at its name."""
        notes = [cell.notes for cell in cells if isinstance(cell.value, float | tuple)]
        shared = [note for note in notes[0] if all(note in own for own in notes)] if len(notes) > 1 else []
        rest = (Noted(cell.value, [note for note in cell.notes if note not in shared]) for cell in cells)
        return Row([data.title, Noted(result, shared), *rest])

    published = [data.published(model) for model in models]
    if origins := {own.origin for own in published if own}:
        cells = [
            Noted(own.value, list(filter(None, (own.note, own.unlike)))) if own else Noted(data.gap(model), ())
            for model, own in zip(models, published, strict=True)
        ]
        yield row("quoted" if origins == {"quoted"} else "published", cells)
    experiments = [next(iter(data.of(model)), None) for model in models]
    if not any(experiments):
        return
    finished = [e for e in experiments if e and e.finished]
    comparable = not finished or not all(e.not_comparable for e in finished)
    measured = [Noted(top1(e), _notes(e)) if e else Noted(NOT_RUN, ()) for e in experiments]
    yield row("measured" if comparable else f"measured, {NOT_COMPARABLE}", measured)
    if any(e.scored_per_clip and (per_clip or e.level == "clip_top1") for e in finished):
        clips = (top1(e, "clip_top1") if e and e.scored_per_clip else None for e in experiments)
        yield Row([data.title, "measured per clip", *clips])
    differences = [e.difference if e and e.finished else None for e in experiments]
    if comparable and any(e.published or e.not_comparable for e in finished):
        texts = (
            f"{difference:+z.1f}" if difference is not None else NOT_COMPARABLE if e and e.not_comparable else None
            for e, difference in zip(experiments, differences, strict=True)
        )
        yield Row([data.title, "difference", *texts])


def _notes(experiment: Experiment) -> list[str]:
    if not experiment.finished:
        return []
    views = [f"Trained with {norm_views_text(*experiment.norm_views)}."] if experiment.norm_views else []
    return [f"From {experiment.repeats}.", *views, *experiment.reasons_in_brief]


def _long_rows(data: DatasetResults, model: str, per_clip: bool) -> Iterator[Row]:
    """One for each of the model's experiments, or one that says that it has none."""
    published, title = data.published(model), MODELS.get(model) or data.of(model)[0].title
    left: list[Cell] = [data.title, title, published.value if published else data.gap(model)]
    left.append(published.origin if published else None)
    notes = [published.note] if published and published.note else []
    if not data.of(model):
        yield Row([*left, NOT_RUN, *[None] * 8], notes)
    for e in data.of(model):
        runs = ", ".join(filter(None, (e.recipe, e.repeats * (len(e.outcomes) > 1 or e.first.split > 1))))
        if not e.finished:
            yield Row([*left, UNFINISHED, *[None] * 7, runs], notes)
            continue
        scores = e.percent(), e.spread(), tuple(e.percent("interval")), e.percent("chance"), e.percent("commonest")
        clips = e.level == "clip_top1"
        difference = NOT_COMPARABLE if e.not_comparable else None if clips else e.difference
        clip = e.percent("clip_top1") if e.scored_per_clip and (per_clip or clips) else None
        runs = ", ".join(filter(None, (runs, norm_views_text(*e.norm_views))))
        yield Row([*left, *scores, difference, clip, e.difference if clips else None, runs], notes + e.not_comparable)
