"""Flow as bytes: quantised to uint8, and stored as one grey JPEG with dx above dy."""

from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from stair_core.pictures import jpeg
from stair_core.streams import MAX_SIDE, Pixels

ZERO = 128
BLOCK = 8  # JPEG's


def quantise(flow: Any, bound: float) -> Any:
    """128 + round(127 v / bound), clipped at the bound, so that zero is exact. For NumPy and CuPy arrays."""
    levels = flow * np.float32(127 / bound)
    levels.clip(-127, 127, out=levels)
    np.rint(levels, out=levels)
    levels += ZERO
    return levels.astype(np.uint8)


def dequantise(levels: Pixels, bound: float) -> NDArray[np.float32]:
    return (levels.astype(np.float32) - ZERO) * np.float32(bound / 127)


def encode(levels: Pixels, quality: int) -> bytes:
    """A quantised field (2, H, W). The record is a JPEG file and one more byte: the rows of padding under dx and dy."""
    # Padding to whole blocks keeps dx out of dy.
    padding = -levels.shape[1] % BLOCK
    padded = np.pad(levels, ((0, 0), (0, padding), (0, 0)), "edge") if padding else levels
    image = padded.reshape(-1, levels.shape[2])
    if min(levels.shape[1:]) < jpeg.SMALLEST_MARKED:
        return encode_grey(image, quality) + bytes([padding])
    # simplejpeg writes no restart markers. OpenCV does, but it rounds otherwise, and so would change the flow.
    strips = [encode_grey(image[top : top + BLOCK], quality) for top in range(0, len(image), BLOCK)]
    return jpeg.stack(strips) + bytes([padding])


def encode_grey(image: Pixels, quality: int) -> bytes:
    return simplejpeg.encode_jpeg(np.ascontiguousarray(image)[..., None], quality, "GRAY", "Gray", fastdct=False)


def decode(record: bytes) -> Pixels:
    """(2, H, W). Raises ValueError for a record that `encode` did not write."""
    rows, width, *_ = simplejpeg.decode_jpeg_header(record)
    if rows % (2 * BLOCK) or record[-1] >= BLOCK or max(rows // 2, width) > MAX_SIDE:
        raise ValueError("this is not a flow record")
    if (levels := jpeg.decode_marked(record, channels=1)) is None:
        levels = simplejpeg.decode_jpeg(record, "GRAY")
    return levels.reshape(2, -1, width)[:, : rows // 2 - record[-1]]
