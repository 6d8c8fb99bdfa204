"""A video as a caller gives it, a file or frames, read whole or through a window that slides over it."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from stair_core.cache.source import Source
from stair_core.cache.uncached import live_source
from stair_core.cache.windowed import LatestRecords, Window
from stair_core.errors import StairError, UsageError
from stair_core.streams import FrameSpec, Pixels, Stream
from stair_core.video import probe, read_frames, scale_frames
from stair_core.video.timing import resample

Video = str | os.PathLike[str] | Iterable[Pixels]

LONGEST_WHOLE = 300  # seconds


class VideoInput:
    """A video, at the frame rate of the streams that are to be made from it."""

    def __init__(self, video: Video, streams: Sequence[Stream], gpu: int | None = None, fps: float = 30.0) -> None:
        """`fps` is the rate of frames; a file has its own."""
        self.streams, self.gpu = streams, gpu
        self.content: Path | Iterable[Pixels]
        (highest,) = {stream.frames.max_fps or math.inf for stream in streams}
        if isinstance(video, str | os.PathLike):
            self.content = Path(video)
            info = probe(self.content)
            self.rate, self.seconds = min(info.fps, highest), info.seconds
        elif not isinstance(video, Iterable):
            raise UsageError(f"a video is a path or frames, not {type(video).__name__}")
        elif 0 < fps < math.inf:
            self.rate, self.seconds = min(fps, highest), None
            self.content = resample(((frame, i / fps) for i, frame in enumerate(video)), fps, self.rate)
        else:
            raise UsageError(f"fps must be above 0, not {fps}")

    def whole(self) -> Source:
        """The video with all its streams made, so that what is left to do is the network's work."""
        if self.seconds and self.seconds > LONGEST_WHOLE:
            raise StairError(
                f"{self.content} lasts {self.seconds:.0f} s, and one label is given to at most {LONGEST_WHOLE} s. "
                "Use --timeline, or .timeline() in Python."
            )
        with ExitStack() as on_failure:
            source = on_failure.enter_context(live_source(self.content, self.streams, self.gpu))
            for stream in self.streams:
                source.count(stream.name)
            on_failure.pop_all()
        return source

    def windows(self, length: int, stride: int) -> Iterator["Window"]:
        """Windows of `length` frames that start `stride` apart. The last ends with the video; a short video is one."""
        tracks = [LatestRecords(*pair, length, self.gpu) for pair in zip(self.streams, self._frames(), strict=True)]
        previous = 0
        for wanted in itertools.count(length, stride):
            stop = min([track.read_to(wanted) for track in tracks])
            if stop > previous:
                yield Window(max(stop - length, 0), stop, tracks)
            if stop < wanted:
                return
            previous = stop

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
