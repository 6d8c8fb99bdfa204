"""Convolution. `plan` chooses the method, and `groups` carries it out."""

from typing import NamedTuple

from stair_core.nn.backend import Geometry, Weights
from stair_core.nn.cpu import widening
from stair_core.nn.cpu.arrays import Array, as_volume, empty, volume_window, zeros
from stair_core.nn.cpu.elementwise import affine
from stair_core.nn.cpu.groups import Group
from stair_core.nn.cpu.plan import ConvPlan, Problem, best_plan


class Saved(NamedTuple):
    x: Array
    weights: Weights
    w: Array  # widened
    widening: tuple[int, int]  # pixels, stride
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
    plan = best_plan(widening.widened(problem, pixels))
    w = widening.widen_filters(weights.unscaled.astype(x.dtype, copy=False), pixels, window.stride[-1])
    y = empty((len(x), *window.out_size(x.shape[1:-1]), outputs), x.dtype)
    for index in range(groups):
        Group(x, w, y, plan, index).forward()
    if weights.scale is not None or bias is not None or residual is not None or relu:
        affine(y, y, weights.scale, bias, residual, relu)
    return y, Saved(x, weights, w, (pixels, window.stride[-1]), plan) if keep else None


def conv_backward(saved: Saved, gy: Array, need_x: bool, need_w: bool) -> tuple[Array | None, Array | None]:
    x, weights, w, _, plan = saved
    if weights.scale is not None:
        gy = gy * weights.scale.astype(gy.dtype)
    gx = zeros(x.shape, x.dtype) if need_x else None
    gw = empty(w.shape, w.dtype) if need_w else None
    for index in range(len(w) // plan.problem.outputs):
        Group(x, w, gy, plan, index).backward(gx, gw)
    if gw is not None:
        gw = widening.narrow_gradient(gw, *saved.widening).astype(weights.unscaled.dtype, copy=False)
    return gx, gw
