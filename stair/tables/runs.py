"""The table of `stair list`."""

from collections.abc import Sequence

from stair.results.listing import Status
from stair.results.reading import dataset_title
from stair.results.recipes import settings_text
from stair.tables.table import Column, Row, Table

COLUMNS = [
    *map(Column, ("Run", "State", "Epochs", "Recipe", "Data", "Changed settings")),
    *(Column(name, ".1f") for name in ("Top-1", "Latest per clip", "Chance", "Commonest class")),
]


def run_table(statuses: Sequence[Status]) -> Table:
    return Table("runs", "Runs", COLUMNS, [_row(status) for status in statuses])


def _row(status: Status) -> Row:
    record, metrics, path = status.record, status.metrics, str(status.run.folder)
    if record is None:
        return Row([path, status.state, *[None] * (len(COLUMNS) - 2)], [status.error])
    data = dataset_title(record.dataset) + f", split {record.dataset.split}" * (record.dataset.split > 1)
    epochs = "{} of {}".format(*status.epochs) if status.epochs else None
    top1, chance, commonest = (metrics.video_top1, metrics.chance, metrics.commonest) if metrics else (None,) * 3
    percents = (None if share is None else 100 * share for share in (top1, status.latest, chance, commonest))
    return Row([path, status.state, epochs, record.name, data, settings_text(status.changes), *percents])
