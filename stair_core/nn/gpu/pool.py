"""Max pooling. The forward pass notes each winner's place in its window, so backward needs neither x nor atomics."""

import functools
import math
from typing import Any

import cupy
import numpy as np

from stair_core.nn.backend import Array, Geometry, Ints, Saved
from stair_core.nn.gpu.kernel import THREADS, Kernel, axes, pack_size

# A sample is N0 x N1 x N2 x C before, and M0 x M1 x M2 x C after; K, S and P are the window's. A thread has V channels
# of one place. Consecutive blocks have neighbouring places, so the overlap of the windows comes from the cache.
_SHARED = r"""
constexpr int BEFORE = N0 * N1 * N2 * C, AFTER = M0 * M1 * M2 * C;
#define LOCATE(size, n1, n2) \
    constexpr unsigned blocks = (size / V + THREADS - 1) / THREADS; \
    const int64 sample = blockIdx.x / blocks; \
    const unsigned i = (blockIdx.x % blocks * THREADS + threadIdx.x) * V; \
    if (i >= size) return; \
    const unsigned c = i % C, i2 = i / C % n2, i1 = i / (C * n2) % n1, i0 = i / (C * n2 * n1)
"""

_FORWARD = Kernel(
    "pool_forward",
    _SHARED
    + r"""
KERNEL pool_forward(const T* __restrict__ x, T* __restrict__ y, Index* __restrict__ winners) {
    LOCATE(AFTER, M1, M2);
    x += sample * BEFORE;
    float best[V], value[V];
    int winner[V] = {};
    EACH(v, V) best[v] = logf(0);
    EACH(k0, K0) EACH(k1, K1) EACH(k2, K2) {
        const unsigned j0 = i0 * S0 - P0 + k0, j1 = i1 * S1 - P1 + k1, j2 = i2 * S2 - P2 + k2;
        if (j0 >= N0 || j1 >= N1 || j2 >= N2) continue;  // unsigned, so this covers the start too
        load(value, x + ((j0 * N1 + j1) * N2 + j2) * C + c);
        EACH(v, V) if (value[v] > best[v] || value[v] != value[v]) {
            best[v] = value[v];
            winner[v] = (k0 * K1 + k1) * K2 + k2;
        }
    }
    store(y + sample * AFTER + i, best);
    if (KEEP) store(winners + sample * AFTER + i, winner);
}""",
)

_BACKWARD = Kernel(
    "pool_backward",
    _SHARED
    + r"""
KERNEL pool_backward(const T* __restrict__ gy, const Index* __restrict__ winners, T* __restrict__ gx) {
    LOCATE(BEFORE, N1, N2);
    gy += sample * AFTER;
    winners += sample * AFTER;
    const unsigned p0 = i0 + P0, p1 = i1 + P1, p2 = i2 + P2;
    float sum[V] = {}, g[V];
    int winner[V];
    EACH(b0, (K0 + S0 - 1) / S0) EACH(b1, (K1 + S1 - 1) / S1) EACH(b2, (K2 + S2 - 1) / S2) {  // windows back
        const unsigned j0 = p0 / S0 - b0, j1 = p1 / S1 - b1, j2 = p2 / S2 - b2;
        const int k0 = p0 % S0 + b0 * S0, k1 = p1 % S1 + b1 * S1, k2 = p2 % S2 + b2 * S2;
        if (j0 >= M0 || j1 >= M1 || j2 >= M2 || k0 >= K0 || k1 >= K1 || k2 >= K2) continue;
        const unsigned j = ((j0 * M1 + j1) * M2 + j2) * C + c;
        load(g, gy + j);
        load(winner, winners + j);
        EACH(v, V) if (winner[v] == (k0 * K1 + k1) * K2 + k2) sum[v] += g[v];
    }
    store(gx + sample * BEFORE + i, sum);
}""",
)


@functools.cache
def _constants(shape: Ints, window: Geometry) -> dict[str, Any]:
    size = shape[:-1]
    sizes = axes(N=size, M=window.out_size(size), K=window.ksize, S=window.stride, P=window.pad)
    return {"Index": np.dtype(np.uint8 if math.prod(window.ksize) <= 256 else np.uint16), "C": shape[-1], **sizes}


def _run(kernel: Kernel, result: Array, *arguments: Array, **constants: Any) -> None:
    size = pack_size(result)
    grid = (len(result) * math.ceil(result.size / len(result) / size / THREADS),)
    kernel(grid, (THREADS,), *arguments, T=result.dtype, V=size, **constants)


def max_pool_forward(x: Array, window: Geometry, keep: bool) -> tuple[Array, Saved]:
    constants = _constants(x.shape[1:], window)
    y = cupy.empty((len(x), *window.out_size(x.shape[1:-1]), x.shape[-1]), x.dtype)
    winners = cupy.empty(y.shape, constants["Index"]) if keep else None
    _run(_FORWARD, y, x, y, winners, KEEP=keep, **constants)
    return y, (x.shape, winners, constants) if keep else None


def max_pool_backward(saved: Saved, gy: Array) -> Array:
    shape, winners, constants = saved
    gx = cupy.empty(shape, gy.dtype)
    _run(_BACKWARD, gx, gy, winners, gx, **constants)
    return gx
