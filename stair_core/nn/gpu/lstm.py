"""An LSTM over a whole sequence in one launch: a block for each sample, a thread for each unit."""

import cupy

from stair_core.nn.backend import Array, Saved, Weights
from stair_core.nn.gpu.kernel import THREADS, Kernel
from stair_core.nn.gpu.linear import FLOAT32, matmul
from stair_core.nn.gpu.pointwise import transpose

_UNITS = r"""
#define EACH_UNIT(u) for (int u = threadIdx.x; u < H; u += THREADS)
enum { A, I, F, O };
"""

_FORWARD = Kernel(
    "lstm_forward",
    _UNITS
    + r"""
// w is (from, to, gate). Saved for each step: the gates after their activation, the cell, and the h that went in.
KERNEL lstm_forward(const T* inputs, const float* __restrict__ w, int64 steps, float* gates, float* cells, T* before,
                    T* last) {
    __shared__ float h[2][H];
    EACH_UNIT(u) h[0][u] = 0;
    for (int t = 0; t < steps; ++t) {
        __syncthreads();
        EACH_UNIT(u) {
            const int64 at = (blockIdx.x * steps + t) * H + u;
            float z[4], weight[4];
            load(z, inputs + 4 * at);
            _Pragma("unroll 16") for (int k = 0; k < H; ++k) {
                load(weight, w + 4 * (k * H + u));
                EACH(j, 4) z[j] += weight[j] * h[t % 2][k];
            }
            EACH(j, 4) z[j] = j == A ? tanhf(z[j]) : 1 / (1 + expf(-z[j]));
            const float cell = z[A] * z[I] + (t ? z[F] * cells[at - H] : 0);
            store(gates + 4 * at, z);
            cells[at] = cell;
            before[at] = h[t % 2][u];
            h[1 - t % 2][u] = z[O] * tanhf(cell);
        }
    }
    EACH_UNIT(u) last[blockIdx.x * H + u] = h[steps % 2][u];
}""",
)

_BACKWARD = Kernel(
    "lstm_backward",
    _UNITS
    + r"""
// w is (to, from, gate).
KERNEL lstm_backward(const T* glast, const float* __restrict__ w, int64 steps, const float* gates, const float* cells,
                     T* ginputs) {
    __shared__ Pack<float, 4> gz[H];
    __shared__ float gh[H], gc[H];
    EACH_UNIT(u) gh[u] = glast[blockIdx.x * H + u], gc[u] = 0;
    for (int t = steps - 1; t >= 0; --t) {
        EACH_UNIT(u) {
            const int64 at = (blockIdx.x * steps + t) * H + u;
            float z[4];
            load(z, gates + 4 * at);
            const float squashed = tanhf(cells[at]), g = gc[u] + gh[u] * z[O] * (1 - squashed * squashed);
            gz[u].at[A] = g * z[I] * (1 - z[A] * z[A]);
            gz[u].at[I] = g * z[A] * z[I] * (1 - z[I]);
            gz[u].at[F] = t ? g * cells[at - H] * z[F] * (1 - z[F]) : 0;
            gz[u].at[O] = gh[u] * squashed * z[O] * (1 - z[O]);
            gc[u] = g * z[F];
            store(ginputs + 4 * at, gz[u].at);
        }
        __syncthreads();
        EACH_UNIT(k) {
            float sums[4] = {}, weight[4];
            _Pragma("unroll 16") for (int u = 0; u < H; ++u) {
                load(weight, w + 4 * (u * H + k));
                EACH(j, 4) sums[j] += weight[j] * gz[u].at[j];
            }
            gh[k] = sums[A] + sums[I] + sums[F] + sums[O];
        }
        __syncthreads();
    }
}""",
)

MOST_UNITS = 2048  # the backward kernel keeps 24 bytes a unit in 48 kB of shared memory


def lstm_forward(gates: Array, lateral: Weights, keep: bool) -> tuple[Array, Saved]:
    n, steps, units = len(gates), gates.shape[1], lateral.array.shape[1]
    if units > MOST_UNITS:
        raise ValueError(f"the fast LSTM has at most {MOST_UNITS} units on a GPU, not {units}: use layers=stock")
    w = lateral.derived("forward", lambda: transpose(lateral.array, 1, 4 * units, (units, units, 4), FLOAT32))
    active, cells = cupy.empty(gates.shape, FLOAT32), cupy.empty((n, steps, units), FLOAT32)
    before, last = cupy.empty((n * steps, units), gates.dtype), cupy.empty((n, units), gates.dtype)
    _FORWARD((n,), (THREADS,), gates, w, steps, active, cells, before, last, T=gates.dtype, H=units)
    return last, (lateral, active, cells, before) if keep else None


def lstm_backward(saved: Saved, gh: Array) -> tuple[Array, Array]:
    lateral, active, cells, before = saved
    n, steps, units = cells.shape
    w = transpose(lateral.array, units, 4, (units, units, 4), FLOAT32)
    ggates = cupy.empty(active.shape, gh.dtype)
    _BACKWARD((n,), (THREADS,), gh, w, steps, active, cells, ggates, T=gh.dtype, H=units)
    return ggates, matmul(ggates.reshape(n * steps, -1), before, FLOAT32, transpose_a=True)
