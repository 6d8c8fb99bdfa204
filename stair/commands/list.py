from pathlib import Path

import click

from stair.commands.options import FOLDER
from stair_core.console import say
from stair_core.text import printable


@click.command()
@click.argument("folders", metavar="[RUNS]...", nargs=-1, default=["runs"], type=FOLDER)
@click.option("--csv", is_flag=True, help="Print CSV.")
def list(folders: tuple[Path, ...], csv: bool) -> None:
    """List runs with their state, changed settings and accuracy.

    RUNS is a run, or a folder that holds runs at any depth; by default, the folder `runs`. Accuracies are in percent.
    """
    from stair.results.listing import statuses
    from stair.tables.runs import run_table

    found = statuses(folders)
    table = run_table(found)
    click.echo(table.csv() if csv else table.text(), nl=not csv)
    for status in found:
        if status.error:
            say(f"warning: {printable(status.error)}")
