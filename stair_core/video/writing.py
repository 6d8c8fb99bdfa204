"""Writing a video that any player or browser shows."""

from collections.abc import Iterable
from contextlib import nullcontext
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from stair_core.files import atomic_write
from stair_core.parallel.pool import check_stop
from stair_core.streams import Pixels
from stair_core.video.reading import peek_size

_BT601 = 6  # AVCOL_SPC_SMPTE170M


def write_video(target: Path | BinaryIO, frames: Iterable[Pixels], fps: float) -> None:
    """Write at least one RGB frame as H.264 in MP4. 4:2:0 needs even sides, so an odd one grows by a pixel."""
    (height, width), frames = peek_size(iter(frames))
    rate = Fraction(fps).limit_denominator(1001)
    reformatter = VideoReformatter()
    opened = atomic_write(target) if isinstance(target, Path) else nullcontext(target)
    with opened as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"})
        stream.height, stream.width, stream.pix_fmt = height + height % 2, width + width % 2, "yuv420p"
        codec = stream.codec_context
        codec.colorspace, codec.color_range = _BT601, ColorRange.MPEG
        codec.thread_count = 1  # x264's output depends on its thread count
        for index, pixels in enumerate(frames):
            check_stop()
            frame = reformatter.reformat(
                av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24"),
                stream.width,
                stream.height,
                stream.pix_fmt,
                dst_colorspace=Colorspace.ITU601,
                dst_color_range=ColorRange.MPEG,
                interpolation=Interpolation.BILINEAR | Interpolation.ACCURATE_RND,
                threads=1,
            )
            frame.pts, frame.time_base = index, 1 / rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
