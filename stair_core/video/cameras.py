"""Live video: a camera, a network stream or a pipe.

No message here holds the source's address, or a part of it: cameras put passwords in its every part.
"""

import itertools
import math
import os
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from stair_core.streams import FrameSpec, Pixels
from stair_core.video.decoding import Timed
from stair_core.video.errors import VideoError
from stair_core.video.packets import LIMITS, open_container
from stair_core.video.pictures import ColourError
from stair_core.video.reading import live_converter
from stair_core.video.timing import LONGEST_REORDERING, borne_out, mean_rate, resample

SAMPLED_FRAMES = 8  # for the frame rate, and for black bars
OPTIONS = {
    # By default FFmpeg studies a stream for 5 s before it gives the first frame.
    "analyzeduration": "200000",
    "fpsprobesize": "0",
    "rtsp_flags": "prefer_tcp",  # UDP loses packets, and firewalls drop it
}


class Stretch(NamedTuple):
    """Frames that came without a break."""

    first: list[Timed]  # the opening frames, with seconds since the source's first
    rest: Iterator[Timed]
    fps: float
    pixel_aspect: float

    @property
    def start(self) -> float:
        return self.first[0][1]

    def pictures(self, specs: Iterable[FrameSpec], rate: float) -> Iterator[dict[FrameSpec, Pixels]]:
        """`rate` frames a second, each as every spec asks."""
        opening = [frame for frame, _ in self.first]
        try:
            converters = {spec: live_converter(opening, spec, self.pixel_aspect) for spec in specs}
            for frame in resample(itertools.chain(self.first, self.rest), self.fps, rate, math.inf):
                yield {spec: convert(frame) for spec, convert in converters.items()}
        except ColourError as error:
            raise VideoError(f"the source {error}") from None
        except av.FFmpegError as error:
            raise _failure("has frames that cannot be converted", error) from None


class Camera:
    """`source` is a camera's number or device, a URL, "-" for standard input, or the path of a pipe or a file."""

    def __init__(self, source: str, timeout: float) -> None:
        """After `timeout` seconds without a frame, the picture counts as lost."""
        self.timeout, self._format = timeout, None
        self._address: str | Path
        if source.isdecimal() or source.startswith(("/dev/video", "/dev/v4l/")):
            self._address, self._format = f"/dev/video{source}" if source.isdecimal() else source, "v4l2"
        elif re.match(r"\w+://", source):
            self._address = source
        else:
            self._address = "pipe:0" if source == "-" else Path(source)
        self.is_file = os.path.isfile(0 if source == "-" else source)  # noqa: PTH113 (it never raises)
        self.reconnects = isinstance(self._address, str) and source != "-"
        self._latest: tuple[float, float] | None = None  # a frame's time, and when it came

    def connect(self) -> Iterator[Stretch]:
        """The stretches of one connection. Read each to its end before the next. Either may raise VideoError."""
        try:
            container = self._open()
        except (av.FFmpegError, OSError) as error:
            raise _failure("cannot be opened", error) from None
        with container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise VideoError("the source has no video that PyAV can decode")
            stream = container.streams.video[0]
            for _, numbered in itertools.groupby(self._timed(container), lambda each: each[0]):
                frames = (each[1:] for each in numbered)
                first = list(itertools.islice(frames, SAMPLED_FRAMES))
                fps = _frame_rate([seconds for _, seconds in first], float(stream.guessed_rate or 0))
                aspect = float(stream.sample_aspect_ratio or 1)
                yield Stretch(first, frames, fps, aspect)

    def _open(self) -> InputContainer:
        if isinstance(self._address, Path):
            return open_container(self._address, **OPTIONS)
        timeout = (2 * self.timeout, self.timeout) if self.reconnects else None
        options = OPTIONS | LIMITS
        return av.open(self._address, format=self._format, options=options, timeout=timeout, metadata_errors="replace")

    def _timed(self, container: InputContainer) -> Iterator[tuple[int, av.VideoFrame, float]]:
        """Each frame, between the number of its stretch and its time. Time goes on where the frames' clock restarts."""
        # Motion JPEG has no clock, and FFmpeg makes one up at 25 frames/s.
        has_clock = self.is_file or not re.search("jpeg|_pipe", container.format.name)
        rate = float(container.streams.video[0].codec_context.framerate or 25)
        stretch, origin = 0, None
        for index, frame in enumerate(self._decoded(container)):
            now = time.monotonic()
            stamp = now if not has_clock else index / rate if frame.pts is None else frame.time
            latest, came = self._latest or (0.0, now)
            if origin is None or stamp - origin < latest - LONGEST_REORDERING:
                origin = stamp - latest - (now - came)
                stretch += 1
            stretch += stamp - origin - latest > self.timeout
            self._latest = stamp - origin, now
            yield stretch, frame, stamp - origin

    def _decoded(self, container: InputContainer) -> Iterator[av.VideoFrame]:
        stream = container.streams.video[0]
        stream.codec_context.options = dict(LIMITS)
        stream.codec_context.thread_type = "SLICE"  # threads that take a frame each hold as many back
        position = 0
        try:
            for packet in container.demux(stream):
                position = packet.pos or position
                try:
                    yield from packet.decode()
                except av.FFmpegError:  # a glitch, or a start between key frames
                    continue
        except (av.FFmpegError, OSError) as error:
            if "mp4" in container.format.name and not (self.is_file or self.reconnects):
                raise VideoError("an MP4 file with its index at the end cannot be piped. Give its name.") from None
            raise _failure("broke off", error) from None
        # A recording on a web server would be played again and again. Cameras state no size, or one out of reach.
        self.reconnects &= not 0 < (container.size or 0) < 2 * position


def _failure(what: str, error: av.FFmpegError | OSError) -> VideoError:
    return VideoError(
        f"the source {what}: {'it does not answer' if isinstance(error, av.ExitError) else error.strerror}"
    )


def _frame_rate(times: list[float], stated: float) -> float:
    if len(stamps := sorted({round(seconds * 1e6) for seconds in times})) < 2:
        return stated or 25.0
    measured = mean_rate(stamps, 1e-6)
    return borne_out([stated], measured) or measured
