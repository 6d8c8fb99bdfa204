"""The optimiser's update of all parameters in one launch, and a second if the gradients' norm is needed."""

from collections.abc import Sequence

import cupy
import numpy as np

from stair_core.nn.backend import LOSS_SCALE, Array, Rule
from stair_core.nn.gpu import context
from stair_core.nn.gpu.kernel import THREADS, Kernel
from stair_core.nn.gpu.rows import RowKernel, row_layout

PER_THREAD = 8
CHUNK = THREADS * PER_THREAD  # elements of one array that a block takes at a time

_TABLE = r"""
struct Entry { float* param; const float* grad; float* velocity; int64 size, first_chunk; };

DEVICE Entry entry_of(const Entry* __restrict__ table, int count, int64 chunk) {
    int low = 0;
    for (int high = count; high - low > 1;) {
        const int middle = (low + high) / 2;
        if (table[middle].first_chunk <= chunk) low = middle; else high = middle;
    }
    return table[low];
}
"""

# `factor` is what the gradients are to be multiplied by, or -1 if the step is to be skipped.
_FACTOR = RowKernel(
    "gradient_factor",
    _TABLE
    + rf"""
KERNEL gradient_factor(ROWS, const Entry* table, int64 count, int64 chunks, double clip, float* state, float* factor) {{
    const float unscale = state ? 1 / state[0] : 1;
    float sums[1][1] = {{}}, total[1];
    for (int64 chunk = blockIdx.y; chunk < chunks; chunk += gridDim.y) {{
        const Entry entry = entry_of(table, count, chunk);
        EACH(j, {PER_THREAD}) {{
            const int64 i = (chunk - entry.first_chunk) * {CHUNK} + j * THREADS + threadIdx.y;
            const float g = i < entry.size ? entry.grad[i] * unscale : 0;
            sums[0][0] += g * g;
        }}
    }}
    if (sum_columns(sums, total, C, partial, finished) < 0) return;
    const float norm = sqrtf(total[0]);
    *factor = norm > clip ? unscale * clip / norm : unscale;
    if (!state) return;
    if (norm - norm != 0) {{
        *factor = -1;
        state[0] = fmaxf(state[0] / 2, {LOSS_SCALE.least});
        state[1] = 0;
    }} else if (++state[1] >= {LOSS_SCALE.interval}) {{
        state[0] = fminf(state[0] * 2, {LOSS_SCALE.most});
        state[1] = 0;
    }}
}}""",
)

_UPDATE = Kernel(
    "update",
    _TABLE
    + rf"""
KERNEL update(const Entry* table, int64 count, const float* factor, float lr, float momentum, float decay) {{
    const float f = factor ? *factor : 1;
    if (f < 0) return;
    const Entry entry = entry_of(table, count, blockIdx.x);
    const int64 first = (blockIdx.x - entry.first_chunk) * {CHUNK} + threadIdx.x;
    float p[{PER_THREAD}], v[{PER_THREAD}];
    EACH(j, {PER_THREAD}) {{  // all the loads come first, so that they overlap
        const int64 i = first + j * THREADS < entry.size ? first + j * THREADS : 0;
        p[j] = entry.param[i];
        v[j] = momentum * entry.velocity[i] - lr * (f * entry.grad[i] + decay * p[j]);
    }}
    EACH(j, {PER_THREAD}) {{
        const int64 i = first + j * THREADS;
        if (i < entry.size) entry.velocity[i] = v[j], entry.param[i] = p[j] + v[j];
    }}
}}""",
)


def sgd_update(
    params: Sequence[Array], grads: Sequence[Array], velocities: Sequence[Array], rule: Rule, loss_scale: Array | None
) -> None:
    entries, chunks = [], 0
    for param, grad, velocity in zip(params, grads, velocities, strict=True):
        entries.append((param.data.ptr, grad.data.ptr, velocity.data.ptr, param.size, chunks))
        chunks += -(-param.size // CHUNK)
    table, factor = cupy.asarray(np.array(entries, np.int64)), None
    if rule.clip is not None or loss_scale is not None:
        factor, clip = cupy.empty(1, np.float32), float("inf" if rule.clip is None else rule.clip)
        one_column = row_layout(context.current(), chunks * CHUNK, 1, 1)
        _FACTOR(*one_column, table, len(entries), chunks, clip, loss_scale, factor, V=1)
    settings = map(np.float32, (rule.lr, rule.momentum, rule.weight_decay))
    _UPDATE((chunks,), (THREADS,), table, len(entries), factor, *settings)
