"""Bias and batch norm, each fused with the residual and the ReLU that follow it."""

import cupy
import numpy as np

from stair_core.nn.backend import Array, Saved, Statistics
from stair_core.nn.gpu.rows import RowKernel

_AFFINE = RowKernel(
    "affine",
    r"""
KERNEL affine(ROWS, const T* __restrict__ x, const float* factors, const T* __restrict__ residual, T* __restrict__ y) {
    const int c = FIRST_CHANNEL;
    float shift[V], scale[V];
    load(shift, factors + c);
    if (SCALE) load(scale, factors + C + c);
    EACH_ROW(row) {
        float h[V], r[V];
        load(h, (SCALE ? x : y) + row * C + c);
        if (RESIDUAL) load(r, residual + row * C + c);
        EACH(v, V) {
            h[v] = SCALE ? fmaf(h[v], scale[v], shift[v]) : h[v] + shift[v];
            if (RESIDUAL) h[v] += r[v];
            if (RELU && h[v] < 0) h[v] = 0;  // a NaN stays, so that it reaches the loss
        }
        store(y + row * C + c, h);
    }
}""",
)

_BIAS_RELU_BACKWARD = RowKernel(
    "bias_relu_backward",
    r"""
KERNEL bias_relu_backward(ROWS, const T* __restrict__ gy, const T* __restrict__ y, T* __restrict__ masked, float* gb) {
    float sums[1][V] = {}, total[1];
    EACH_ROW(row) {
        const int64 i = row * C + FIRST_CHANNEL;
        float g[V], out[V];
        load(g, gy + i);
        if (RELU) {
            load(out, y + i);
            EACH(v, V) if (out[v] <= 0) g[v] = 0;
            store(masked + i, g);
        }
        EACH(v, V) sums[0][v] += g[v];
    }
    const int c = sum_columns(sums, total, C, partial, finished);
    if (c >= 0) gb[c] = total[0];
}""",
)

# `factors` is (4, C): y = x scale + shift, then the mean and 1 / deviation. The reducing kernels go through the rows
# backwards: they start where the kernel before them ended, and end where the next starts, on rows still in the cache.
_STATISTICS = RowKernel(
    "statistics",
    r"""
KERNEL statistics(ROWS, const T* __restrict__ x, const float* gamma, const float* beta, float* running_mean,
                  float* running_var, double decay, double eps, float* factors) {
    float origin[V], sums[2][V] = {}, total[2];
    load(origin, x + rows / 2 * C + FIRST_CHANNEL);  // measuring from a sample keeps the variance from cancelling
    EACH_ROW(row) {
        float h[V];
        load(h, x + (rows - 1 - row) * C + FIRST_CHANNEL);
        EACH(v, V) {
            const float d = h[v] - origin[v];
            sums[0][v] += d;
            sums[1][v] += d * d;
        }
    }
    const int c = sum_columns(sums, total, C, partial, finished);
    if (c < 0) return;
    const float offset = total[0] / rows, mean = x[rows / 2 * C + c] + offset;
    const float var = fmaxf(total[1] / rows - offset * offset, 0), inverse = 1 / sqrtf(var + (float)eps);
    const float scale = gamma[c] * inverse;
    factors[c] = beta[c] - mean * scale;
    factors[C + c] = scale;
    factors[2 * C + c] = mean;
    factors[3 * C + c] = inverse;
    if (mean - mean != 0) return;  // an overflow in float16 costs one step, and must not spoil the averages for good
    running_mean[c] = decay * running_mean[c] + (1 - decay) * mean;
    running_var[c] = decay * running_var[c] + (1 - decay) * var * rows / (rows > 1 ? rows - 1 : 1);
}""",
)

# Without a residual, the ReLU's mask is computed again from x (REMASK), which is cheaper than reading y.
_PARAMETER_GRADIENTS = RowKernel(
    "parameter_gradients",
    r"""
KERNEL parameter_gradients(ROWS, const T* __restrict__ gy, const T* __restrict__ x, const T* __restrict__ y,
                           const float* factors, T* __restrict__ masked, float* ggamma, float* gbeta) {
    float shift[V], scale[V], mean[V], sums[2][V] = {}, total[2];
    load(shift, factors + FIRST_CHANNEL);
    load(scale, factors + C + FIRST_CHANNEL);
    load(mean, factors + 2 * C + FIRST_CHANNEL);
    EACH_ROW(row) {
        const int64 i = (rows - 1 - row) * C + FIRST_CHANNEL;
        float g[V], h[V], out[V];
        load(g, gy + i);
        load(h, x + i);
        if (MASK) load(out, y + i);
        EACH(v, V) {
            if ((MASK && out[v] <= 0) || (REMASK && fmaf(h[v], scale[v], shift[v]) <= 0)) g[v] = 0;
            sums[0][v] += g[v];
            sums[1][v] += g[v] * (h[v] - mean[v]);
        }
        if (MASK) store(masked + i, g);
    }
    const int c = sum_columns(sums, total, C, partial, finished);
    if (c < 0) return;
    gbeta[c] = total[0];
    ggamma[c] = total[1] * factors[3 * C + c];
}""",
)

_INPUT_GRADIENT = RowKernel(
    "input_gradient",
    r"""
KERNEL input_gradient(ROWS, const T* __restrict__ gy, T* __restrict__ x, const float* factors, const float* ggamma,
                      const float* gbeta) {
    const int c = FIRST_CHANNEL;
    const float share = 1.0f / rows;
    float shift[V], scale[V], slope[V], level[V];
    load(shift, factors + c);
    load(scale, factors + C + c);
    EACH(v, V) {
        slope[v] = ggamma[c + v] * factors[3 * C + c + v] * share;
        level[v] = gbeta[c + v] * share - slope[v] * factors[2 * C + c + v];
    }
    EACH_ROW(row) {
        float g[V], h[V];
        load(g, gy + row * C + c);
        load(h, x + row * C + c);
        EACH(v, V) {
            if (REMASK && fmaf(h[v], scale[v], shift[v]) <= 0) g[v] = 0;
            g[v] = scale[v] * (g[v] - fmaf(h[v], slope[v], level[v]));
        }
        store(x + row * C + c, g);
    }
}""",
)


def add_bias(y: Array, bias: Array, residual: Array | None, relu: bool) -> None:
    """y = relu?(y + bias + residual)"""
    _AFFINE.over_rows(y, None, bias, residual, y, SCALE=False, RESIDUAL=residual is not None, RELU=relu)


def bias_relu_backward(gy: Array, y: Array | None, need_bias: bool) -> tuple[Array, Array | None]:
    masked = None if y is None else cupy.empty(gy.shape, gy.dtype)
    gb = cupy.empty(gy.shape[-1], np.float32)
    _BIAS_RELU_BACKWARD.over_rows(gy, gy, y, masked, gb, RELU=y is not None)
    return gy if masked is None else masked, gb if need_bias else None


def batch_norm_forward(
    x: Array, gamma: Array, beta: Array, running: Statistics, residual: Array | None, relu: bool
) -> tuple[Array, Saved]:
    factors, y = cupy.empty((4, x.shape[-1]), np.float32), cupy.empty(x.shape, x.dtype)
    added = residual is not None
    _STATISTICS.over_rows(
        x, x, gamma, beta, running.mean, running.var, float(running.decay), float(running.eps), factors
    )
    _AFFINE.over_rows(x, x, factors, residual, y, SCALE=True, RESIDUAL=added, RELU=relu)
    return y, (x, y if relu and added else None, factors, added, relu and not added)


def batch_norm_backward(saved: Saved, gy: Array) -> tuple[Array, Array, Array, Array | None]:
    x, y, factors, added, remask = saved
    ggamma, gbeta = cupy.empty(x.shape[-1], np.float32), cupy.empty(x.shape[-1], np.float32)
    masked = None if y is None else cupy.empty(x.shape, x.dtype)
    _PARAMETER_GRADIENTS.over_rows(x, gy, x, y, factors, masked, ggamma, gbeta, MASK=y is not None, REMASK=remask)
    g = gy if masked is None else masked
    _INPUT_GRADIENT.over_rows(x, g, x, factors, ggamma, gbeta, REMASK=remask)  # x becomes its own gradient
    return x, ggamma, gbeta, g if added else None
