"""The commands' work on many videos, of which any may fail without stopping the rest."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stair.prediction.printing import Output
from stair.prediction.timeline import Window, merged
from stair_core.console import progress_bar
from stair_core.errors import StairError, UsageError
from stair_core.files import Outputs
from stair_core.listing import find_videos
from stair_core.text import printable
from stair_core.video import VideoError, probe

if TYPE_CHECKING:
    from stair.prediction.recogniser import Recogniser


def list_videos(paths: Sequence[Path], output: Output) -> list[Path]:
    videos = []
    for path in paths:
        try:
            found = find_videos(path) if path.is_dir() else [path]
            if not found:
                raise StairError(f"{path} holds no videos. A file with an unusual suffix must be named itself.")
            videos += found
        except (StairError, OSError) as error:
            output.fail(error)
    return videos


def check_captions(target: Path, videos: Sequence[Path]) -> None:
    if len(videos) > 1:
        raise UsageError(f"--captions takes one video, not {len(videos)}")
    if target.suffix.lower() != ".mp4":
        raise UsageError(f"--captions writes MP4, so its name must end in .mp4: {target}")
    if os.path.lexists(os.path.realpath(target)):  # as it will be once its folders are made
        raise UsageError(f"{target} exists, and --captions overwrites nothing. Choose another name, or remove it.")


def print_predictions(
    model: "Recogniser", videos: Sequence[Path], output: Output, top: int = 5, **options: Any
) -> None:
    for video, result in zip(videos, model.predict_each(videos, **options), strict=True):
        if isinstance(result, StairError):
            output.fail(result)
        elif result.probability < result.min_probability:
            output.top(video, [(result.label, result.probability)])
        else:
            output.top(video, result.top(top))


def print_windows(model: "Recogniser", videos: Sequence[Path], output: Output, **options: Any) -> None:
    for video in videos:
        try:
            output.windows(video, windows_with_progress(model, video, options), model.classes)
        except VideoError as error:
            output.fail(error)


def print_timelines(
    model: "Recogniser",
    videos: Sequence[Path],
    output: Output,
    captions: Path | None = None,
    min_duration: float = 0.0,
    **options: Any,
) -> None:
    for video in videos:
        try:
            with ExitStack() as stack:
                # Opened first, so that a place that cannot be written is found before the work.
                copy = captions and stack.enter_context(Outputs(captions.parent).open(captions))
                segments = output.timeline(video, merged(windows_with_progress(model, video, options), min_duration))
                if copy:
                    from stair.prediction.captions import write_captioned

                    write_captioned(video, segments, copy)
        except VideoError as error:
            output.fail(error)


def windows_with_progress(model: "Recogniser", video: Path, options: Mapping[str, Any]) -> Iterator[Window]:
    with progress_bar(printable(video.name), math.ceil(probe(video).seconds or 0), "s") as bar:
        for window in model.windows(video, **options):
            bar.update(math.ceil(window.end) - bar.n)
            yield window
