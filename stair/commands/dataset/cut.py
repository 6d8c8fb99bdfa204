"""`stair dataset cut`."""

import shlex
from pathlib import Path

import click

from stair.commands.model_options import import_chainer_for_cpu
from stair.commands.options import EXISTING, FOLDER, OUT_FOLDER, resource_options
from stair_core.console import say
from stair_core.errors import StairError
from stair_core.parallel.devices import Resources
from stair_core.text import printable


@click.command()
@click.argument("inputs", metavar="VIDEOS...", nargs=-1, required=True, type=EXISTING)
@click.option("--out", required=True, type=OUT_FOLDER, help="The project. Run again to resume, or to add videos.")
@click.option("--detr", type=FOLDER, help="Folder with the files of facebook/detr-resnet-50. [default: download]")
@click.option("--siglip", type=FOLDER, help="Likewise for google/siglip-base-patch16-224.")
@resource_options
def cut(inputs: tuple[Path, ...], out: Path, detr: Path | None, siglip: Path | None, resources: Resources) -> None:
    """Cut video files or folders into 5 s clips of people."""
    if not resources.gpus:
        import_chainer_for_cpu()
    from stair.building.cutting.judge import Weights
    from stair.building.cutting.videos import cut_videos

    outcome = cut_videos(inputs, out, Weights(detr, siglip), resources)
    click.echo(f"Videos: {outcome.cut:,} cut, {outcome.known:,} already there")
    click.echo(f"{out}: {outcome.clips:,} clips, of which {outcome.copies:,} are near-copies")
    for reason, seconds in outcome.dropped.items():
        click.echo(f"Dropped, {reason}: {seconds:,.1f} s")
    if outcome.clips:
        say(printable(f"Next, label the clips: stair dataset annotate {shlex.quote(str(out))} --classes NAME,NAME,..."))
    if outcome.failed:
        raise StairError(f"{outcome.failed:,} of the videos failed, as named above. The others are done.")
