"""Batch normalisation with the batch's statistics, fused with the shortcut and the ReLU. Sums are in float64."""

from typing import NamedTuple

import numpy as np

from stair_core.jit import kernel
from stair_core.nn.backend import Statistics
from stair_core.nn.cpu.arrays import Array, Rows
from stair_core.nn.cpu.elementwise import affine, bias_relu_backward
from stair_core.nn.cpu.threads import parallel

STREAMS = 4  # distant rows that are summed at once: memory serves several streams faster than one


class Saved(NamedTuple):
    x: Array
    mean: Array
    inverse_std: Array
    scale: Array
    shift: Array
    residual: bool
    relu: bool
    y: Array


def batch_norm_forward(
    x: Array, gamma: Array, beta: Array, running: Statistics, residual: Array | None, relu: bool
) -> tuple[Array, Saved]:
    rows, count = Rows(x), x.size // x.shape[-1]
    mean, square = rows.total(parallel(rows.count, x.size, lambda share: _moments(rows.of(x)[share]))) / count
    var = np.maximum(square - mean**2, 0)
    for average, new in (running.mean, mean), (running.var, var * count / max(count - 1, 1)):
        average += (1 - running.decay) * (new - average)
    inverse_std = 1 / np.sqrt(var + running.eps)
    scale = gamma * inverse_std
    shift = beta - mean * scale
    y = np.empty(x.shape, x.dtype)
    affine(y, x, scale, shift, residual, relu)
    return y, Saved(x, mean, inverse_std, scale, shift, residual is not None, relu, y)


@kernel
def _moments(x: Array) -> Array:
    sums, gap = np.zeros((2, x.shape[1])), -(-len(x) // STREAMS)
    for first in range(gap):
        for j in range(x.shape[1]):
            total = squares = 0.0
            for k in range(STREAMS):
                i = first + k * gap
                value = np.float64(x[min(i, len(x) - 1), j]) * (i < len(x))
                total += value
                squares += value * value
            sums[0, j] += total
            sums[1, j] += squares
    return sums


def batch_norm_backward(saved: Saved, gy: Array) -> tuple[Array, Array, Array, Array | None]:
    rows, count = Rows(gy), gy.size // gy.shape[-1]
    # The ReLU passed what had x * scale + shift > 0, which saves reading y. With a shortcut, only y can tell.
    gate = saved.scale, saved.shift
    if saved.residual or not saved.relu:
        gy, _ = bias_relu_backward(gy, saved.y if saved.relu else None, need_bias=False)
        gate = np.zeros(rows.channels), np.ones(rows.channels)
    x, g, gate = rows.of(saved.x), rows.of(gy), (rows.spread(gate[0]), rows.spread(gate[1]))

    gbeta, products = rows.total(parallel(rows.count, x.size, lambda share: _sums(x[share], g[share], gate)))
    ggamma = (products - saved.mean * gbeta) * saved.inverse_std
    slope = -saved.scale * saved.inverse_std * ggamma / count
    terms = tuple(map(rows.spread, (saved.scale, saved.mean, slope, -saved.scale * gbeta / count)))
    parallel(rows.count, x.size, lambda share: _overwrite_with_gradient(x[share], g[share], gate, terms))
    return saved.x, ggamma.astype(x.dtype), gbeta.astype(x.dtype), gy if saved.residual else None


@kernel
def _sums(x: Array, gy: Array, gate: tuple[Array, Array]) -> Array:
    sums, gap, zero = np.zeros((2, x.shape[1])), -(-len(x) // STREAMS), x.dtype.type(0)
    for first in range(gap):
        for j in range(x.shape[1]):
            total = products = 0.0
            for k in range(STREAMS):
                i = min(first + k * gap, len(x) - 1)
                value, passed = gy[i, j], x[i, j] * gate[0][j] + gate[1][j] > zero
                g = np.float64(value if passed & (i == first + k * gap) else zero)
                total += g
                products += g * x[i, j]
            sums[0, j] += total
            sums[1, j] += products
    return sums


@kernel
def _overwrite_with_gradient(x: Array, gy: Array, gate: tuple[Array, Array], terms: tuple[Array, ...]) -> None:
    (scale, mean, slope, offset), zero = terms, x.dtype.type(0)
    for i in range(len(x)):
        for j in range(x.shape[1]):
            value = gy[i, j]
            g = value if x[i, j] * gate[0][j] + gate[1][j] > zero else zero
            x[i, j] = g * scale[j] + (x[i, j] - mean[j]) * slope[j] + offset[j]
