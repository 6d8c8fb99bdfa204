"""Kernels that see an array as rows of channels. A thread keeps to V channels, so it reads their parameters once."""

import functools
from typing import Any

import cupy
import numpy as np

from stair_core.nn.backend import Array, Ints
from stair_core.nn.gpu import context
from stair_core.nn.gpu.kernel import THREADS, Kernel, pack_size

BLOCKS_PER_PROCESSOR = 4
MOST_LANES = 16  # threads across a row; `sum_columns` needs lanes * V <= THREADS

SHARED = r"""
#define FIRST_CHANNEL ((int)(blockIdx.x * blockDim.x + threadIdx.x) * V)
#define EACH_ROW(row) _Pragma("unroll 4") \
    for (int64 row = blockIdx.y * blockDim.y + threadIdx.y; row < rows; row += gridDim.y * blockDim.y)

template <int K> DEVICE void sum_block(float (&sums)[K][V], float (&total)[K], int thread, int width) {
    __shared__ float tile[K][THREADS * V];
    EACH(k, K) EACH(v, V) tile[k][thread * V + v] = sums[k][v];
    __syncthreads();
    if (thread < width) EACH(k, K) {
        total[k] = 0;
        for (int row = 0; row < blockDim.y; ++row) total[k] += tile[k][row * width + thread];
    }
}

// Add up the `sums` of all threads, channel by channel. Each block leaves its share in `partial`, and the last to
// finish adds those in a fixed order, so the result is the same every time. Returns the channel whose `total` this
// thread now holds, or -1.
template <int K>
DEVICE int sum_columns(float (&sums)[K][V], float (&total)[K], int64 C, float* partial, unsigned* finished) {
    __shared__ bool last;
    const int width = blockDim.x * V, thread = threadIdx.y * blockDim.x + threadIdx.x;
    const int channel = blockIdx.x * width + thread;
    sum_block(sums, total, thread, width);
    if (thread < width) EACH(k, K) partial[(blockIdx.y * K + k) * C + channel] = total[k];
    __threadfence();
    __syncthreads();
    if (thread == 0) last = atomicInc(finished + blockIdx.x, gridDim.y - 1) == gridDim.y - 1;  // and back to zero
    __syncthreads();
    if (!last) return -1;
    __threadfence();
    EACH(k, K) EACH(v, V) sums[k][v] = 0;
    _Pragma("unroll 4") for (int block = threadIdx.y; block < gridDim.y; block += blockDim.y) EACH(k, K) {
        float share[V];
        load(share, partial + (block * K + k) * C + FIRST_CHANNEL);
        EACH(v, V) sums[k][v] += share[v];
    }
    sum_block(sums, total, thread, width);
    return thread < width ? channel : -1;
}
#define ROWS int64 rows, int64 C, float* partial, unsigned* finished
"""


class RowKernel(Kernel):
    """A kernel whose parameters start with the macro ROWS, and whose constants T and V follow from an array."""

    def __init__(self, name: str, source: str) -> None:
        super().__init__(name, SHARED + source)

    def over_rows(self, like: Array, *arguments: Any, **constants: Any) -> None:
        channels, size = like.shape[-1], pack_size(like)
        layout = row_layout(context.current(), like.size // channels, channels, size)
        self(*layout, *arguments, T=like.dtype, V=size, **constants)


@functools.cache
def row_layout(
    where: context.Context, rows: int, channels: int, size: int
) -> tuple[Ints, Ints, int, int, Array, Array]:
    """The grid, the block, and the arguments that ROWS stands for."""
    packs = channels // size
    lanes = max(n for n in range(1, MOST_LANES + 1) if packs % n == 0)
    across, height = packs // lanes, THREADS // lanes
    most = -(-BLOCKS_PER_PROCESSOR * where.processors // across)
    down = min(most, -(-rows // (4 * height)))
    return (across, down), (lanes, height), rows, channels, *_scratch(where, most * 2 * channels, across)


@functools.cache
def _scratch(where: context.Context, floats: int, counters: int) -> tuple[Array, Array]:
    """Shared by all launches of a context, which its stream keeps from overlapping."""
    return cupy.empty(floats, np.float32), cupy.zeros(counters, np.uint32)
