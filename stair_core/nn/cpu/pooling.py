"""Max pooling."""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stair_core.jit import kernel
from stair_core.nn.backend import Geometry, Ints
from stair_core.nn.cpu.arrays import Array, as_volume, volume_window
from stair_core.nn.cpu.simd import Emitter, at
from stair_core.nn.cpu.threads import parallel


class Saved(NamedTuple):
    shape: Ints
    winners: Array  # for each output, the pixel of its sample that it came from


def max_pool_forward(x: Array, window: Geometry, keep: bool) -> tuple[Array, Saved | None]:
    shape = (len(x), *window.out_size(x.shape[1:-1]), x.shape[-1])
    y, winners = np.empty(shape, x.dtype), np.empty(shape, np.int32)
    arrays, moves = (as_volume(y), as_volume(winners), as_volume(x)), volume_window(window)[:3]
    cycles = y.size * math.prod(window.ksize) / 3
    parallel(math.prod(shape[:-2]), cycles, lambda lines: _pool(*arrays, moves, lines.start, lines.stop))
    return y, Saved(x.shape, winners) if keep else None


@kernel
def _pool(y: Array, winners: Array, x: Array, moves: tuple[Ints, ...], first_line: int, last_line: int) -> None:
    (ksize, stride, pad), (_, depth, height, length, channels) = moves, x.shape
    pixels = np.empty(ksize[0] * ksize[1] * ksize[2], np.intp)
    for line in range(first_line, last_line):
        rest, oy = divmod(line, y.shape[2])
        n, oz = divmod(rest, y.shape[1])
        sample, z0, y0 = at(x, n * depth * height * length * channels), oz * stride[0] - pad[0], oy * stride[1] - pad[1]
        for ox in range(y.shape[3]):
            count, x0, output = 0, ox * stride[2] - pad[2], (line * y.shape[3] + ox) * channels
            for i in range(max(z0, 0), min(z0 + ksize[0], depth)):
                for j in range(max(y0, 0), min(y0 + ksize[1], height)):
                    for k in range(max(x0, 0), min(x0 + ksize[2], length)):
                        pixels[count] = (i * height + j) * length + k
                        count += 1
            _maximum(at(y, output), at(winners, output), sample, at(pixels, 0), count, channels)


@intrinsic
def _maximum(_: Any, best: Any, winner: Any, sample: Any, pixels: Any, count: Any, channels: Any) -> Any:
    """For each channel, the first largest value among the pixels listed, and its pixel. A NaN wins."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit, (best_at, winner_at, sample_at, pixels_at, count, channels) = Emitter(context, builder, best.dtype), args
        numbers, done = Emitter(context, builder, winner.dtype), emit.counter()
        for lanes in (2 * emit.lanes, emit.lanes, 1):
            with emit.steps(done, lanes, channels) as channel:

                def candidate(i: Any, lanes: int = lanes, channel: Any = channel) -> tuple[Any, Any]:
                    pixel = builder.load(builder.gep(pixels_at, [i]))
                    values = builder.gep(sample_at, [builder.add(builder.mul(pixel, channels), channel)])
                    emit.prefetch(builder.gep(values, [builder.shl(channels, channels.type(2))]))
                    narrow = builder.bitcast(builder.trunc(pixel, numbers.element), ir.VectorType(numbers.element, 1))
                    return emit.load(values, i.type(0), lanes), numbers.spread(narrow, lanes)

                leader = [cgutils.alloca_once_value(builder, part) for part in candidate(count.type(0))]
                with emit.steps(emit.counter(1), 1, count) as i:
                    value, pixel = candidate(i)
                    larger = builder.fcmp_ordered(">", value, builder.load(leader[0]))
                    better = builder.or_(larger, builder.fcmp_unordered("uno", value, value))
                    for kept, new in zip(leader, (value, pixel), strict=True):
                        builder.store(builder.select(better, new, builder.load(kept)), kept)
                emit.store(builder.load(leader[0]), best_at, channel)
                numbers.store(builder.load(leader[1]), winner_at, channel)

    return types.void(best, winner, sample, pixels, types.intp, types.intp), build


def max_pool_backward(saved: Saved, gy: Array) -> Array:
    gx, shape = np.empty(saved.shape, gy.dtype), (len(gy), -1, gy.shape[-1])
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
