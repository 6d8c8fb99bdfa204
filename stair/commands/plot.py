from pathlib import Path

import click

from stair.commands.options import FOLDER


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=FOLDER)
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="A .png, .pdf or .svg.")
@click.option(
    "--smooth", default=0.0, metavar="WEIGHT", help="Smooth the curves as TensorBoard's slider does; try 0.6."
)
@click.option("--each", is_flag=True, help="Give every run its own curve.")
def plot(runs: tuple[Path, ...], out: Path, smooth: float, each: bool) -> None:
    """Draw learning curves, also of runs in progress.

    A RUN may also be a folder that holds runs. Runs that differ only in seed are drawn as their mean and range.
    """
    from stair.figures.curves import overlay
    from stair.figures.style import save_figure

    save_figure(overlay(runs, smooth, each), out)
    click.echo(f"Wrote {out}", err=True)
