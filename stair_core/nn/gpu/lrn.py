"""Local response normalisation. A thread has V channels of one pixel, and reads their neighbours from the cache."""

import cupy

from stair_core.nn.backend import Array, Normalization, Saved
from stair_core.nn.gpu.kernel import Kernel, pack_size

_SHARED = r"""
constexpr int HALO = (2 * R + V - 1) / V * V, SPAN = V + 2 * HALO;  // R channels either side enter a sum

// The channels from c - HALO on, with zeros beyond the pixel's. The compiler drops the loads that are not used.
DEVICE void load_span(float (&span)[SPAN], const T* centre, int c) {
    EACH(p, SPAN / V) {
        const int offset = p * V - HALO;
        float pack[V] = {};
        if (c + offset >= 0 && c + offset < C) load(pack, centre + offset);
        EACH(v, V) span[p * V + v] = pack[v];
    }
}

DEVICE float base(const float (&x)[SPAN], int at, float k, float alpha) {
    float sum = 0;
    EACH(j, 2 * R + 1) sum += x[at - R + j] * x[at - R + j];
    return k + alpha * sum;
}
"""

_FORWARD = Kernel(
    "lrn_forward",
    _SHARED
    + r"""
KERNEL lrn_forward(const T* __restrict__ input, int64 size, float k, float alpha, float beta, T* __restrict__ y) {
    const uint64 i = THREAD_INDEX * V;
    if (i >= size) return;
    float x[SPAN], out[V];
    load_span(x, input + i, i % C);
    EACH(v, V) out[v] = x[HALO + v] * __powf(base(x, HALO + v, k, alpha), -beta);
    store(y + i, out);
}""",
)

_BACKWARD = Kernel(
    "lrn_backward",
    _SHARED
    + r"""
KERNEL lrn_backward(const T* __restrict__ input, const T* __restrict__ gy, int64 size, float k, float alpha, float beta,
                    T* __restrict__ gx) {
    const uint64 i = THREAD_INDEX * V;
    if (i >= size) return;
    float x[SPAN], g[SPAN], direct[V + 2 * R], shared[V + 2 * R], out[V];
    load_span(x, input + i, i % C);
    load_span(g, gy + i, i % C);
    EACH(j, V + 2 * R) {
        const int at = HALO - R + j;
        const float b = base(x, at, k, alpha), weighted = g[at] * __powf(b, -beta - 1);
        direct[j] = weighted * b;
        shared[j] = weighted * x[at];
    }
    EACH(v, V) {
        float sum = 0;
        EACH(j, 2 * R + 1) sum += shared[v + j];
        out[v] = direct[R + v] - 2 * alpha * beta * x[HALO + v] * sum;
    }
    store(gx + i, out);
}""",
)


def _run(kernel: Kernel, lrn: Normalization, x: Array, *others: Array) -> Array:
    result, size = cupy.empty(x.shape, x.dtype), pack_size(x)
    settings = map(cupy.float32, (lrn.k, lrn.alpha, lrn.beta))
    kernel.over(x.size // size, x, *others, x.size, *settings, result, T=x.dtype, V=size, C=x.shape[-1], R=lrn.n // 2)
    return result


def lrn_forward(x: Array, lrn: Normalization, keep: bool) -> tuple[Array, Saved]:
    return _run(_FORWARD, lrn, x), (lrn, x) if keep else None


def lrn_backward(saved: Saved, gy: Array) -> Array:
    return _run(_BACKWARD, *saved, gy)
