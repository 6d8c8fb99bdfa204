"""Max pooling."""

import math
from typing import NamedTuple

import numpy as np

from stair_core.jit import kernel
from stair_core.nn.backend import Ints, Window
from stair_core.nn.cpu.arrays import Array, as_volume, empty, volume_window
from stair_core.nn.cpu.simd import at
from stair_core.nn.cpu.threads import parallel


class Saved(NamedTuple):
    shape: Ints
    winners: Array  # for each output, the pixel of its sample that it came from


def max_pool_forward(x: Array, window: Window, keep: bool) -> tuple[Array, Saved | None]:
    shape = (len(x), *window.out_size(x.shape[1:-1]), x.shape[-1])
    y, winners = empty(shape, x.dtype), empty(shape, np.int32)
    arrays, moves = (as_volume(y), as_volume(winners), as_volume(x)), volume_window(window)[:3]
    cycles = y.size * math.prod(window.ksize) / 2
    parallel(math.prod(shape[:-2]), cycles, lambda lines: _pool(*arrays, moves, lines.start, lines.stop))
    return y, Saved(x.shape, winners) if keep else None


@kernel
def _reach(moves: tuple[Ints, ...], axis: int, output: int, size: int) -> tuple[int, int]:
    ksize, stride, pad = moves
    start = output * stride[axis] - pad[axis]
    return max(start, 0), min(start + ksize[axis], size)


@kernel
def _pool(y: Array, winners: Array, x: Array, moves: tuple[Ints, ...], first_line: int, last_line: int) -> None:
    _, depth, height, length, channels = x.shape
    for line in range(first_line, last_line):
        rest, oy = divmod(line, y.shape[2])
        n, oz = divmod(rest, y.shape[1])
        (z0, z1), (y0, y1) = _reach(moves, 0, oz, depth), _reach(moves, 1, oy, height)
        sample = at(x, n * depth * height * length * channels)
        for ox in range(y.shape[3]):
            x0, x1 = _reach(moves, 2, ox, length)
            best, winner = at(y, (line * y.shape[3] + ox) * channels), at(winners, (line * y.shape[3] + ox) * channels)
            for c in range(channels):
                best[c], winner[c] = -np.inf, (z0 * height + y0) * length + x0
            for i in range(z0, z1):
                for j in range(y0, y1):
                    for k in range(x0, x1):
                        pixel = np.int32((i * height + j) * length + k)
                        values = at(sample, pixel * channels)
                        for c in range(channels):
                            value, old, old_pixel = values[c], best[c], winner[c]
                            better = (value > old) | (value != value)
                            best[c], winner[c] = value if better else old, pixel if better else old_pixel


def max_pool_backward(saved: Saved, gy: Array) -> Array:
    gx, shape = empty(saved.shape, gy.dtype), (len(gy), -1, gy.shape[-1])
    target, source, winners = gx.reshape(shape), gy.reshape(shape), saved.winners.reshape(shape)
    parallel(len(gy), gx.size, lambda share: _unpool(target[share], source[share], winners[share]))
    return gx


@kernel
def _unpool(gx: Array, gy: Array, winners: Array) -> None:
    channels = gy.shape[2]
    for n in range(len(gy)):
        sample = at(gx, n * gx.shape[1] * channels)
        for i in range(gx.shape[1] * channels):
            sample[i] = 0
        for i in range(gy.shape[1]):
            for c in range(channels):
                sample[winners[n, i, c] * channels + c] += gy[n, i, c]
