"""Resampling frames to a constant rate by their timestamps."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

SLACK = 1.1  # frames by which a timestamp may stray before a frame is repeated or dropped
LONGEST_PAUSE = 60.0  # seconds; a longer step forward is a new clock, as is a step back of over LONGEST_REORDERING
LONGEST_REORDERING = 0.25


def resample(timed: Iterable[tuple[T, float]], fps: float, rate: float) -> Iterator[T]:
    """Drop or repeat frames, which come at about `fps`, so that the nth one out is the one shown at n / `rate`.

    A video that is at `rate` already keeps each frame once, although phones and AVI files jitter.
    """
    early = rate / fps / 2 if _thins(fps, rate) else SLACK  # when thinning out, take the nearest frame
    given = 0
    previous: tuple[T, float] | None = None
    for frame, time in timed:
        if previous is None or not -LONGEST_REORDERING <= time - previous[1] <= LONGEST_PAUSE:
            origin = time - given / rate
        lag = (time - origin) * rate - given
        if previous and lag > SLACK:
            for _ in range(round(lag)):
                yield previous[0]
                given += 1
        if lag >= -early:
            yield frame
            given += 1
        previous = frame, time


def is_between_samples(time: float, fps: float, rate: float) -> bool:
    """Whether `resample` passes over a frame of a steady video, `time` after the first, for a nearer one."""
    return _thins(fps, rate) and abs(time - round(time * rate) / rate) > 0.6 / fps


def _thins(fps: float, rate: float) -> bool:
    return fps > 1.1 * rate
