"""`stair fuse`"""

from pathlib import Path

import click

from stair.commands.options import FOLDER, OUT_FOLDER


@click.command()
@click.argument("spatial_run", type=FOLDER)
@click.argument("temporal_run", type=FOLDER)
@click.option("--out", type=OUT_FOLDER, required=True, help="The fused run's folder.")
def fuse(spatial_run: Path, temporal_run: Path, out: Path) -> None:
    """Fuse the two streams, by their average and by an SVM."""
    from stair.results.summary import summary
    from stair.training import fuse as fusing
    from stair_core.runs.folder import Run

    fusing.fuse(Run(spatial_run), Run(temporal_run), Run(out))
    click.echo(summary(Run(out)))
