"""How results are printed: as a table, as CSV or as lines of JSON."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal

from tqdm import tqdm

from stair.prediction.timeline import Segment, Window
from stair_core.errors import StairError
from stair_core.text import csv_text, printable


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
            for rank, row in enumerate(top, 1):
                self._csv(["video", "rank", "label", "probability"], [str(video), rank, *row])
        else:
            _print(str(video), *(f"  {probability:6.1%}  {label}" for label, probability in top))

    def timeline(self, video: Path, segments: Iterable[Segment]) -> list[Segment]:
        """Print the segments, and return them."""
        done = []
        for segment in map(_rounded, segments):
            done.append(segment)
            if self.style == "csv":
                self._csv(["video", *Segment._fields], [str(video), *segment])
            elif self.style == "table":
                if len(done) == 1:
                    _print(str(video), f"{'start':>12}{'end':>12}  probability  label")
                start, end, label, probability = segment
                _print(f"{_clock(start):>12}{_clock(end):>12}  {probability:11.1%}  {label}")
        if self.style == "json":
            _print(json.dumps({"video": str(video), "timeline": [segment._asdict() for segment in done]}))
        return done

    def windows(self, video: Path, windows: Iterable[Window], classes: Sequence[str]) -> None:
        """A line for each window. CSV and JSON have all its probabilities."""
        if self.style == "table":
            self.timeline(video, windows)
            return
        for window in windows:
            if self.style == "csv":
                row = [str(video), *_rounded(window), *window.probabilities.tolist()]
                self._csv(["video", *Segment._fields, *(f"p({name})" for name in classes)], row)
            else:
                _print(json.dumps({"video": str(video), **window_fields(window, classes)}))

    def _csv(self, header: Sequence[str], row: Sequence[object]) -> None:
        for cells in [row] if self._has_header else [header, row]:
            line = io.StringIO()
            csv.writer(line, lineterminator="").writerow(csv_text(c) if isinstance(c, str) else c for c in cells)
            _print(line.getvalue())
        self._has_header = True


def window_fields(window: Window, classes: Sequence[str]) -> dict[str, Any]:
    probabilities = dict(zip(classes, window.probabilities.tolist(), strict=True))
    return _rounded(window)._asdict() | {"probabilities": probabilities}


def _rounded(segment: Segment) -> Segment:
    return Segment(round(segment.start, 3), round(segment.end, 3), segment.label, segment.probability)


def _print(*lines: str) -> None:
    # In a terminal the progress bar makes way. In a log file that would repeat it for every line.
    with tqdm.external_write_mode() if sys.stderr.isatty() else nullcontext():
        print(*map(printable, lines), sep="\n", flush=True)


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
