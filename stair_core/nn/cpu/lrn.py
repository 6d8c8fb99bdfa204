"""Local response normalisation. The backward pass computes the sums again, which is quicker than fetching them."""

import functools
from typing import NamedTuple

import numpy as np

from stair_core.jit import kernel
from stair_core.nn.backend import Normalization
from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.simd import at
from stair_core.nn.cpu.threads import parallel

BLOCK = 1024  # elements handled together


class Saved(NamedTuple):
    x: Array
    lrn: Normalization


def lrn_forward(x: Array, lrn: Normalization, keep: bool) -> tuple[Array, Saved | None]:
    return _run(x, x[:0], lrn), Saved(x, lrn) if keep else None


def lrn_backward(saved: Saved, gy: Array) -> Array:
    return _run(saved.x, gy, saved.lrn)


def _run(x: Array, gy: Array, lrn: Normalization) -> Array:
    result = np.empty(x.shape, x.dtype)
    out, x, gy = (array.reshape(-1, x.shape[-1]) for array in (result, x, gy))
    constants = tuple(map(x.dtype.type, (lrn.k, lrn.alpha, lrn.beta, -2 * lrn.alpha * lrn.beta)))
    parallel(len(x), 3 * x.size, lambda share: _lrn(out[share], x[share], gy[share], lrn.n // 2, constants))
    return result


@kernel
def _window_sums(sums: Array, values: Array, half: int) -> None:
    if half == 2:  # the usual value, in one pass
        for i in range(len(sums)):
            sums[i] = values[i] + values[i + 1] + values[i + 2] + values[i + 3] + values[i + 4]
        return
    for i in range(len(sums)):
        sums[i] = values[i]
    for offset in range(1, 2 * half + 1):
        later = at(values, offset)
        for i in range(len(sums)):
            sums[i] += later[i]


@functools.partial(kernel, fastmath={"afn", "arcp", "contract", "ninf"})  # which allows a quick reciprocal root
def _powers(power: Array, sums: Array, k: float, alpha: float, beta: float) -> None:
    """With base = k + alpha * sums, this sets power to base^-beta, and sums to 1 / base."""
    one = sums.dtype.type(1)
    if beta == 0.75:  # the usual value, for which square roots are ten times quicker
        for i in range(len(sums)):
            root = one / np.sqrt(k + alpha * sums[i])
            sums[i] = root * root
            power[i] = root * root * (one / np.sqrt(root))
    else:
        for i in range(len(sums)):
            sums[i] = one / (k + alpha * sums[i])
            power[i] = sums[i] ** beta


@kernel
def _lrn(out: Array, x: Array, gy: Array, half: int, constants: tuple[float, ...]) -> None:
    """The output, or the gradient of x if there is a `gy`."""
    (k, alpha, beta, factor), channels = constants, x.shape[1]
    # Zeros between the pixels of a block let one long loop sum all their windows.
    pitch = channels + half
    pixels = max(1, BLOCK // pitch)
    padded = np.zeros(pixels * pitch + 2 * half, x.dtype)
    base, power = np.empty(pixels * pitch, x.dtype), np.empty(pixels * pitch, x.dtype)
    for first in range(0, len(x), pixels):
        count = min(pixels, len(x) - first)
        for p in range(count):
            value, term = at(x, (first + p) * channels), at(padded, p * pitch + half)
            for c in range(channels):
                term[c] = value[c] * value[c]
        _window_sums(base, padded, half)
        _powers(power, base, k, alpha, beta)
        if len(gy):
            for p in range(count):
                value, g = at(x, (first + p) * channels), at(gy, (first + p) * channels)
                term, scale, inverse = at(padded, p * pitch + half), at(power, p * pitch), at(base, p * pitch)
                for c in range(channels):
                    term[c] = g[c] * value[c] * scale[c] * inverse[c]
            _window_sums(base, padded, half)
        for p in range(count):
            value, result, scale = at(x, (first + p) * channels), at(out, (first + p) * channels), at(power, p * pitch)
            if len(gy):
                g, sums = at(gy, (first + p) * channels), at(base, p * pitch)
                for c in range(channels):
                    result[c] = g[c] * scale[c] + factor * value[c] * sums[c]
            else:
                for c in range(channels):
                    result[c] = value[c] * scale[c]
