"""`stair flow`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from flow.settings import DEFAULT_METHOD, METHODS, method_with
from stair.commands.options import OUT_FOLDER, resource_options, settings_option
from stair_core.console import say
from stair_core.errors import StairError
from stair_core.parallel.devices import Resources
from stair_core.settings import changed
from stair_core.text import printable

if TYPE_CHECKING:
    from flow.files.notes import Note

FORMATS = ("pack", "denseflow", "flo")  # importing flow.files would slow `stair --help`
NOTABLE_CLIPPING = 0.01  # of a video's vectors


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=OUT_FOLDER, help="Folder for the flow. Run again to resume.")
@click.option("--method", type=click.Choice(list(METHODS)), help=f"The paper's is brox. [default: {DEFAULT_METHOD}]")
@settings_option
@click.option("--format", "kind", type=click.Choice(FORMATS), default="pack", show_default=True, help="Of the files.")
@click.option("--short-side", type=int, help="Scale frames to this many pixels first. [default: as in the file]")
@click.option("--max-fps", type=float, help="Resample faster videos to this rate. [default: use every frame]")
@click.option("--bound", type=float, help="Clip motion at this many pixels. [default: 20, more for large frames]")
@click.option("--quality", type=int, help="JPEG quality. [default: 90; 95 for denseflow]")
@click.option(
    "--preview", "previews", type=click.Choice(["image", "video"]), multiple=True, help="Also draw the flow in colour."
)
@resource_options
def flow(
    inputs: tuple[Path, ...],
    out: Path,
    method: str | None,
    settings: dict[str, str],
    kind: str,
    short_side: int | None,
    max_fps: float | None,
    bound: float | None,
    quality: int | None,
    previews: tuple[str, ...],
    resources: Resources,
) -> None:
    """Compute optical flow for video files or folders."""
    from flow.files import formats
    from flow.files.export import Export, name_videos
    from flow.files.notes import Notes
    from flow.spec import FlowSpec
    from stair_core.parallel.launch import take_share
    from stair_core.parallel.pool import run_jobs
    from stair_core.streams import FrameSpec

    if None in (method, bound) and Notes(out).began_in_format_1():
        kept = [option for option, given in (("--method tvl1", method), ("--bound 20", bound)) if given is None]
        method, bound = method or "tvl1", FlowSpec.bound if bound is None else bound
        say(f"{out} was begun by an earlier version, and keeps its default of {' '.join(kept)}.")
    method = method or method_with(settings)
    chosen = changed(METHODS[method], settings, f"the flow method {method}") if settings else method
    quality = formats.FORMATS[kind].quality if quality is None else quality
    spec = FlowSpec(FrameSpec(short_side, max_fps), chosen, FlowSpec.bound if bound is None else bound, quality)
    export = Export(out, name_videos(inputs), spec, kind, previews, fit_bound=bound is None)
    videos, resources = take_share(list(export.names), resources)
    waiting = [video for video in videos if not export.is_done(video)]
    export.make_folders(waiting)
    failures = run_jobs(export, waiting, resources, "Flow")
    notes = [note for video in waiting if video not in failures and (note := export.notes.get(export.output(video)))]
    click.echo(f"{out}: {len(notes):,} computed, {len(videos) - len(waiting):,} already there")
    if notes and formats.FORMATS[kind].levels:
        click.echo(_clipping(notes))
    if failures:
        raise StairError(f"{len(failures):,} of {len(videos):,} videos failed, as named above. The others are done.")


def _clipping(notes: list["Note"]) -> str:
    least, *larger = sorted({note.made["bound"] for note in notes})
    bounds = f"{least:g} to {larger[-1]:g} pixels, by the video's size" if larger else f"{least:g} pixels"
    worst, mean = max(notes, key=lambda note: note.clipped), sum(note.clipped for note in notes) / len(notes)
    text = f"{mean:.2%} of the vectors were clipped at the bound of {bounds}"
    if worst.clipped < NOTABLE_CLIPPING:
        return f"{text}."
    return f"{text}, and {worst.clipped:.0%} in {printable(worst.video)}. A larger --bound keeps them."
