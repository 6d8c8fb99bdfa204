"""Products with weights in bf16, for processors that multiply two of those in the time of one float32.

Two neighbours along the summed axis travel as one uint32. So `product` moves them as it would move float32, and only
its innermost instruction differs. The sums are float32.
"""

import numpy as np

from stair_core.jit import FAST_BF16
from stair_core.nn.backend import Weights
from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.products import product
from stair_core.nn.cpu.simd import inner_kernel
from stair_core.nn.cpu.threads import parallel


def times_weights(x: Array, weights: Weights) -> Array:
    """x (N, in) @ W^T, without the weights' scale."""
    w = weights.unscaled.reshape(len(weights.unscaled), -1)
    if not (weights.coarse and FAST_BF16 and x.dtype == w.dtype == np.float32 and w.shape[1] % 2 == 0):
        return product(x, w.T)
    return product(paired(x), weights.derived("pairs", lambda: paired(w)).T)


def paired(matrix: Array) -> Array:
    """float32 (m, 2 k) to uint32 (m, k)."""
    bits, halves = np.ascontiguousarray(matrix).view(np.uint32).ravel(), np.empty(matrix.size, np.uint16)
    parallel(len(bits), len(bits) / 2, lambda share: _round(halves[share], bits[share]))
    return halves.reshape(matrix.shape).view(np.uint32)


@inner_kernel
def _round(halves: Array, bits: Array) -> None:
    """To the nearest, and ties to even. A NaN stays one."""
    for i in range(len(bits)):
        is_nan = np.uint32(bits[i] & 0x7FFFFFFF) > np.uint32(0x7F800000)
        halves[i] = 0x7FC0 if is_nan else np.uint32(bits[i] + 0x7FFF + (bits[i] >> 16 & 1)) >> 16
