"""What lies between a transformer's matrix products, in pieces that stay in the cache and on the layers' threads."""

import math

import numpy as np

from stair_core.jit import kernel
from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.threads import parallel, serial_blas

# GELU is x / 2 * (1 + tanh(GELU_LINEAR x + GELU_CUBIC x^3)) (Hendrycks and Gimpel 2016).
GELU_LINEAR = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715 * GELU_LINEAR
PIECE = 1 << 16  # elements


def layer_norm(x: Array, gamma: Array, beta: Array, eps: float) -> Array:
    rows = np.ascontiguousarray(x).reshape(-1, len(gamma))
    y = np.empty(rows.shape, x.dtype)
    parallel(len(y), 2 * y.size, lambda share: _normalize_rows(y[share], rows[share], gamma, beta, np.float32(eps)))
    return y.reshape(x.shape)


def _normalize(y: Array, x: Array, gamma: Array, beta: Array, eps: float) -> None:
    width = np.float32(x.shape[1])
    for i in range(len(x)):
        total = squares = np.float32(0)
        for j in range(x.shape[1]):
            total += x[i, j]
        mean = total / width
        for j in range(x.shape[1]):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        scale = np.float32(1) / np.sqrt(squares / width + eps)
        for j in range(x.shape[1]):
            y[i, j] = (x[i, j] - mean) * scale * gamma[j] + beta[j]


_normalize_rows = kernel(_normalize, fastmath={"reassoc", "contract"})  # so that the sums use vectors


def gelu_in_place(x: Array) -> None:
    flat = x.reshape(-1)

    def work(share: slice) -> None:
        for start in range(share.start, share.stop, PIECE):
            h = flat[start : min(start + PIECE, share.stop)]
            gate = h * h
            gate *= GELU_CUBIC
            gate += GELU_LINEAR
            gate *= h
            np.tanh(gate, out=gate)
            gate += 1
            gate *= 0.5
            h *= gate

    parallel(flat.size, 4 * flat.size, work)


def attend(q: Array, k: Array, v: Array, heads: int) -> Array:
    """softmax(q k^T / sqrt(depth)) v for each head, on (N, tokens, heads * depth)."""
    out = np.empty(q.shape, q.dtype)
    q, k, v, y = (
        h.reshape(*h.shape[:2], heads, -1).swapaxes(1, 2) for h in (q, k, v, out)
    )  # (N, heads, tokens, depth)
    scale, pairs = 1 / math.sqrt(q.shape[-1]), q.shape[2] * k.shape[2]
    together = max(1, 2 * PIECE // pairs)

    def work(share: slice) -> None:
        for n in range(len(q)):
            for first in range(share.start, share.stop, together):
                part = n, slice(first, min(first + together, share.stop))
                # Keys run down the rows, because NumPy reduces across rows faster than along short ones.
                weights = k[part] @ (q[part] * scale).swapaxes(1, 2)
                weights -= weights.max(axis=1, keepdims=True)
                np.exp(weights, out=weights)
                np.divide(weights.swapaxes(1, 2) @ v[part], weights.sum(axis=1)[..., None], out=y[part])

    with serial_blas():
        parallel(heads, 10 * len(q) * heads * pairs, work)
    return out
