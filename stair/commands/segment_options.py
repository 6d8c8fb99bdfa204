"""`stair evaluate --segments`, which scores timelines in place of clips."""

import functools
import sys
from pathlib import Path
from typing import Any

import click

from stair.commands.model_options import given, load_model, min_duration_option, window_options
from stair.commands.options import Command
from stair_core.errors import UsageError

TIMELINE_OPTIONS = ("window", "stride", "min_probability", "min_duration")


def segment_options(command: Command) -> Command:
    """Add `--segments` and a timeline's options. If it is given, timelines are scored and the command is not called."""

    @click.option(
        "--segments",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        metavar="FILE.csv",
        help="Score timelines against these true segments: video, start, end, label.",
    )
    @window_options
    @min_duration_option
    @functools.wraps(command)
    def with_segments(segments: Path | None, **options: Any) -> Any:
        timing = given({name: options.pop(name) for name in TIMELINE_OPTIONS})
        if segments:
            if unused := sorted(given(options).keys() - {"run", "data", "recipe", "gpus", "workers"}):
                raise UsageError(f"--segments takes no --{unused[0].replace('_', '-')}")
            return _score(segments, timing, **options)
        if timing:
            raise UsageError("--window, --stride, --min-probability and --min-duration need --segments")
        return command(**options)

    return with_segments


def _score(segments: Path, timing: dict[str, Any], run: Path, data: Path | None, **options: Any) -> None:
    from stair.prediction.events import score_timelines
    from stair.prediction.printing import Output
    from stair_core.datasets.rows import read_spans

    rows, output = read_spans(segments), Output("table")
    model = load_model(run, None, options["recipe"], options["gpus"])
    score = score_timelines(model, rows, data or segments.parent, output, **timing)
    if score.seconds:
        click.echo(score.text())
    if output.failed:
        sys.exit(1)
