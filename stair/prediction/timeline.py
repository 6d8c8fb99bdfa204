"""From the predictions for overlapping windows to the stretches of a video that have one label."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Segment(NamedTuple):
    start: float  # seconds
    end: float
    label: str
    probability: float


def merged(windows: Iterable[Segment]) -> Iterator[Segment]:
    """Segments without gaps or overlaps. Each has the mean probability of the windows in a run of one label."""
    for label, run in itertools.groupby(_trimmed(windows), lambda window: window.label):
        parts = list(run)
        yield Segment(parts[0].start, parts[-1].end, label, sum(part.probability for part in parts) / len(parts))


def _trimmed(windows: Iterable[Segment]) -> Iterator[Segment]:
    """Neighbours meet in the middle of their overlap, so a moment goes to the window that is centred nearest to it."""
    previous = None
    for window in windows:
        if previous:
            middle = (window.start + previous.end) / 2
            yield previous._replace(end=middle)
            window = window._replace(start=middle)
        previous = window
    if previous:
        yield previous
