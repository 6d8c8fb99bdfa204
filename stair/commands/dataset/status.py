"""`stair dataset status`."""

import csv
import sys
from pathlib import Path

import click

from stair.commands.options import FOLDER
from stair_core.text import csv_text, printable


@click.command()
@click.argument("project", type=FOLDER)
@click.option("--csv", "as_csv", is_flag=True, help="Print a row for each clip and each dropped stretch.")
def status(project: Path, as_csv: bool) -> None:
    """Show how far cutting, labelling and checking are."""
    from stair.building.progress import PIECE_COLUMNS, describe, pieces, progress
    from stair.building.project import Project

    with Project(project) as opened, opened.snapshot() as db:
        if as_csv:
            writer = csv.writer(sys.stdout, lineterminator="\n")
            writer.writerow(PIECE_COLUMNS)
            writer.writerows(map(csv_text, row) for row in pieces(db))
        else:
            click.echo("\n".join(map(printable, describe(progress(db)))))
