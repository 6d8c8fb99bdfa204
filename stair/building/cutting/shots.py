"""The first pass over a video, at the decoder's speed: where its shots begin and end."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from stair.building.cutting.transitions import HEIGHT, WIDTH, blends, hard_cuts
from stair_core.parallel.pool import ahead
from stair_core.streams import FrameSpec, Pixels, Span
from stair_core.video import decoded_frames, probe

# Both passes read with this, and from the same place, so that they see the same frames at the same times.
FRAMES = FrameSpec(short_side=None, max_fps=30.0)
BLOCK, CONTEXT = 600, 150  # frames that are decided at once, and those on each side that are looked at for it


class Stretch(NamedTuple):
    """A shot, or a fade between two. It runs from the end of the one before."""

    end: float
    is_fade: bool = False
    is_whole: bool = True  # if not, a later one carries it on


def find_shots(path: Path, span: Span | None = None) -> Iterator[Stretch]:
    frames = ((time, thumbnail(frame)) for time, frame, _ in decoded_frames(path, FRAMES, span, for_thumbnails=True))
    return stretches(ahead(frames, BLOCK + CONTEXT), FRAMES.rate(probe(path).fps))


def thumbnail(frame: av.VideoFrame) -> Pixels:
    """The brightness, as stored. Cuts are the same whichever way up a picture is."""
    form = frame.format
    if not (form.is_planar and form.components[0].is_luma and form.components[0].bits == 8):
        return frame.reformat(WIDTH, HEIGHT, "gray", interpolation="AREA", threads=1).to_ndarray()  # type: ignore[return-value]
    plane = frame.planes[0]
    luma = np.ndarray((frame.height, frame.width), np.uint8, plane, strides=(plane.line_size, 1))  # type: ignore[arg-type]
    # Averaging all the pixels would take half as long as decoding them. Sixty-four for each are enough.
    sparse = cv2.resize(luma, (4 * WIDTH, 4 * HEIGHT), interpolation=cv2.INTER_LINEAR_EXACT)  # the quicker one
    return cv2.resize(sparse, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)  # type: ignore[return-value]


def stretches(frames: Iterable[tuple[float, Pixels]], rate: float) -> Iterator[Stretch]:
    """From timed thumbnails, `rate` a second, of which only a block is held."""
    frames = iter(frames)
    held: list[tuple[float, Pixels]] = []
    first, was_fading = 0, None
    while True:
        held += itertools.islice(frames, first + BLOCK + CONTEXT - len(held))
        is_last = len(held) < first + BLOCK + CONTEXT
        times, thumbnails = np.array([time for time, _ in held]), np.stack([picture for _, picture in held])
        cuts = hard_cuts(thumbnails)
        fading = np.zeros(len(held), bool)
        for start, end in blends(thumbnails, times, cuts):
            fading |= (start <= times) & (times < end)
        for i in range(first, len(held) if is_last else first + BLOCK):
            if was_fading is not None and (fading[i] != was_fading or (i in cuts and not was_fading)):
                yield Stretch(float(times[i]), was_fading)
            was_fading = bool(fading[i])
        yield Stretch(float(times[i]) + 1 / rate, bool(was_fading), is_whole=is_last)
        if is_last:
            return
        held, first = held[first + BLOCK - CONTEXT :], CONTEXT
