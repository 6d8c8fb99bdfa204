"""Layer sizes of a network that is narrower than the paper's, or sees smaller frames."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from stair_core.errors import UsageError


class LayerShape(NamedTuple):
    """The geometry of a convolution or a pooling."""

    ksize: int
    stride: int
    pad: int = 0
    cover_all: bool = False  # round the output size up


def scaled(channels: int, width: float) -> int:
    """`channels` times `width`, rounded up to the multiple of 8 that vector units and tensor cores want."""
    return 8 * math.ceil(channels * width / 8)


def output_side(size: int, layers: Iterable[LayerShape]) -> int:
    """The side of the feature map that `layers` leave of a square input."""
    side = size
    for ksize, stride, pad, cover_all in layers:
        side = (side + 2 * pad - ksize + (stride - 1) * cover_all) // stride + 1
        if side < 1:
            raise UsageError(f"this network's pooling leaves nothing of a {size}-pixel input. Use 64 pixels or more.")
    return side
