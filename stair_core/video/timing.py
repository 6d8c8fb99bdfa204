"""Frame rates from timestamps, and resampling frames to a constant rate."""

import itertools
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

SLACK = 1.1  # frames by which a timestamp may stray before a frame is repeated or dropped
NEW_CLOCK = 60.0  # seconds; a longer step forward may be a new clock, as is a step back of over LONGEST_REORDERING
LONGEST_REORDERING = 0.25
STRETCH = 8  # frames that make a stretch with a rate of its own
FASTER = 1.5  # how much faster than the opening a stretch must be to set the video's rate


def resample(
    timed: Iterable[tuple[T, float]], fps: float, rate: float, longest_pause: float = NEW_CLOCK
) -> Iterator[T]:
    """Drop or repeat frames, which come at about `fps`, so that the nth one out is the one shown at n / `rate`.

    A video that is at `rate` already keeps each frame once, although phones and AVI files jitter.
    """
    early = rate / fps / 2 if _thins(fps, rate) else SLACK  # when thinning out, take the nearest frame
    late = 0.5 if _thins(rate, fps) else SLACK
    given = 0
    previous: tuple[T, float] | None = None
    for frame, time in timed:
        if previous is None or not -LONGEST_REORDERING <= time - previous[1] <= longest_pause:
            origin = time - given / rate
        lag = (time - origin) * rate - given
        if previous and lag > late:
            yield from itertools.repeat(previous[0], round(lag))
            given += round(lag)
        if lag >= -early:
            yield frame
            given += 1
        previous = frame, time
    if previous and _thins(rate, fps):
        yield from itertools.repeat(previous[0], round(rate / fps) - 1)


def is_between_samples(time: float, fps: float, rate: float) -> bool:
    """Whether `resample` passes over a frame of a steady video, `time` after the first, for a nearer one."""
    return _thins(fps, rate) and abs(time - round(time * rate) / rate) > 0.6 / fps


def _thins(fps: float, rate: float) -> bool:
    return fps > 1.1 * rate


def borne_out(stated: Iterable[float], measured: float) -> float | None:
    """The first stated rate that is near the measured one. Headers also state field rates and mere clock rates."""
    return next((rate for rate in stated if abs(rate / measured - 1) < 0.1), None)


def median_rate(stamps: Sequence[int], tick: float) -> float:
    """Of two or more distinct timestamps in order, which count in units of `tick` seconds."""
    return 1 / (statistics.median(b - a for a, b in itertools.pairwise(stamps)) * tick)


def mean_rate(stamps: Sequence[int], tick: float) -> float:
    """Without the pauses. Unlike the median, it does not drift against frames that jitter."""
    longest = 2.5 / median_rate(stamps, tick) / tick
    return 1 / (statistics.fmean(b - a for a, b in itertools.pairwise(stamps) if b - a < longest) * tick)


def faster_stretch(stamps: Sequence[int], tick: float, fps: float) -> float | None:
    """The rate of the fastest stretch, if reading it at `fps` would lose many of its frames."""
    first = min(range(len(stamps) - STRETCH), key=lambda i: stamps[i + STRETCH] - stamps[i], default=None)
    if first is None or (stamps[first + STRETCH] - stamps[first]) * tick * fps * FASTER >= STRETCH:
        return None
    return median_rate(stamps[first : first + STRETCH + 1], tick)
