"""The primitives that kernels are written in, as they act on one pixel. Each back end replaces what it must."""

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from stair_core.jit import VECTOR_BYTES

Planes = NDArray[np.float32]  # (items, channels, height, width), from `allocate`
At = tuple[int, int, int]  # item, y, x
Pair = tuple[float, float]
Four = tuple[float, float, float, float]
Number = TypeVar("Number", int, float)

LANES = VECTOR_BYTES // 4


def allocate(xp: Any, items: int, channels: int, height: int, width: int) -> Planes:
    """Unfilled planes with room around each row, since a vector may start before a row or end after it."""
    pitch = (width // LANES + 2) * LANES
    memory = xp.empty(items * channels * height * pitch + 3 * LANES, np.float32)
    address = memory.ctypes.data if xp is np else 0  # CuPy's arrays are aligned already
    start = LANES + -(address // 4) % LANES
    # A row's channels lie side by side. Whole planes are often a multiple of 4 KB apart, and evict each other.
    rows = memory[start : start + memory.size - 3 * LANES].reshape(items, height, channels, pitch)
    return rows.transpose(0, 2, 1, 3)[..., :width]


def cleared(planes: Any) -> Planes:
    """The planes, with zeros in them and in the room around their rows."""
    planes.base.fill(0)
    return planes


def sqrt(a: float) -> float:
    return math.sqrt(a)


def floor(a: float) -> float:
    return float(math.floor(a))


def minimum(a: Number, b: Number) -> Number:
    """`b` if `a` is NaN, as in `maximum`: so a clamped position is always safe to read at."""
    return a if a < b else b


def maximum(a: Number, b: Number) -> Number:
    return a if a > b else b


def select(condition: bool, a: float, b: float) -> float:
    return a if condition else b


def real(a: float) -> Any:
    """A constant or an integer, as the type that pixels have."""
    return np.float32(a)


def integer(a: float) -> Any:
    return np.int32(a)


def column(x: int) -> float:
    return real(x)


def my_rows() -> tuple[int, int]:
    """The first and the step of this thread's rows, counted through all items."""
    return 0, 1


def my_columns() -> tuple[int, int]:
    return 0, 1


def extent(planes: Planes) -> tuple[int, int, int]:
    """Items, height, width."""
    return integer(planes.shape[0]), integer(planes.shape[2]), integer(planes.shape[3])


def load(planes: Planes, channel: int, at: At) -> float:
    return planes[at[0], channel, at[1], at[2]]


def store(planes: Planes, channel: int, at: At, value: float) -> None:
    planes[at[0], channel, at[1], at[2]] = value


def near(planes: Planes, channel: int, at: At, dy: int, dx: int) -> float:
    """A neighbour of a pixel, with the border repeated."""
    _items, height, width = extent(planes)
    y = minimum(maximum(at[1] + dy, 0), height - 1)
    x = minimum(maximum(at[2] + dx, 0), width - 1)
    return planes[at[0], channel, y, x]


def taps(planes: Planes, item: int, channel: int, y: float, x: float, dy: int) -> Four:
    """Four pixels from the whole-numbered (y + dy, x) rightwards. Those past the end of the row are arbitrary."""
    at = (item, integer(y) + dy, integer(x))
    return (
        load(planes, channel, at),
        near(planes, channel, at, 0, 1),
        near(planes, channel, at, 0, 2),
        near(planes, channel, at, 0, 3),
    )
