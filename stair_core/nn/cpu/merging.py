"""Treating several narrow groups of channels as one, whose filters are zero outside their own group's block.

This is for groups that `narrow` cannot take. They fill a fraction of a vector, so the zeros cost little.
"""

import numpy as np

from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.matrices import lanes
from stair_core.nn.cpu.plan import Problem

MANY = 4  # groups. AlexNet's two are wide, and keep every thread busy one after the other.


def merged(problem: Problem, count: int) -> Problem:
    return problem._replace(inputs=count * problem.inputs, outputs=count * problem.outputs)


def best_count(problem: Problem, groups: int) -> int:
    """How many groups to take together."""
    room = (
        2 * lanes(problem.dtype) // max(problem.inputs, problem.outputs)
    )  # the products need two vectors to keep busy
    return max(count for count in range(1, max(room, 1) + 1) if groups % count == 0) if groups >= MANY else 1


def merge_filters(w: Array, groups: int, count: int) -> Array:
    """(out, in, *ksize) -> (out, count * in, *ksize)"""
    if count == 1:
        return w
    wide = np.zeros((len(w), count * w.shape[1], *w.shape[2:]), w.dtype)
    blocks = _diagonal(wide, groups, count)
    blocks[...] = w.reshape(blocks.shape)
    return wide


def split_gradient(gw: Array, groups: int, count: int) -> Array:
    """The adjoint of `merge_filters`."""
    return gw if count == 1 else _diagonal(gw, groups, count).copy().reshape(len(gw), -1, *gw.shape[2:])


def _diagonal(wide: Array, groups: int, count: int) -> Array:
    """A view of each group's own block."""
    return np.einsum("agogi->agoi", wide.reshape(groups // count, count, len(wide) // groups, count, -1))
