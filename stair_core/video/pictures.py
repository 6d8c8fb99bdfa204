"""From FFmpeg's frames to upright RGB arrays of one size."""

import struct

import av
import numpy as np
from av.sidedata.sidedata import Type
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from numpy.typing import NDArray

from stair_core.streams import FrameSpec, Pixels
from stair_core.video.bars import WHOLE, Box
from stair_core.video.errors import VideoError
from stair_core.video.hdr import HLG, PQ, tone_mapped

# Without the last two flags, swscale's shortcut for unscaled frames comes out a level too dark.
_FILTER = Interpolation.AREA | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# FFmpeg's numbers of colour matrices.
_UNSPECIFIED, _RESERVED = 2, 3
_UNSUPPORTED = {
    8: "YCgCo",
    10: "BT.2020 with constant luminance",
    11: "SMPTE 2085",
    12: "chromaticity-derived",
    13: "chromaticity-derived with constant luminance",
    14: "ICtCp",
    15: "IPT-C2",
    16: "YCgCo-Re",
    17: "YCgCo-Ro",
}


class ColourError(VideoError):
    """A colour matrix that swscale lacks. The message is to follow the video's name."""


class Converter:
    """Gives every frame the size and orientation that follow from the first, and keeps the `box` of it."""

    def __init__(self, first: av.VideoFrame, spec: FrameSpec, pixel_aspect: float = 1.0, box: Box = WHOLE) -> None:
        if (name := _UNSUPPORTED.get(first.colorspace)) and not first.format.is_rgb:
            raise ColourError(f"has the colour matrix {name}, which FFmpeg's scaler lacks. Convert it to BT.709.")
        # The display matrix moves the pixel at (x, y) to (a x + c y, b x + d y).
        matrix = first.side_data.get(Type.DISPLAYMATRIX)
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix)) if matrix else (1, 0, 0, 0, 1)
        self._transpose = abs(b) > abs(a)
        self._flip_rows, self._flip_columns = (b < 0, c < 0) if self._transpose else (d < 0, a < 0)
        order = -1 if self._transpose else 1
        height, width = (first.height, first.width * pixel_aspect)[::order]
        self.size = spec.scaled(height * (box.bottom - box.top), width * (box.right - box.left))
        # The whole frame is scaled, so far that the box in it has that size.
        height, self._rows = _around(self.size[0], box.top, box.bottom)
        width, self._columns = _around(self.size[1], box.left, box.right)
        self._height, self._width = (height, width)[::order]
        self._as_stored = box == WHOLE and not (self._transpose or self._flip_rows or self._flip_columns)
        self._reformatter = VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> Pixels:
        is_hdr = frame.color_trc in (PQ, HLG)
        pixels: NDArray = self._reformatter.reformat(
            frame,
            self._width,
            self._height,
            "gbrp16le" if is_hdr else "rgb24",  # swscale overflows on its way to rgb48
            src_colorspace=_assumed_matrix(frame, is_hdr),
            interpolation=_FILTER,
            threads=1,
        ).to_ndarray()
        if is_hdr:
            pixels = tone_mapped(pixels, frame.color_trc, frame.color_primaries)
        if self._transpose or self._flip_rows or self._flip_columns:
            import cv2  # four times as fast as NumPy at moving 3-byte pixels

            turned = cv2.transpose(pixels) if self._transpose else pixels
            turned = cv2.flip(turned, 0) if self._flip_rows else turned
            pixels = cv2.flip(turned, 1) if self._flip_columns else turned
        return np.ascontiguousarray(pixels[self._rows, self._columns], np.uint8)

    def for_writing(self, frame: av.VideoFrame) -> av.VideoFrame | Pixels:
        """The picture for `write_video`. An ordinary one stays in YUV, which saves two conversions."""
        ordinary = frame.format.name == "yuv420p" and frame.color_range != ColorRange.JPEG
        if not (self._as_stored and ordinary) or frame.color_trc in (PQ, HLG):
            return self(frame)
        width, height = (side + side % 2 for side in (self._width, self._height))
        scaled = self._reformatter.reformat(frame, width, height, interpolation=Interpolation.AREA, threads=1)
        scaled.colorspace = _assumed_matrix(frame, False) or frame.colorspace
        return scaled


def _around(length: int, start: float, end: float) -> tuple[int, slice]:
    """The side of which the part from `start` to `end` has this length, and that part."""
    side = round(length / (end - start))
    first = min(round(start * side), side - length)
    return side, slice(first, first + length)


def _assumed_matrix(frame: av.VideoFrame, is_hdr: bool) -> Colorspace | None:
    """For a frame that names none. Players take untagged HD for BT.709, and swscale would take it for BT.601."""
    if frame.format.is_rgb or frame.colorspace not in (_UNSPECIFIED, _RESERVED):
        return None
    if is_hdr:
        return Colorspace.BT2020
    return Colorspace.ITU709 if min(frame.width, frame.height) >= 720 else Colorspace.ITU601
