"""Layers that treat each element on its own, each in one pass over memory."""

from typing import Any

import numpy as np

from stair_core.jit import kernel
from stair_core.nn.backend import splitmix
from stair_core.nn.cpu.arrays import Array, Rows, as_volume
from stair_core.nn.cpu.threads import parallel


def normalize(pixels: Array, scale: Array, shift: Array, dtype: Any) -> Array:
    y = np.empty(pixels.shape, dtype)
    source, target = as_volume(pixels), as_volume(y)
    parallel(len(y), 2 * y.size, lambda share: _normalize(target[share], source[share], scale[share], shift[share]))
    return y


@kernel
def _normalize(y: Array, pixels: Array, scale: Array, shift: Array) -> None:
    for n in range(y.shape[0]):
        for i in range(y.shape[1]):
            for j in range(y.shape[2]):
                for c in range(y.shape[4]):
                    a, b = scale[n, c], shift[n, c]
                    for k in range(y.shape[3]):
                        y[n, i, j, k, c] = pixels[n, i, j, k, c] * a + b


def affine(y: Array, x: Array, scale: Array | None, shift: Array | None, residual: Array | None, relu: bool) -> None:
    """y = relu?(x * scale + shift + residual), for each channel's scale and shift. y may be x."""
    rows = Rows(x)
    y, x = rows.of(y), rows.of(x)
    scale, shift = rows.spread(1 if scale is None else scale), rows.spread(0 if shift is None else shift)
    other, floor = x[:0] if residual is None else rows.of(residual), x.dtype.type(0 if relu else -np.inf)
    parallel(rows.count, x.size, lambda share: _affine(y[share], x[share], scale, shift, other[share], floor))


@kernel
def _affine(y: Array, x: Array, scale: Array, shift: Array, residual: Array, floor: float) -> None:
    # Going through a row of our own lets the compiler use vectors even when y is x.
    row = np.empty_like(scale)
    for i in range(len(x)):
        for j in range(len(row)):
            row[j] = x[i, j] * scale[j] + shift[j]
        if len(residual):
            for j in range(len(row)):
                row[j] += residual[i, j]
        for j in range(len(row)):
            y[i, j] = floor if row[j] < floor else row[j]  # unlike max, this lets a NaN through


def bias_relu_backward(gy: Array, y: Array | None, need_bias: bool) -> tuple[Array, Array | None]:
    if y is None and not need_bias:
        return gy, None
    rows, g = Rows(gy), gy if y is None else np.empty(gy.shape, gy.dtype)
    target, source, output = rows.of(g), rows.of(gy), rows.of(gy)[:0] if y is None else rows.of(y)
    sums = parallel(rows.count, g.size, lambda share: _gate(target[share], source[share], output[share], need_bias))
    return g, rows.total(sums).astype(gy.dtype) if need_bias else None


@kernel
def _gate(g: Array, gy: Array, y: Array, need_sums: bool) -> Array:
    sums, zero = np.zeros(g.shape[1]), g.dtype.type(0)
    for i in range(len(g)):
        if len(y):
            for j in range(g.shape[1]):
                value = gy[i, j]
                g[i, j] = value if y[i, j] > zero else zero
        if need_sums:
            for j in range(g.shape[1]):
                sums[j] += g[i, j]
    return sums


def dropout(x: Array, seeds: Array, ratio: float) -> Array:
    y, scale, threshold = np.empty(x.shape, x.dtype), x.dtype.type(1 / (1 - ratio)), np.uint64(int(ratio * 2**32))
    parallel(len(x), 4 * x.size, lambda share: _dropout(y[share], x[share], seeds[share], scale, threshold))
    return y


_splitmix = kernel(splitmix)


@kernel
def _dropout(y: Array, x: Array, seeds: Array, scale: float, threshold: int) -> None:
    for n in range(len(x)):
        for i in range(x.shape[1]):
            kept = _splitmix(seeds[n], np.uint64(i)) >> np.uint64(32) >= threshold
            y[n, i] = x[n, i] * scale if kept else 0
