"""From FFmpeg's frames to upright RGB arrays of one size."""

import struct

import av
import numpy as np
from av.sidedata.sidedata import Type
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter
from numpy.typing import NDArray

from stair_core.streams import FrameSpec, Pixels

# Without the last two flags, swscale's shortcut for unscaled frames comes out a level too dark.
_FILTER = Interpolation.AREA | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_UNSPECIFIED = 2  # AVCOL_SPC_UNSPECIFIED


class Converter:
    """Gives every frame the size and orientation that follow from the first."""

    def __init__(self, first: av.VideoFrame, spec: FrameSpec, pixel_aspect: float = 1.0) -> None:
        # The display matrix moves the pixel at (x, y) to (a x + c y, b x + d y).
        matrix = first.side_data.get(Type.DISPLAYMATRIX)
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix)) if matrix else (1, 0, 0, 0, 1)
        self._transpose = abs(b) > abs(a)
        self._flip_rows, self._flip_columns = (b < 0, c < 0) if self._transpose else (d < 0, a < 0)
        self._height, self._width = spec.scaled(first.height, first.width * pixel_aspect)
        self.size = (self._width, self._height) if self._transpose else (self._height, self._width)
        self._reformatter = VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> Pixels:
        # Players take untagged HD for BT.709, and swscale would take it for BT.601.
        untagged_hd = frame.colorspace == _UNSPECIFIED and min(frame.width, frame.height) >= 720
        pixels: NDArray = self._reformatter.reformat(
            frame,
            self._width,
            self._height,
            "rgb24",
            src_colorspace=Colorspace.ITU709 if untagged_hd and not frame.format.is_rgb else None,
            interpolation=_FILTER,
            threads=1,
        ).to_ndarray()
        if self._transpose or self._flip_rows or self._flip_columns:
            import cv2  # four times as fast as NumPy at moving 3-byte pixels

            turned = cv2.transpose(pixels) if self._transpose else pixels
            turned = cv2.flip(turned, 0) if self._flip_rows else turned
            pixels = cv2.flip(turned, 1) if self._flip_columns else turned
        return np.ascontiguousarray(pixels, np.uint8)
