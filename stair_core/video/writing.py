"""Writing a video that any player or browser shows."""

import itertools
from collections.abc import Iterable
from contextlib import nullcontext
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from stair_core.files import atomic_write
from stair_core.parallel.pool import check_stop
from stair_core.streams import Pixels

_BT601 = 6  # AVCOL_SPC_SMPTE170M
# About the error of "veryfast" at crf 20, in half the time and in files up to 70% larger. The slower presets also
# have mbtree, with which the same frames give other bytes from run to run on some processors.
X264 = {"crf": "22", "preset": "superfast", "x264-params": "b-adapt=0:scenecut=0:weightp=0"}


def write_video(
    target: Path | BinaryIO, frames: Iterable[Pixels | av.VideoFrame], fps: float, count: int | None = None
) -> None:
    """Write at least one frame, RGB or from `Converter.for_writing`, as H.264 in MP4.

    With a `count` that the frames will not exceed, the index comes first in the file, so a browser plays it at once.
    """
    reformatter = VideoReformatter()
    pictures = (frame if isinstance(frame, av.VideoFrame) else _as_yuv(frame, reformatter) for frame in frames)
    first, rate = next(pictures), Fraction(fps).limit_denominator(1001)
    options = {"moov_size": str(2048 + 48 * count)} if count else {}
    opened = atomic_write(target) if isinstance(target, Path) else nullcontext(target)
    with opened as file, av.open(file, "w", format="mp4", container_options=options) as container:
        stream = container.add_stream("libx264", rate, dict(X264))
        stream.height, stream.width, stream.pix_fmt = first.height, first.width, "yuv420p"
        codec = stream.codec_context
        codec.colorspace, codec.color_range = first.colorspace, ColorRange.MPEG
        codec.thread_count = 1  # x264's output depends on its thread count
        for index, frame in enumerate(itertools.chain([first], pictures)):
            check_stop()
            frame.pts, frame.time_base, frame.pict_type = index, 1 / rate, PictureType.NONE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _as_yuv(pixels: Pixels, reformatter: VideoReformatter) -> av.VideoFrame:
    """4:2:0 needs even sides, so an odd one grows by a pixel."""
    height, width = (side + side % 2 for side in pixels.shape[:2])
    frame = reformatter.reformat(
        av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24"),
        width,
        height,
        "yuv420p",
        dst_colorspace=Colorspace.ITU601,
        dst_color_range=ColorRange.MPEG,
        interpolation=Interpolation.BILINEAR | Interpolation.ACCURATE_RND,
        threads=1,
    )
    frame.colorspace = _BT601
    return frame
