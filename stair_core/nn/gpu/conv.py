"""Convolution: putting the arrays into the form that cuDNN is fastest on, and back."""

import math
from typing import Any

import cupy
import numpy as np

from stair_core.nn.backend import Array, Geometry, Saved, Weights
from stair_core.nn.gpu import choices, context, engines, pools
from stair_core.nn.gpu.channelwise import add_bias
from stair_core.nn.gpu.cudnn import CudnnError
from stair_core.nn.gpu.folding import Folding, candidates
from stair_core.nn.gpu.linear import FLOAT32
from stair_core.nn.gpu.operations import DATA, FILTER, FORWARD
from stair_core.nn.gpu.plans import milliseconds, worth_timing
from stair_core.nn.gpu.pointwise import transpose


def _filter(weights: Weights, dtype: np.dtype) -> Array:
    """(out, in, *ksize) -> (out, *ksize, in)"""
    out, in_c, *ksize = weights.array.shape
    return weights.derived(dtype, lambda: transpose(weights.array, out, in_c, (out, *ksize, in_c), dtype))


_foldings: dict[tuple[Any, ...], Folding | None] = {}


def _folding_for(x: Array, weights: Weights, y: Array, window: Geometry, training: bool) -> Folding | None:
    """None leaves the layer as it is. Overwrites y."""
    where, channels, w_shape = context.current(), x.shape[-1], weights.array.shape
    if not (channels == w_shape[1] < 32 and channels % 8 and where.has_tensor_cores(x.dtype)):
        return None
    if engines.is_dry_run():  # any of them may be chosen later
        return max(candidates(x.shape[1:-1], w_shape, window), key=lambda f: math.prod(f.size) * f.channels)
    problem = "folding", x.shape, x.dtype.name, w_shape, window, training
    if (where, problem) not in _foldings:
        options = [*candidates(x.shape[1:-1], w_shape, window), None]
        index = choices.recall(problem, len(options)) if worth_timing(weights.array, y) else 0
        if index is None:
            times = [_milliseconds(option, x, weights, y, window, training) for option in options]
            index = times.index(min(times))
            if math.inf not in times:
                choices.remember(problem, index)
        _foldings[where, problem] = options[index]
    return _foldings[where, problem]


def _milliseconds(
    folding: Folding | None, x: Array, weights: Weights, y: Array, window: Geometry, training: bool
) -> float:
    """Which form is fastest depends on the engines that cuDNN has for the GPU."""

    def run() -> None:
        used = _convolve(folding, x, once, y, window)
        if training:
            conv_backward((used, x.shape, once, window, folding), y, need_x=False, need_w=True)

    once = Weights(weights.array)  # so that the filters of the losers are not kept
    try:
        return milliseconds(run, 2)
    except (CudnnError, MemoryError):
        return math.inf
    finally:
        pools.release()


def _convolve(folding: Folding | None, x: Array, weights: Weights, y: Array, window: Geometry) -> Array:
    """Fill y, and return x as cuDNN saw it."""
    if not folding:
        engines.convolve(FORWARD, x, _filter(weights, x.dtype), y, window)
        return x
    x, w = folding.fold(x), weights.derived((folding, x.dtype), lambda: folding.fold_filter(weights.array, y.dtype))
    folding.convolve(FORWARD, x, w, y)
    return x


def conv_forward(
    x: Array,
    weights: Weights,
    window: Geometry,
    groups: int,
    bias: Array | None,
    residual: Array | None,
    relu: bool,
    keep: bool,
) -> tuple[Array, Saved]:
    shape, size, dtype, w_shape = x.shape, x.shape[1:-1], x.dtype, weights.array.shape
    if shape[-1] != w_shape[1] * groups:
        raise ValueError(f"expected {w_shape[1] * groups} channels, not {shape}")
    y = cupy.empty((len(x), *window.out_size(size), w_shape[0]), dtype)
    folding = _folding_for(x, weights, y, window, keep)
    x = _convolve(folding, x, weights, y, window)
    if bias is not None or residual is not None or relu:
        add_bias(y, cupy.zeros(w_shape[0], FLOAT32) if bias is None else bias, residual, relu)
    return y, (x, shape, weights, window, folding) if keep else None


def conv_backward(saved: Saved, gy: Array, need_x: bool, need_w: bool) -> tuple[Array | None, Array | None]:
    x, shape, weights, window, folding = saved
    gx = gw = None
    if need_x:
        gx = cupy.empty(shape, gy.dtype)
        engines.convolve(DATA, gx, _filter(weights, gy.dtype), gy, window)
    if need_w and folding:
        gw = cupy.empty(folding.filter_shape, gy.dtype)
        folding.convolve(FILTER, x, gw, gy)
        gw = folding.unfold_gradient(gw)
    elif need_w:
        out, in_c, *ksize = w_shape = weights.array.shape
        gw = cupy.empty((out, *ksize, in_c), gy.dtype)
        engines.convolve(FILTER, x, gw, gy, window)
        gw = transpose(gw, out, gw.size // (out * in_c), w_shape, FLOAT32)
    return gx, gw
