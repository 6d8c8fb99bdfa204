"""`stair census`."""

import sys
from pathlib import Path

import click

from stair.commands.options import FOLDER, OUT_FOLDER, resource_options
from stair_core.parallel.devices import Resources


@click.command()
@click.argument("folders", metavar="DATA...", type=FOLDER, nargs=-1, required=True)
@click.option("--out", type=OUT_FOLDER, required=True, help="Folder for the tables and figures.")
@click.option("--sample", type=click.IntRange(min=1), metavar="N", help="Look at only N videos of each dataset.")
@click.option("--detr", type=FOLDER, help="Folder with the files of facebook/detr-resnet-50, in place of a download.")
@click.option("--siglip", type=FOLDER, help="Likewise for google/siglip-base-patch16-224.")
@resource_options
def census(
    folders: tuple[Path, ...],
    out: Path,
    sample: int | None,
    detr: Path | None,
    siglip: Path | None,
    resources: Resources,
) -> None:
    """Count the videos that show several people, one, only a face, only hands, or nobody: the paper's Figures 3 to 5.

    Each DATA is a dataset or a folder of videos. The exit status is 1 if a video could not be read.
    """
    from stair.analysis.census.looking import Weights
    from stair.analysis.census.taking import take_census

    shares, unreadable = take_census(folders, out, sample, Weights(detr, siglip), resources)
    click.echo(shares.markdown(), nl=False)
    if unreadable:
        sys.exit(1)
