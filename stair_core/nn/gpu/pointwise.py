"""Normalising pixels, dropout, and copies in another type or order."""

import math
from typing import Any

import cupy
import numpy as np

from stair_core.nn.backend import GOLDEN, MIX1, MIX2, Array, Ints
from stair_core.nn.gpu.kernel import THREADS, Kernel, pack_size

_NORMALIZE = Kernel(
    "normalize",
    r"""
KERNEL normalize(const uint8* __restrict__ pixels, int64 frames, int64 sn, int64 st, int64 sh, int64 sw, int64 sc,
                 const float* __restrict__ scale, const float* __restrict__ shift, T* __restrict__ x) {
    const unsigned n = blockIdx.x / (unsigned)frames, t = blockIdx.x % (unsigned)frames;
    const unsigned first = (blockIdx.y * THREADS + threadIdx.x) * V;  // within the frame
    if (first >= H * W * C) return;
    const uint8* row = pixels + n * sn + t * st + first / (W * C) * sh;
    float out[V];
    EACH(v, V) {
        const unsigned i = first % (W * C) + v, c = i % C;
        out[v] = row[i / C * sw + c * sc] * scale[n * C + c] + shift[n * C + c];
    }
    store(x + blockIdx.x * (int64)(H * W * C) + first, out);
}""",
)

_DROPOUT = Kernel(
    "dropout",
    rf"""
KERNEL dropout(const T* x, const uint64* seeds, int64 size, int64 width, int64 threshold, double scale, T* y) {{
    const int64 i = THREAD_INDEX;
    if (i >= size) return;
    uint64 z = seeds[i / width] + (i % width + 1) * {GOLDEN}ull;
    z = (z ^ z >> 30) * {MIX1}ull;
    z = (z ^ z >> 27) * {MIX2}ull;
    y[i] = x[i] * ((int64)((z ^ z >> 31) >> 32) >= threshold ? (float)scale : 0.0f);
}}""",
)

_CAST = Kernel(
    "cast",
    r"""
KERNEL cast(const From* __restrict__ from, int64 size, To* __restrict__ to) {
    float values[V];
    if (THREAD_INDEX * V >= size) return;
    load(values, from + THREAD_INDEX * V);
    store(to + THREAD_INDEX * V, values);
}""",
)

_TRANSPOSE = Kernel(
    "transpose",
    r"""
KERNEL transpose(const From* __restrict__ from, int64 rows, int64 columns, To* __restrict__ to) {
    const unsigned R = rows, S = columns;
    const int64 matrix = blockIdx.x * rows * columns;
    _Pragma("unroll 4") for (unsigned i = blockIdx.y * THREADS + threadIdx.x; i < R * S; i += gridDim.y * THREADS)
        to[matrix + i] = (float)from[matrix + i % R * S + i / R];
}""",
)


def normalize(pixels: Array, scale: Array, shift: Array, dtype: Any) -> Array:
    x = cupy.empty(pixels.shape, dtype)
    clips = pixels[:, None] if pixels.ndim == 4 else pixels
    n, frames, h, w, c = clips.shape
    size = pack_size(x, w * c)
    scale, shift = (cupy.ascontiguousarray(array, np.float32) for array in (scale, shift))
    grid = (n * frames, math.ceil(h * w * c / size / THREADS))
    _NORMALIZE(grid, (THREADS,), clips, frames, *clips.strides, scale, shift, x, T=x.dtype, V=size, H=h, W=w, C=c)
    return x


def dropout(x: Array, seeds: Array, ratio: float) -> Array:
    y = cupy.empty(x.shape, x.dtype)
    _DROPOUT.over(x.size, x, cupy.asarray(seeds), x.size, x.shape[1], int(ratio * 2**32), 1 / (1 - ratio), y, T=x.dtype)
    return y


def cast(array: Array, dtype: np.dtype) -> Array:
    """Twice as fast as `astype`, which matters for fc6."""
    if array.dtype == dtype:
        return array
    result, size = cupy.empty(array.shape, dtype), math.gcd(array.size, 8)
    _CAST.over(array.size // size, array, array.size, result, From=array.dtype, To=dtype, V=size)
    return result


def transpose(array: Array, count: int, rows: int, shape: Ints, dtype: np.dtype) -> Array:
    """Transpose the `count` matrices, of `rows` rows each, that `array` holds, into a new array of `shape`."""
    result, size = cupy.empty(shape, dtype), array.size // count
    grid = (count, min(math.ceil(size / (8 * THREADS)), 1024))
    _TRANSPOSE(grid, (THREADS,), array, rows, size // rows, result, From=array.dtype, To=dtype)
    return result
