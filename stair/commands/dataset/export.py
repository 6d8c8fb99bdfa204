"""`stair dataset export`."""

from pathlib import Path

import click

from stair.commands.options import FOLDER, OUT_FOLDER
from stair_core.console import say
from stair_core.text import printable

NAMES_SHOWN = 10


@click.command()
@click.argument("project", type=FOLDER)
@click.option("--out", type=OUT_FOLDER, required=True, metavar="DATA", help="A new folder, or an earlier export.")
@click.option(
    "--val-share", type=click.FloatRange(0.01, 0.5), default=0.2, show_default=True, help="Share to validate on."
)
@click.option("--mix-recordings", is_flag=True, help="Split clip by clip. The validation accuracy will be too high.")
def export(project: Path, out: Path, val_share: float, mix_recordings: bool) -> None:
    """Write the accepted clips as a dataset that `stair train` and `stair finetune` read.

    A recording's clips stay on one side of the split, as do those that one person filmed.
    Run it again as labels come in.
    """
    from stair.building.exporting.export import export as write_dataset
    from stair.building.project import Project

    with Project(project) as opened:
        done = write_dataset(opened, out, val_share, mix_recordings)
    click.echo(printable(f"{out}: {done.train:,} training and {done.val:,} validation clips of {done.classes} classes"))
    notes = {
        "Left out, with no accepted clip": done.empty,
        "Too few to validate": done.unvalidated,
        "Renamed to fit a folder, and so in models too": done.renamed,
    }
    for note, names in notes.items():
        if names:
            more = f" and {len(names) - NAMES_SHOWN} more" if names[NAMES_SHOWN:] else ""
            say(printable(f"{note}: {', '.join(names[:NAMES_SHOWN])}{more}."))
