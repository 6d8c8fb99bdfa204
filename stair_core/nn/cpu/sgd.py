"""Momentum SGD with weight decay and clipping, in one pass over the parameters (and one more to clip)."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from stair_core.jit import kernel
from stair_core.nn.backend import Rule
from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.threads import parallel

PARTS = 1024  # every array is cut into so many, and a thread takes the same ones of each


def sgd_update(
    params: Sequence[Array], grads: Sequence[Array], velocities: Sequence[Array], rule: Rule, loss_scale: Array | None
) -> None:
    size, scale = sum(param.size for param in params), 1.0
    if rule.clip is not None:
        norm = math.sqrt(sum(parallel(PARTS, size, lambda share: sum(_square(_cut(g, share)) for g in grads))))
        scale = rule.clip / max(norm, rule.clip)

    def work(share: slice) -> None:
        for arrays in zip(params, grads, velocities, strict=True):
            constants = tuple(map(arrays[0].dtype.type, (scale, rule.weight_decay, rule.lr, rule.momentum)))
            _update(*(_cut(array, share) for array in arrays), constants)

    parallel(PARTS, 2 * size, work)


def _cut(array: Array, share: slice) -> Array:
    return array.reshape(-1)[array.size * share.start // PARTS : array.size * share.stop // PARTS]


@functools.partial(kernel, fastmath={"reassoc"})
def _square(grad: Array) -> float:
    total = 0.0
    for i in range(len(grad)):
        total += np.float64(grad[i]) * grad[i]
    return total


@kernel
def _update(param: Array, grad: Array, velocity: Array, constants: tuple[float, ...]) -> None:
    scale, weight_decay, lr, momentum = constants
    for i in range(len(param)):
        velocity[i] = momentum * velocity[i] - lr * (scale * grad[i] + weight_decay * param[i])
        param[i] += velocity[i]
