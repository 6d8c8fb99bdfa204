"""A timeline against the true segments: which events it finds, and how often it raises a false alarm."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tabulate import tabulate

from stair.prediction.many import windows_with_progress
from stair.prediction.printing import Output
from stair.prediction.timeline import UNKNOWN, Segment, merged
from stair_core.console import say
from stair_core.datasets.dataset import fold
from stair_core.datasets.rows import Row
from stair_core.streams import Span
from stair_core.text import printable
from stair_core.video import VideoError

if TYPE_CHECKING:
    from stair.prediction.recogniser import Recogniser

TOLERANCE = 1.0  # seconds by which a true segment is widened on each side: windows blur its ends


@dataclass
class EventScore:
    """Counts by label, over any number of videos.

    A segment of a timeline is right if at least half of it lies on true segments of its label, and is otherwise a
    false alarm. A true event is found if a right segment overlaps it. So always giving one label finds nothing.
    """

    seconds: float = 0.0
    events: Counter[str] = field(default_factory=Counter)
    found: Counter[str] = field(default_factory=Counter)
    false_alarms: Counter[str] = field(default_factory=Counter)

    def add(self, timeline: Sequence[Segment], truth: Sequence[tuple[float, float, str]]) -> None:
        """Count one video. Time that no true segment covers shows none of the classes."""
        self.seconds += timeline[-1].end
        for label in {segment.label for segment in timeline} - {UNKNOWN} | {label for *_, label in truth}:
            events = [(start, end) for start, end, name in truth if name == label]
            near = [(start - TOLERANCE, end + TOLERANCE) for start, end in events]
            alarms = [(segment.start, segment.end) for segment in timeline if segment.label == label]
            right = [(start, end) for start, end in alarms if _covered((start, end), near) >= (end - start) / 2]
            self.events[label] += len(events)
            self.found[label] += sum(_covered(event, right) > 0 for event in events)
            self.false_alarms[label] += len(alarms) - len(right)

    def text(self) -> str:
        counts = self.events, self.found, self.false_alarms
        rows = [(label, [count[label] for count in counts]) for label in sorted(self.events)]
        rows.append(("all", [count.total() for count in counts]))
        cells = [[printable(name), *map(str, row), f"{row[-1] * 3600 / self.seconds:.1f}"] for name, row in rows]
        header = ["class", "events", "found", "false alarms", "false alarms an hour"]
        grid = tabulate(cells, header, "plain", colalign=["left", *["right"] * 4], disable_numparse=True)
        return f"{grid}\n{self.seconds / 60:.1f} minutes of video"


def score_timelines(
    model: "Recogniser", rows: Sequence[Row], folder: Path, output: Output, min_duration: float = 0.0, **options: Any
) -> EventScore:
    """`rows` are true segments, of videos that are named from `folder`."""
    classes = {fold(name): name for name in model.classes} | {name: name for name in model.classes}
    if others := sorted({row.label for row in rows if fold(row.label) not in classes}):
        say(printable(f"These labels are not classes of the model, and count as no event: {', '.join(others)}"))
    by_video: dict[Path, list[Row]] = {}
    for row in rows:
        by_video.setdefault(Path(os.path.normpath(folder / row.video)), []).append(row)
    score = EventScore()
    for video, own in by_video.items():
        try:
            timeline = list(merged(windows_with_progress(model, video, options), min_duration))
        except VideoError as error:
            output.fail(error)
            continue
        truth = [(*row.span, classes.get(row.label) or classes.get(fold(row.label))) for row in own if row.span]
        if late := [row for row in own if row.span and row.span[0] >= timeline[-1].end]:
            output.fail(late[0].line.error(f"it starts after the end of the video, at {timeline[-1].end:.1f} s"))
        else:
            score.add(timeline, [(start, end, label) for start, end, label in truth if label])
    return score


def _covered(span: Span, others: Iterable[Span]) -> float:
    """The seconds of `span` that lie in any of the others."""
    (reached, stop), seconds = span, 0.0
    for start, end in sorted(others):
        start, end = max(start, reached), min(end, stop)
        if start < end:
            seconds, reached = seconds + end - start, end
    return seconds
