"""From the predictions for overlapping windows to the stretches of a video that have one label."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from stair_core.models.classifier import Probabilities

UNKNOWN = "unknown"  # the label when no class is likely enough


class Segment(NamedTuple):
    start: float  # seconds
    end: float
    label: str
    probability: float


class Window(Segment):
    """A segment that was scored by itself. It unpacks into the same four values."""

    probabilities: "Probabilities"  # one for each class


def merged(windows: Iterable[Segment], min_duration: float = 0.0) -> Iterator[Segment]:
    """Segments without gaps or overlaps. Each has the mean probability of those of its windows that gave its label."""
    for label, run in itertools.groupby(_steadied(_trimmed(windows), min_duration), lambda pair: pair[0]):
        parts = [part for _, part in run]
        probability = statistics.fmean(part.probability for part in parts if part.label == label)
        yield Segment(parts[0].start, parts[-1].end, label, probability)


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


def _steadied(parts: Iterable[Segment], least: float) -> Iterator[tuple[str, Segment]]:
    """Each part with the label that it goes under, such that no label holds for less than `least` seconds.

    A brief run joins the segment before it. Brief runs that together last long enough take their commonest label:
    a minute in which the model wavers between two actions is not a minute more of the empty room.
    """

    def lasts(stretch: Sequence[Segment]) -> bool:
        return bool(stretch) and stretch[-1].end - stretch[0].start >= least - 1e-9

    def settled(stretch: Sequence[Segment], neighbour: str | None) -> Iterator[tuple[str, Segment]]:
        label = _commonest(stretch) if lasts(stretch) or neighbour is None else neighbour
        return ((label, part) for part in stretch)

    current: str | None = None
    brief: list[Segment] = []
    run: list[Segment] = []
    for part in parts:
        if run and part.label != run[0].label:
            brief += run
            run = []
        run.append(part)
        if lasts(run) or (part.label == current and not lasts(brief)):
            yield from settled(brief, current or part.label)
            yield from ((part.label, each) for each in run)
            current, brief, run = part.label, [], []
    if brief or run:
        yield from settled(brief + run, current)


def _commonest(parts: Iterable[Segment]) -> str:
    seconds: dict[str, float] = defaultdict(float)
    for part in parts:
        seconds[part.label] += part.end - part.start
    return max(seconds, key=seconds.__getitem__)
