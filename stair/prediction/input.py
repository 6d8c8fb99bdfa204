"""A video as a caller gives it, a file or frames, read whole or through a window that slides over it."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from numbers import Real
from pathlib import Path

import numpy as np

from stair_core.cache.windowed import PulledRecords, WindowSource
from stair_core.errors import StairError, UsageError
from stair_core.streams import ASSUMED_FPS, FrameSpec, Pixels, Stream
from stair_core.video import lasts_over, probe, read_frames, scale_frames
from stair_core.video.timing import resample

Video = str | os.PathLike[str] | Iterable[Pixels]

LONGEST_WHOLE = 300  # seconds
STEP = 32  # frames by which one stream gets ahead of another, and which are held for the other meanwhile


def common_rate(streams: Sequence[Stream], fps: float) -> float:
    """The frames a second at which a model's streams read a video of `fps`."""
    (rate,) = {stream.frames.rate(fps) for stream in streams}
    return rate


class VideoInput:
    """A video, at the frame rate of the streams that are to be made from it."""

    def __init__(
        self, video: Video, streams: Sequence[Stream], gpu: int | None = None, fps: float = ASSUMED_FPS
    ) -> None:
        """`fps` is the rate of frames; a file has its own."""
        self.streams, self.gpu, self.start = streams, gpu, 0.0
        self._seconds = 0.0  # of frames whose number is known
        self.content: Path | Iterable[Pixels]
        if isinstance(video, str | os.PathLike):
            self.content = Path(video)
            info = probe(self.content)
            self.rate, self.start = common_rate(streams, info.fps), info.start
        elif not isinstance(video, Iterable):
            raise UsageError(f"a video is a path or frames, not {type(video).__name__}")
        elif isinstance(fps, Real) and 0 < fps < math.inf:
            self.rate, fps = common_rate(streams, fps), float(fps)
            self._seconds = len(video) / fps if isinstance(video, Sized) else 0
            # Copies, since frames are held back, and `capture.read(buffer)` fills one array again and again.
            timed = ((np.array(frame), i / fps) for i, frame in enumerate(video))
            self.content = resample(timed, fps, self.rate, math.inf)
        else:
            raise UsageError(f"fps must be a number above 0, not {fps!r}")

    def whole(self) -> WindowSource:
        """The video with all its streams made, so that what is left to do is the network's work."""
        most = math.ceil(LONGEST_WHOLE * self.rate)
        path = self.content if isinstance(self.content, Path) else None
        if self._seconds <= LONGEST_WHOLE and not (path and lasts_over(path, LONGEST_WHOLE)):
            whole = next(self.windows(most + 2, most))
            if whole.stop <= most:
                return whole
        raise StairError(
            f"{path or 'the video'} lasts over {LONGEST_WHOLE} s, which is too long for one label. "
            "Use --timeline, or .timeline() in Python."
        )

    def windows(self, length: int, stride: int) -> Iterator[WindowSource]:
        """Windows of `length` frames that start `stride` apart. The last ends with the video; a short video is one."""
        tracks = [PulledRecords(*pair, length, self.gpu) for pair in zip(self.streams, self._frames(), strict=True)]
        stop = 0
        for wanted in itertools.count(length, stride):
            previous = stop
            for goal in [*range(stop + STEP, wanted, STEP), wanted]:
                if (stop := min([track.read_to(goal) for track in tracks])) < goal:
                    break
            if stop > previous:
                yield WindowSource(max(stop - length, 0), stop, tracks)
            if stop < wanted:
                return

    def _frames(self) -> list[Iterator[Pixels]]:
        """The frames for each stream. Streams share what they can, and so must be read in step."""
        specs = [stream.frames for stream in self.streams]
        distinct = list(dict.fromkeys(specs))
        scaled: Iterable[Iterator[Pixels]]
        if isinstance(self.content, Path):
            scaled = [read_frames(self.content, spec) for spec in distinct]
        else:
            scaled = map(scale_frames, _copies(iter(self.content), len(distinct)), distinct)
        copies: dict[FrameSpec, list[Iterator[Pixels]]] = {
            spec: _copies(frames, specs.count(spec)) for spec, frames in zip(distinct, scaled, strict=True)
        }
        return [copies[spec].pop() for spec in specs]


def _copies(frames: Iterator[Pixels], count: int) -> list[Iterator[Pixels]]:
    return list(itertools.tee(frames, count)) if count > 1 else [frames]  # a tee holds on to dozens of frames
