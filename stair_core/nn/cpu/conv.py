"""Convolution. `plan` chooses the method, and `groups` carries it out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stair_core.nn.backend import Geometry, Weights
from stair_core.nn.cpu import merging, widening
from stair_core.nn.cpu.arrays import Array, as_volume, volume_window, zeros
from stair_core.nn.cpu.elementwise import affine
from stair_core.nn.cpu.groups import Group
from stair_core.nn.cpu.plan import ConvPlan, Problem, best_plan
from stair_core.nn.cpu.threads import parallel, thread_count


class Saved(NamedTuple):
    x: Array
    weights: Weights
    w: Array  # widened or merged
    widening: tuple[int, int]  # pixels, stride
    merging: tuple[int, int]  # groups, and how many are taken together
    plan: ConvPlan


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
    outputs, inputs = weights.unscaled.shape[:2]
    problem = Problem(len(x), as_volume(x).shape[1:4], inputs, outputs // groups, volume_window(window), x.dtype)
    pixels = widening.best_width(problem) if groups == 1 else 1
    count = merging.best_count(problem, groups)
    plan = best_plan(merging.merged(widening.widened(problem, pixels), count))
    w = widening.widen_filters(weights.unscaled.astype(x.dtype, copy=False), pixels, window.stride[-1])
    w = merging.merge_filters(w, groups, count)
    y = np.empty((len(x), *window.out_size(x.shape[1:-1]), outputs), x.dtype)
    _for_groups(groups // count, plan, lambda index: Group(x, w, y, plan, index).forward())
    if weights.scale is not None or bias is not None or residual is not None or relu:
        affine(y, y, weights.scale, bias, residual, relu)
    return y, Saved(x, weights, w, (pixels, window.stride[-1]), (groups, count), plan) if keep else None


def conv_backward(saved: Saved, gy: Array, need_x: bool, need_w: bool) -> tuple[Array | None, Array | None]:
    x, weights, w, _, (groups, count), plan = saved
    if weights.scale is not None:
        gy = gy * weights.scale.astype(gy.dtype)
    gx = zeros(x.shape, x.dtype) if need_x else None
    gw = np.empty(w.shape, w.dtype) if need_w else None
    _for_groups(groups // count, plan, lambda index: Group(x, w, gy, plan, index).backward(gx, gw))
    if gw is not None:
        gw = merging.split_gradient(gw, groups, count)
        gw = widening.narrow_gradient(gw, *saved.widening).astype(weights.unscaled.dtype, copy=False)
    return gx, gw


def _for_groups(groups: int, plan: ConvPlan, work: Callable[[int], object]) -> None:
    """Many groups are shared among the threads. Few take turns, and each is shared."""
    many = groups >= max(merging.MANY, thread_count())
    parallel(groups, groups * plan.cycles * many, lambda share: [work(index) for index in range(groups)[share]])
