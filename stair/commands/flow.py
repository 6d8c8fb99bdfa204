"""`stair flow`."""

from pathlib import Path

import click

from flow.settings import METHODS, changed
from stair.commands.options import OUT_FOLDER, resource_options
from stair_core.errors import StairError
from stair_core.parallel.devices import Resources

FORMATS = ("pack", "denseflow", "flo")  # importing flow.formats would slow `stair --help`


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=OUT_FOLDER, help="Folder for the flow. Run again to resume.")
@click.option(
    "--method", type=click.Choice(list(METHODS)), default="tvl1", show_default=True, help="The paper's is brox."
)
@click.option("--set", "changes", metavar="KEY=VALUE", multiple=True, help="Change a setting of the method.")
@click.option("--format", "kind", type=click.Choice(FORMATS), default="pack", show_default=True)
@click.option("--short-side", type=int, help="Scale frames to this many pixels first. [default: as in the file]")
@click.option("--max-fps", type=float, help="Resample faster videos to this rate. [default: use every frame]")
@click.option("--bound", default=20.0, show_default=True, help="Clip motion at this many pixels; not for flo.")
@click.option("--quality", type=int, help="JPEG quality. [default: 90; 95 for denseflow]")
@click.option(
    "--preview", "previews", type=click.Choice(["image", "video"]), multiple=True, help="Also draw the flow in colour."
)
@resource_options
def flow(
    inputs: tuple[Path, ...],
    out: Path,
    method: str,
    changes: tuple[str, ...],
    kind: str,
    short_side: int | None,
    max_fps: float | None,
    bound: float,
    quality: int | None,
    previews: tuple[str, ...],
    resources: Resources,
) -> None:
    """Compute optical flow for video files or folders."""
    from flow.files import formats
    from flow.files.export import Export, name_videos
    from flow.spec import FlowSpec
    from stair_core.parallel.pool import run_jobs
    from stair_core.place import own_share
    from stair_core.streams import FrameSpec

    chosen = changed(METHODS[method], changes) if changes else method
    quality = formats.FORMATS[kind].quality if quality is None else quality
    spec = FlowSpec(FrameSpec(short_side, max_fps), chosen, bound, quality)
    export = Export(out, name_videos(inputs), spec, kind, previews)
    videos = own_share(list(export.names))
    waiting = [video for video in videos if not export.is_done(video)]
    failures = run_jobs(export, waiting, resources, "Flow")
    click.echo(f"{out}: {len(waiting) - len(failures):,} computed, {len(videos) - len(waiting):,} already there")
    if failures:
        raise StairError(f"{len(failures):,} of {len(videos):,} videos failed, as named above. The others are done.")
