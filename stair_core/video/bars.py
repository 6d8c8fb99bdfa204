"""Finding the black bars round a picture.

A bar is flat and black in every frame, and ends at a straight, sharp edge. A dark scene has noise, or no such edge.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stair_core.streams import Pixels

DARKEST = 20  # a bar's level, at most: video with a wrong range has its black at 16
FLAT = (2, 8)  # levels by which a bar may vary: beside a dark picture, and where a bright one's errors spill over
RINGING = 8  # lines before an edge that compression disturbs
THINNEST, LEAST_LEFT = 0.02, 0.2  # shares of the frame's side, for a bar and for the picture
PAIRED_EDGE, LONE_EDGE = 0.6, 0.9  # the share of its length along which a bar's edge must show


class Box(NamedTuple):
    """The picture's place in the frame, in shares of its sides."""

    top: float = 0.0
    bottom: float = 1.0
    left: float = 0.0
    right: float = 1.0


WHOLE = Box()


def may_have_bars(frame: Pixels) -> bool:
    return any(np.median(edge) <= DARKEST for edge in (frame[0], frame[-1], frame[:, 0], frame[:, -1]))


def find_picture(frames: Iterable[Pixels]) -> Box:
    """From one or more RGB frames of one size."""
    import cv2

    grey = np.max([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames], axis=0).astype(np.int16)
    height, width = grey.shape
    rows = _between_bars(grey)
    columns = _between_bars(grey[rows].T)
    rows = _between_bars(grey[:, columns])  # with bars on all sides, the first edges may have been too short
    return Box(rows.start / height, rows.stop / height, columns.start / width, columns.stop / width)


def _between_bars(lines: np.ndarray) -> slice:
    count = len(lines)
    (first_edge, first), (last_edge, last) = (
        max((_bar(side, flat) for flat in FLAT), key=lambda bar: round(bar[0], 1)) for side in (lines, lines[::-1])
    )
    if abs(first - last) > 2 + count // 50 or max(first_edge, last_edge) < PAIRED_EDGE:
        first, last = first * (first_edge >= LONE_EDGE), last * (last_edge >= LONE_EDGE)
    return slice(first, count - last) if count - first - last >= LEAST_LEFT * count else slice(0, count)


def _bar(lines: np.ndarray, flat: int) -> tuple[float, int]:
    """Of the bar with which the lines begin: the share of its length along which its edge shows, and its thickness."""
    sample = lines[:, :: lines.shape[1] // 64 + 1]
    levels = np.sort(sample)[:, int(0.6 * sample.shape[1])]  # a logo or a subtitle in the bar covers less of a line
    black = levels[0]
    end = int(np.argmax(levels > black + flat))
    if black > DARKEST or not end:
        return 0.0, 0
    near = levels[end : end + RINGING + 1]
    end += int(np.argmax(near - black >= (np.median(near[len(near) // 2 :]) - black) / 2))
    bar = lines[: max(end - RINGING, end // 2)]
    if not max(THINNEST * len(lines), 2) <= end < len(lines) - 1 or np.mean(np.abs(bar - black) <= FLAT[0]) < 0.75:
        return 0.0, 0
    inside, outside = lines[end + 1] - black, lines[end - 2] - black
    return float(np.mean((inside > flat) & (inside > 3 * outside))), end
