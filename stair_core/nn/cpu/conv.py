"""Convolution, by whichever method suits it."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stair_core.nn.backend import Geometry, Weights
from stair_core.nn.cpu import merging, narrow, unfolding, widening
from stair_core.nn.cpu.arrays import Array, as_volume, volume_window, zeros
from stair_core.nn.cpu.elementwise import affine
from stair_core.nn.cpu.groups import Group
from stair_core.nn.cpu.pairs import times_weights
from stair_core.nn.cpu.plan import ConvPlan, Problem, best_plan
from stair_core.nn.cpu.products import product
from stair_core.nn.cpu.threads import parallel, thread_count

Gradients = tuple[Array | None, Array | None]
Backward = Callable[[Array, bool, bool], Gradients]


class Saved(NamedTuple):
    weights: Weights
    backward: Backward


def conv_forward(
    x: Array,
    weights: Weights,
    window: Geometry,
    groups: int,
    bias: Array | None,
    residual: Array | None,
    relu: bool,
    keep: bool,
) -> tuple[Array, Saved | None]:
    w = weights.unscaled.astype(x.dtype, copy=False)
    if groups == math.prod(window.ksize) == 1 and not any(window.pad):
        y, backward = _pointwise(x, weights, window)
    elif narrow.suits(x, w, groups):
        y, backward = narrow.forward(x, w, window), functools.partial(narrow.backward, x, w, window)
    elif groups == 1 and not keep and unfolding.suits(x, w, window):
        y = unfolding.forward(x, w, window)
    else:
        y, backward = _tiled(x, w, window, groups)
    if weights.scale is not None or bias is not None or residual is not None or relu:
        affine(y, y, weights.scale, bias, residual, relu)
    return y, Saved(weights, backward) if keep else None


def conv_backward(saved: Saved, gy: Array, need_x: bool, need_w: bool) -> Gradients:
    weights, backward = saved
    if weights.scale is not None:
        gy = gy * weights.scale.astype(gy.dtype)
    gx, gw = backward(gy, need_x, need_w)
    return gx, None if gw is None else gw.astype(weights.unscaled.dtype, copy=False)


def _pointwise(x: Array, weights: Weights, window: Geometry) -> tuple[Array, Backward]:
    """One product of matrices, with a row for each pixel that the stride meets."""
    met = slice(None), *(slice(None, None, stride) for stride in window.stride)
    shape, w = x[met].shape, weights.unscaled

    def backward(gy: Array, need_x: bool, need_w: bool) -> Gradients:
        gy, gx = gy.reshape(-1, len(w)), None
        if need_x:
            gx = product(gy, w.reshape(w.shape[:2])).reshape(shape)
            if shape != x.shape:
                gx, values = zeros(x.shape, x.dtype), gx
                gx[met] = values
        return gx, product(gy.T, x[met].reshape(len(gy), shape[-1])).reshape(w.shape) if need_w else None

    return times_weights(x[met].reshape(-1, shape[-1]), weights).reshape(*shape[:-1], len(w)), backward


def _tiled(x: Array, w: Array, window: Geometry, groups: int) -> tuple[Array, Backward]:
    """`plan` chooses the tiles, and `groups` carries it out."""
    outputs, inputs = w.shape[:2]
    problem = Problem(len(x), as_volume(x).shape[1:4], inputs, outputs // groups, volume_window(window), x.dtype)
    pixels = widening.best_width(problem) if groups == 1 else 1
    count = merging.best_count(problem, groups)
    plan = best_plan(merging.merged(widening.widened(problem, pixels), count))
    w = merging.merge_filters(widening.widen_filters(w, pixels, window.stride[-1]), groups, count)

    def backward(gy: Array, need_x: bool, need_w: bool) -> Gradients:
        gx = zeros(x.shape, x.dtype) if need_x else None
        gw = np.empty(w.shape, w.dtype) if need_w else None
        _for_groups(groups // count, plan, lambda index: Group(x, w, gy, plan, index).backward(gx, gw))
        if gw is not None:
            gw = widening.narrow_gradient(merging.split_gradient(gw, groups, count), pixels, window.stride[-1])
        return gx, gw

    y = np.empty((len(x), *window.out_size(x.shape[1:-1]), outputs), x.dtype)
    _for_groups(groups // count, plan, lambda index: Group(x, w, y, plan, index).forward())
    return y, backward


def _for_groups(groups: int, plan: ConvPlan, work: Callable[[int], object]) -> None:
    """Many groups are shared among the threads. Few take turns, and each is shared."""
    many = groups >= max(merging.MANY, thread_count())
    parallel(groups, groups * plan.cycles * many, lambda share: [work(index) for index in range(groups)[share]])
