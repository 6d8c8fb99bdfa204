"""`stair predict`"""

import importlib
import sys
from pathlib import Path

import click

from stair.commands.options import EXISTING
from stair_core.console import say
from stair_core.errors import UsageError
from stair_core.parallel.devices import Resources, choose_gpus


@click.command()
@click.argument("model", type=EXISTING)
@click.argument("videos", metavar="VIDEO...", type=click.Path(readable=False, path_type=Path), nargs=-1, required=True)
@click.option("--top", type=click.IntRange(min=1), help="How many classes to print for a video. [default: 5]")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each video.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--timeline", is_flag=True, help="Say what happens when, in videos of any length.")
@click.option("--window", type=float, metavar="SECONDS", help="What a timeline scores at once. [default: about 2]")
@click.option("--stride", type=float, metavar="SECONDS", help="From window to window. [default: half a window]")
@click.option("--captions", type=click.Path(path_type=Path), metavar="FILE.mp4", help="Write a captioned copy.")
@click.option("--gpus", metavar="N|none", help="The GPU to use. [default: the first, if there is one]")
def predict(
    model: Path,
    videos: tuple[Path, ...],
    top: int | None,
    as_json: bool,
    as_csv: bool,
    timeline: bool,
    window: float | None,
    stride: float | None,
    captions: Path | None,
    gpus: str | None,
) -> None:
    """Recognise the action in videos. MODEL is a run folder or its model.npz; a VIDEO is a file or a folder.

    A video that cannot be read is named and skipped, and the exit status is then 1.
    """
    if as_json and as_csv:
        raise UsageError("give only one of --json and --csv")
    if not timeline and (window, stride, captions) != (None, None, None):
        raise UsageError("--window, --stride and --captions need --timeline")
    if timeline and top:
        raise UsageError("a timeline has one class for each stretch of time, so it takes no --top")
    import stair
    from stair.prediction.printing import Output, check_captions, list_videos, print_predictions, print_timelines

    output = Output("json" if as_json else "csv" if as_csv else "table")
    files = list_videos(videos, output)
    if captions:
        check_captions(captions, files)
    if files:
        resources = Resources(choose_gpus(gpus)[:1])
        say(f"Using {resources}")
        if not resources.gpus:
            _import_chainer_without("cupy", "scipy")
        recogniser = stair.load(model, *resources.gpus)
        if timeline:
            print_timelines(recogniser, files, window, stride, captions, output)
        else:
            print_predictions(recogniser, files, top or 5, output)
    if output.failed:
        sys.exit(1)


def _import_chainer_without(*optional: str) -> None:
    """Chainer imports each optional library that it finds. These take longer than it does, and go unused here."""
    hidden = [name for name in optional if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module("chainer")
    finally:
        for name in hidden:
            del sys.modules[name]
