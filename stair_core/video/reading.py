"""Reading a video as a frame spec asks."""

import itertools
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from stair_core.streams import MAX_SIDE, FrameSpec, Pixels, Size
from stair_core.video.decoding import Decoder, VideoError, open_video
from stair_core.video.pictures import Converter


@dataclass(frozen=True)
class VideoInfo:
    """As a player shows it. `read_frames` gives min(fps, max_fps) frames a second."""

    width: int
    height: int
    fps: float
    seconds: float | None  # as stated, which may be wrong


def probe(path: Path) -> VideoInfo:
    """Read the header and the first frame, which carries the orientation. Later damage goes unseen."""
    with open_video(path) as decoder:
        height, width = _converter(decoder, next(decoder.frames()), FrameSpec(short_side=None)).size
        return VideoInfo(width, height, decoder.fps, decoder.seconds)


def verify(path: Path) -> VideoInfo:
    """`probe`, after decoding every frame. `seconds` is then measured."""
    with open_video(path) as decoder:
        frames = decoder.frames(decoder.fps)
        height, width = _converter(decoder, next(frames), FrameSpec(short_side=None)).size
        return VideoInfo(width, height, decoder.fps, (1 + sum(1 for _ in frames)) / decoder.fps)


def read_frames(path: Path, spec: FrameSpec) -> Generator[Pixels, None, None]:
    """Stream at least one frame, each (H, W, 3). A video that is cut off raises VideoError after its last frame."""
    with open_video(path) as decoder:
        convert = None
        for frame in decoder.frames(spec.max_fps and min(decoder.fps, spec.max_fps)):
            convert = convert or _converter(decoder, frame, spec)
            yield convert(frame)


def _converter(decoder: Decoder, first: av.VideoFrame, spec: FrameSpec) -> Converter:
    convert = Converter(first, spec, float(decoder.stream.sample_aspect_ratio or 1))
    decoder.check_size(*convert.size)
    return convert


def scale_frames(frames: Iterable[Pixels], spec: FrameSpec) -> Iterator[Pixels]:
    """Scale a caller's RGB frames as `read_frames` scales a file's. They have no times, so all are kept."""
    convert = None
    for pixels in map(np.asarray, frames):
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise VideoError(f"each frame must be RGB uint8 of shape (H, W, 3), not {pixels.dtype} {pixels.shape}")
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
        convert = convert or Converter(frame, spec)
        if max(convert.size) > MAX_SIDE:
            raise VideoError(f"frames of shape {pixels.shape} would be over the limit of {MAX_SIDE} pixels a side")
        yield convert(frame)
    if convert is None:
        raise VideoError("a video needs at least one frame, and none was given")


def peek_size(frames: Iterator[Pixels]) -> tuple[Size, Iterator[Pixels]]:
    """The frames' size, and all the frames."""
    first = next(frames)
    return (first.shape[0], first.shape[1]), itertools.chain([first], frames)
