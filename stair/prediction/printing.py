"""`stair predict` over many videos, and how its results are printed."""

import csv
import io
import json
import math
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tqdm import tqdm

from stair.prediction.timeline import Segment, merged
from stair_core.console import progress_bar
from stair_core.errors import StairError, UsageError
from stair_core.listing import find_videos
from stair_core.text import csv_text, printable
from stair_core.video import VideoError, probe

if TYPE_CHECKING:
    from stair.prediction.recogniser import Recogniser


class Output:
    """Prints each result as soon as there is one, and remembers whether any video failed."""

    def __init__(self, style: Literal["table", "csv", "json"]) -> None:
        self.style, self.failed, self._has_header = style, False, False

    def fail(self, error: StairError | OSError) -> None:
        self.failed = True
        tqdm.write(printable(f"error: {error}"), sys.stderr)

    def top(self, video: Path, top: Sequence[tuple[str, float]]) -> None:
        rows = [{"label": label, "probability": probability} for label, probability in top]
        if self.style == "json":
            _print(json.dumps({"video": str(video), "top": rows}))
        elif self.style == "csv":
            for rank, row in enumerate(rows, 1):
                self._csv({"video": str(video), "rank": rank, **row})
        else:
            _print(str(video), *(f"  {probability:6.1%}  {label}" for label, probability in top))

    def timeline(self, video: Path, segments: Iterable[Segment]) -> list[Segment]:
        """Print the segments, and return them."""
        done = []
        for segment in segments:
            done.append(segment._replace(start=round(segment.start, 3), end=round(segment.end, 3)))
            start, end, label, probability = done[-1]
            if self.style == "csv":
                self._csv({"video": str(video), **done[-1]._asdict()})
            elif self.style == "table":
                if len(done) == 1:
                    _print(str(video), f"{'start':>12}{'end':>12}  probability  label")
                _print(f"{_clock(start):>12}{_clock(end):>12}  {probability:11.1%}  {label}")
        if self.style == "json":
            _print(json.dumps({"video": str(video), "timeline": [segment._asdict() for segment in done]}))
        return done

    def _csv(self, row: dict[str, object]) -> None:
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(csv_text(v) if isinstance(v, str) else v for v in row.values())
        if not self._has_header:
            _print(",".join(row))
            self._has_header = True
        _print(line.getvalue())


def _print(*lines: str) -> None:
    # In a terminal the progress bar makes way. In a log file that would repeat it for every line.
    with tqdm.external_write_mode() if sys.stderr.isatty() else nullcontext():
        print(*map(printable, lines), sep="\n", flush=True)


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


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


def print_predictions(recogniser: "Recogniser", videos: Sequence[Path], top: int, output: Output) -> None:
    for video, result in zip(videos, recogniser.predict_each(videos), strict=True):
        if isinstance(result, StairError):
            output.fail(result)
        else:
            output.top(video, result.top(top))


def print_timelines(
    recogniser: "Recogniser",
    videos: Sequence[Path],
    window: float | None,
    stride: float | None,
    captions: Path | None,
    output: Output,
) -> None:
    for video in videos:
        try:
            windows = _with_progress(video, recogniser.windows(video, window=window, stride=stride))
            segments = output.timeline(video, merged(windows))
            if captions:
                from stair.prediction.captions import write_captioned

                write_captioned(video, segments, captions)
        except VideoError as error:
            output.fail(error)


def _with_progress(video: Path, windows: Iterable[Segment]) -> Iterator[Segment]:
    with progress_bar(printable(video.name), math.ceil(probe(video).seconds or 0), "s") as bar:
        for window in windows:
            bar.update(math.ceil(window.end) - bar.n)
            yield window
