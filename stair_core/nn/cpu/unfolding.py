"""Inference with few pixels and many weights, as in a ResNet's last stage on one clip.

Rearranging the weights would take longer than multiplying by them. So they stay where they lie, and each pixel's window
is copied in their order.
"""

import functools
import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stair_core.nn.backend import Geometry, Ints
from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.products import product

MOST_PIXELS, LEAST_WEIGHTS = 32, 1 << 20


def suits(x: Array, w: Array, window: Geometry) -> bool:
    return len(x) * math.prod(window.out_size(x.shape[1:-1])) <= MOST_PIXELS and w.size >= LEAST_WEIGHTS


def forward(x: Array, w: Array, window: Geometry) -> Array:
    places = _places(x.shape[:-1], window)
    planes = np.zeros((x.shape[-1], 1 + math.prod(x.shape[:-1])), x.dtype)
    planes[:, 1:] = x.reshape(-1, x.shape[-1]).T
    y = product(w.reshape(len(w), -1), planes.take(places, axis=1).reshape(w[0].size, -1))
    return y.T.copy().reshape(len(x), *window.out_size(x.shape[1:-1]), len(w))


@functools.lru_cache(maxsize=64)
def _places(shape: Ints, window: Geometry) -> Array:
    """(taps, output pixels): the input pixel, counted from 1. Padding is 0."""
    numbers = np.pad(1 + np.arange(math.prod(shape)).reshape(shape), [(0, 0), *((pad, pad) for pad in window.pad)])
    windows = sliding_window_view(numbers, (1, *window.ksize))[:, *(slice(None, None, s) for s in window.stride)]
    return windows.reshape(-1, math.prod(window.ksize)).T.copy()
