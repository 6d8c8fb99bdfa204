"""Convolution: putting the arrays into the form that cuDNN is fastest on, and back."""

import math
from typing import Any

import cupy
import numpy as np

from stair_core.nn.backend import Array, Geometry, Saved, Weights
from stair_core.nn.gpu import context, engines
from stair_core.nn.gpu.channelwise import add_bias
from stair_core.nn.gpu.cudnn import CudnnError
from stair_core.nn.gpu.folding import Folding, candidates
from stair_core.nn.gpu.linear import FLOAT32
from stair_core.nn.gpu.pointwise import transpose


def _filter(weights: Weights, dtype: np.dtype) -> Array:
    """(out, in, *ksize) -> (out, *ksize, in)"""
    out, in_c, *ksize = weights.array.shape
    return weights.derived(dtype, lambda: transpose(weights.array, out, in_c, (out, *ksize, in_c), dtype))


_foldings: dict[tuple[Any, ...], Folding] = {}


def _choose_folding(x: Array, w: Array, y: Array, window: Geometry, training: bool) -> Folding:
    """Which is fastest depends on the engines that cuDNN has for the GPU, so they are timed. Overwrites y."""

    def milliseconds(folding: Folding) -> float:
        def run() -> None:
            folded = folding.fold(x)
            folding.convolve(engines.FORWARD, folded, folded_w, y)
            if training:
                folding.convolve(engines.FILTER, folded, gw, y)

        try:
            folded_w, gw = folding.fold_filter(w, x.dtype), cupy.empty(folding.filter_shape, x.dtype)
            return engines.milliseconds(run, 2)
        except (CudnnError, cupy.cuda.memory.OutOfMemoryError):
            return math.inf
        finally:
            cupy.get_default_memory_pool().free_all_blocks()

    key = context.current(), x.shape, x.dtype, w.shape, window, training
    if key not in _foldings:
        options = candidates(x.shape[1:-1], w.shape, window)
        _foldings[key] = min(options, key=milliseconds) if engines.worth_timing(w, y) else options[0]
    return _foldings[key]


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
    first_layer = groups == 1 and shape[-1] < 32 and shape[-1] % 8
    folding = _choose_folding(x, weights.array, y, window, keep) if first_layer else None
    if folding:
        x, w = folding.fold(x), weights.derived((folding, dtype), lambda: folding.fold_filter(weights.array, dtype))
        folding.convolve(engines.FORWARD, x, w, y)
    else:
        engines.convolve(engines.FORWARD, x, _filter(weights, dtype), y, window)
    if bias is not None or residual is not None or relu:
        add_bias(y, cupy.zeros(w_shape[0], FLOAT32) if bias is None else bias, residual, relu)
    return y, (x, shape, weights, window, folding) if keep else None


def conv_backward(saved: Saved, gy: Array, need_x: bool, need_w: bool) -> tuple[Array | None, Array | None]:
    x, shape, weights, window, folding = saved
    gx = gw = None
    if need_x:
        gx = cupy.empty(shape, gy.dtype)
        engines.convolve(engines.DATA, gx, _filter(weights, gy.dtype), gy, window)
    if need_w and folding:
        gw = cupy.empty(folding.filter_shape, gy.dtype)
        folding.convolve(engines.FILTER, x, gw, gy)
        gw = folding.unfold_gradient(gw)
    elif need_w:
        out, in_c, *ksize = w_shape = weights.array.shape
        gw = cupy.empty((out, *ksize, in_c), gy.dtype)
        engines.convolve(engines.FILTER, x, gw, gy, window)
        gw = transpose(gw, out, gw.size // (out * in_c), w_shape, FLOAT32)
    return gx, gw
