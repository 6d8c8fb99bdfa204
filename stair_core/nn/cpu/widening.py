"""Treating several neighbouring output pixels as the channels of one, for a first layer with few channels.

There, copying the windows costs more than multiplying them, and a wider window serves several outputs.
"""

import numpy as np

from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.plan import Problem, best_plan


def widened(problem: Problem, pixels: int) -> Problem:
    (*ksize, k), (*stride, s) = problem.window.ksize, problem.window.stride
    window = problem.window._replace(ksize=(*ksize, k + (pixels - 1) * s), stride=(*stride, pixels * s))
    return problem._replace(outputs=pixels * problem.outputs, window=window)


def best_width(problem: Problem) -> int:
    """How many pixels to take together."""
    if problem.inputs >= 8 or problem.outputs > 32:
        return 1
    widths = [pixels for pixels in range(1, 6) if problem.window.out_size(problem.size)[-1] % pixels == 0]
    return min(widths, key=lambda pixels: best_plan(widened(problem, pixels)).cycles)


def widen_filters(w: Array, pixels: int, stride: int) -> Array:
    if pixels == 1:
        return w
    wide = np.zeros((pixels, *w.shape[:-1], w.shape[-1] + (pixels - 1) * stride), w.dtype)
    for i in range(pixels):
        wide[i, ..., i * stride : i * stride + w.shape[-1]] = w
    return wide.reshape(-1, *wide.shape[2:])


def narrow_gradient(gw: Array, pixels: int, stride: int) -> Array:
    """The adjoint of `widen_filters`."""
    if pixels == 1:
        return gw
    ksize = gw.shape[-1] - (pixels - 1) * stride
    return np.sum([part[..., i * stride : i * stride + ksize] for i, part in enumerate(np.split(gw, pixels))], axis=0)
