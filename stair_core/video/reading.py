"""Reading a video, which is a file or a folder of frames, as a frame spec asks."""

import functools
import itertools
import os
import statistics
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from stair_core.content import file_state
from stair_core.parallel.pool import check_stop
from stair_core.streams import MAX_SIDE, FrameSpec, Pixels, Size, Span, plain
from stair_core.video.bars import WHOLE, Box, find_picture, may_have_bars
from stair_core.video.decoding import Decoder, Timed, open_file
from stair_core.video.errors import VideoError, check_size
from stair_core.video.folders import FrameFolder
from stair_core.video.pictures import Converter

AS_STORED = FrameSpec(short_side=None, max_fps=None)
BAR_SAMPLES = 5  # frames in which bars are looked for
BAR_SIDE = 540  # their short side, at most
RATE_SAMPLES = 32  # videos


@dataclass(frozen=True)
class VideoInfo:
    """As a player shows it. `read_frames` gives `spec.rate(fps)` frames a second."""

    width: int
    height: int
    fps: float
    seconds: float | None  # as stated, which may be wrong
    start: float = 0.0  # when the first frame is shown


def probe(path: Path) -> VideoInfo:
    """Read the header and the first frame, which carries the orientation. Later damage goes unseen."""
    with _open(path) as video:
        frame, start = next(video.frames())
        height, width = _checked_size(video, frame)
        return VideoInfo(width, height, video.fps, video.seconds, start)


def verify(path: Path, span: Span | None = None) -> VideoInfo:
    """`probe`, after decoding every frame of the video or the span. `seconds` is then measured."""
    with _open(path) as video:
        frames = _within(video, video.fps, span)
        frame, start = next(frames)
        height, width = _checked_size(video, frame)
        return VideoInfo(width, height, video.fps, (1 + sum(1 for _ in frames)) / video.fps, start)


def lasts_over(path: Path, seconds: float) -> bool:
    """Whatever duration the video states. Nothing is decoded."""
    with _open(path) as video:
        return video.lasts_over(seconds)


def read_frames(path: Path, spec: FrameSpec, span: Span | None = None) -> Generator[Pixels, None, None]:
    """Stream at least one frame, each (H, W, 3). A video that is cut off raises VideoError after its last frame."""
    with closing(timed_frames(path, spec, span)) as frames:
        yield from (pixels for _, pixels in frames)


def timed_frames(path: Path, spec: FrameSpec, span: Span | None = None) -> Generator[tuple[float, Pixels], None, None]:
    """`read_frames`, with the time in seconds at which a player shows each. A repeated frame is the same array."""
    with closing(decoded_frames(path, spec, span)) as frames:
        shown = None
        for time, frame, convert in frames:
            if frame is not shown:
                try:
                    shown, pixels = frame, convert(frame)
                except av.FFmpegError as error:
                    frames.throw(error)  # where the video's errors get their message
            yield time, pixels


def decoded_frames(
    path: Path, spec: FrameSpec, span: Span | None = None, for_thumbnails: bool = False
) -> Generator[tuple[float, av.VideoFrame, Converter], None, None]:
    """`timed_frames` for a caller that needs few as pixels: each time, FFmpeg's frame, and what converts that."""
    with _open(path) as video:
        if for_thumbnails and isinstance(video, Decoder):
            video.skip_deblocking()
        rate = spec.rate(video.fps)
        convert = None
        for frame, time in _within(video, None if spec.max_fps is None and rate == video.fps else rate, span):
            check_stop()
            if convert is None:
                box = _find_picture(video, frame, span) if spec.crop_bars else WHOLE
                convert = Converter(frame, spec, video.pixel_aspect, box)
                check_size(path, *convert.size)
            yield time, frame, convert


def needs_adapting(path: Path, spec: FrameSpec, span: Span | None = None) -> bool:
    """Whether the spec's `usual_fps` or `crop_bars` makes any difference to this video."""
    with _open(path) as video:
        if spec.rate(video.fps) != plain(spec).rate(video.fps):
            return True
        return spec.crop_bars and _find_picture(video, next(_within(video, video.fps, span))[0], span) != WHOLE


def training_rate(paths: Sequence[Path]) -> float:
    """The usual rate at which these videos are read, from a fixed sample of them."""
    rates = []
    for path in paths[:: max(len(paths) // RATE_SAMPLES, 1)]:
        with suppress(VideoError), _open(path) as video:  # the caller names unreadable videos when it reads them
            rates.append(FrameSpec().rate(video.fps))
    return round(statistics.median_low(rates or [FrameFolder.fps]), 2)


def _open(path: Path) -> AbstractContextManager[Decoder | FrameFolder]:
    return nullcontext(FrameFolder(path)) if os.path.isdir(path) else open_file(path)  # noqa: PTH112 (it never raises)


def _checked_size(video: Decoder | FrameFolder, first: av.VideoFrame) -> Size:
    size = Converter(first, AS_STORED, video.pixel_aspect).size
    check_size(video.path, *size)
    return size


def _within(video: Decoder | FrameFolder, rate: float | None, span: Span | None) -> Iterator[Timed]:
    """The frames whose times are nearest to the span's start, and to all after it but its end."""
    if span is None:
        yield from video.frames(rate)
        return
    half, found = 0.499 / (rate or video.fps), False
    for frame, time in video.frames(rate, span):  # to the end, where damage is reported
        if time >= span[0] - half and (time < span[1] - half or not found):
            found = True
            yield frame, time
    if not found:
        length = f", which is at {video.seconds:.1f} s" if video.seconds else ""
        raise VideoError(f"{video.path}: {span[0]:g} s is past its end{length}. Correct the start, in seconds.")


def _find_picture(video: Decoder | FrameFolder, first: av.VideoFrame, span: Span | None) -> Box:
    """From frames all over the video or the span, since it may open on a title or fade in."""
    look = _looker(first, video.pixel_aspect)
    check_size(video.path, *look.size)
    if not may_have_bars(look(first)):
        return WHOLE
    return _sampled_picture(video.path, file_state(video.path), span)


@functools.lru_cache(maxsize=4096)
def _sampled_picture(path: Path, state: str, span: Span | None) -> Box:
    """Remembered for the file's `state`, since each stream asks twice, and seeking takes longer than decoding."""
    with _open(path) as video:
        first = next(_within(video, video.fps, span))[0]
        look, (start, end) = _looker(first, video.pixel_aspect), span or (0, video.seconds or BAR_SAMPLES)
        samples = [look(first)]
    for time in np.linspace(start, end, BAR_SAMPLES, endpoint=False)[1:].tolist():
        with suppress(VideoError), _open(path) as other:  # damage is for the pass itself to report
            samples.append(look(next(_within(other, other.fps, (time, time)))[0]))
    return find_picture(samples)


def _looker(first: av.VideoFrame, pixel_aspect: float) -> Converter:
    """To the size at which bars are looked for."""
    return Converter(first, FrameSpec(min(first.height, first.width, BAR_SIDE)), pixel_aspect)


def scale_frames(frames: Iterable[Pixels], spec: FrameSpec) -> Iterator[Pixels]:
    """Scale a caller's RGB frames as `read_frames` scales a file's. They have no times, so all are kept.

    Bars are looked for in the first few, since the others may not exist yet.
    """
    rest = map(_as_frame, frames)
    first = list(itertools.islice(rest, BAR_SAMPLES if spec.crop_bars else 1))
    if not first:
        raise VideoError("a video needs at least one frame, and none was given")
    yield from map(live_converter(first, spec), itertools.chain(first, rest))


def live_converter(first: Sequence[av.VideoFrame], spec: FrameSpec, pixel_aspect: float = 1.0) -> Converter:
    """For a video of which only the `first` frames exist yet."""
    look = _looker(first[0], pixel_aspect)
    convert = Converter(first[0], spec, pixel_aspect, find_picture(map(look, first)) if spec.crop_bars else WHOLE)
    if max(convert.size) > MAX_SIDE:
        size = f"{first[0].width}x{first[0].height}"
        raise VideoError(f"frames of {size} would be over the limit of {MAX_SIDE} pixels a side")
    return convert


def _as_frame(pixels: Pixels) -> av.VideoFrame:
    """A copy, so that the caller may reuse its buffer."""
    pixels = np.asarray(pixels)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise VideoError(f"each frame must be RGB uint8 of shape (H, W, 3), not {pixels.dtype} {pixels.shape}")
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")


def peek_size(frames: Iterator[Pixels]) -> tuple[Size, Iterator[Pixels]]:
    """The frames' size, and all the frames."""
    first = next(frames)
    return (first.shape[0], first.shape[1]), itertools.chain([first], frames)
