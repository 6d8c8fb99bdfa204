from pathlib import Path

import click

from stair.commands.options import FOLDER


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=FOLDER)
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="A .png, .pdf or .svg.")
def plot(runs: tuple[Path, ...], out: Path) -> None:
    """Draw learning curves, also of runs in progress.

    A RUN may also be a folder that holds runs.
    """
    from stair.figures.curves import overlay
    from stair.figures.style import save_figure

    save_figure(overlay(runs), out)
    click.echo(f"Wrote {out}", err=True)
