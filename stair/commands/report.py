from pathlib import Path

import click

from stair.commands.options import FOLDER, OUT_FOLDER
from stair_core.console import say
from stair_core.text import printable

PARTS = (
    "figure6",
    "figure7",
    "table2",
    "table3",
    "table4",
    "table5",
    "table6",
    "details",
    "other_models",
    "ablation",
    "page",
)


@click.command()
@click.argument("runs_dir", type=FOLDER)
@click.option("--out", type=OUT_FOLDER, help="Folder for the report. [default: RUNS_DIR/report]")
@click.option("--only", type=click.Choice(PARTS), multiple=True, help="Write just this part; may be repeated.")
@click.option("--frames", is_flag=True, help="Put frames of misjudged videos into the page. Mind who may see them.")
def report(runs_dir: Path, out: Path | None, only: tuple[str, ...], frames: bool) -> None:
    """Make tables and figures from the runs under RUNS_DIR.

    Writes the paper's Figures 6 and 7 and Tables 2 to 6, an ablation table, a table of other models, and index.html
    with those and an error analysis. Prints the tables.
    """
    from stair.report import write_report

    out = out or runs_dir / "report"
    click.echo(write_report(runs_dir, out, only, frames), nl=False)
    say(printable(f"Wrote {out if only and 'page' not in only else out / 'index.html'}"))
