"""Making and viewing the arrays that the kernels work on."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from stair_core.nn.backend import Geometry, Ints
from stair_core.nn.cpu.threads import parallel

Array = NDArray[Any]


def zeros(shape: Ints, dtype: DTypeLike) -> Array:
    array = np.empty(shape, dtype)
    flat = array.reshape(-1)
    parallel(flat.size, flat.size, lambda share: flat[share].fill(0))
    return array


def as_volume(x: Array) -> Array:
    """(N, Z, Y, X, C), where an image is one slice deep."""
    return x if x.ndim == 5 else x[:, None]


def volume_window(window: Geometry) -> Geometry:
    if len(window.ksize) == 3:
        return window
    return Geometry((1, *window.ksize), (1, *window.stride), (0, *window.pad), window.cover_all)


class Rows:
    """Views of (..., C) arrays as rows of several pixels each, since a loop over a few channels would be slow."""

    def __init__(self, x: Array) -> None:
        self.channels, self.dtype = x.shape[-1], x.dtype
        self.pixels = math.gcd(x.size // self.channels, 1 << (256 // self.channels).bit_length())
        self.count = x.size // (self.pixels * self.channels)

    def of(self, x: Array) -> Array:
        return x.reshape(self.count, self.pixels * self.channels)

    def spread(self, values: Array | float) -> Array:
        """A row, from one value for each channel."""
        row = np.empty((self.pixels, self.channels), self.dtype)
        row[:] = values
        return row.reshape(-1)

    def total(self, sums: list[Array]) -> Array:
        """One value for each channel, from each thread's rows of sums."""
        return np.sum(sums, axis=0).reshape(*sums[0].shape[:-1], self.pixels, self.channels).sum(axis=-2)
