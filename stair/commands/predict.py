"""`stair predict`"""

import sys
from pathlib import Path
from typing import Any

import click

from stair.commands.model_options import MODEL, given, load_model, min_duration_option, model_options, window_options
from stair_core.errors import UsageError


@click.command()
@click.argument("model", type=MODEL)
@click.argument("videos", metavar="VIDEO...", type=click.Path(readable=False, path_type=Path), nargs=-1, required=True)
@click.option("--top", type=click.IntRange(min=1), help="How many classes to print for a video. [default: 5]")
@click.option("--json", "as_json", is_flag=True, help="Print lines of JSON.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--timeline", is_flag=True, help="Say what happens when, in videos of any length.")
@click.option("--windows", is_flag=True, help="Print each window of a timeline, with all its probabilities.")
@window_options
@min_duration_option
@click.option("--captions", type=click.Path(path_type=Path), metavar="FILE.mp4", help="Write a captioned copy.")
@model_options
def predict(
    model: str,
    videos: tuple[Path, ...],
    as_json: bool,
    as_csv: bool,
    timeline: bool,
    windows: bool,
    loading: dict[str, Any],
    **options: Any,
) -> None:
    """Recognise the action in videos. A VIDEO is a file or a folder.

    MODEL is a run folder, its model.npz, or zero-shot, which needs no training. A video that cannot be read is named
    and skipped, and the exit status is then 1.
    """
    options = given(options)
    if as_json and as_csv:
        raise UsageError("give only one of --json and --csv")
    if not (timeline or windows) and options.keys() - {"top", "min_probability"}:
        raise UsageError("--window, --stride, --min-duration and --captions need --timeline")
    if (timeline or windows) and "top" in options:
        raise UsageError("a timeline has one class for each stretch of time, so it takes no --top")
    if windows and options.keys() & {"min_duration", "captions"}:
        raise UsageError("--windows does not merge them into segments, so it takes no --min-duration or --captions")
    from stair.prediction import many
    from stair.prediction.printing import Output

    output = Output("json" if as_json else "csv" if as_csv else "table")
    files = many.list_videos(videos, output)
    if "captions" in options:
        many.check_captions(options["captions"], files)
    if files:
        work = many.print_windows if windows else many.print_timelines if timeline else many.print_predictions
        work(load_model(model, **loading), files, output, **options)
    if output.failed:
        sys.exit(1)
