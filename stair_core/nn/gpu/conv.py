"""Convolution: putting the arrays into the form that cuDNN is fastest on, and back."""

import cupy
import numpy as np

from stair_core.nn.backend import Array, Saved, Weights, Window
from stair_core.nn.gpu import context, engines
from stair_core.nn.gpu.channelwise import add_bias
from stair_core.nn.gpu.folding import choose_folding
from stair_core.nn.gpu.linear import FLOAT32
from stair_core.nn.gpu.pointwise import transpose


def _filter(weights: Weights, dtype: np.dtype) -> Array:
    """(out, in, *ksize) -> (out, *ksize, in)"""
    out, in_c, *ksize = weights.array.shape
    return weights.derived(dtype, lambda: transpose(weights.array, out, in_c, (out, *ksize, in_c), dtype))


def conv_forward(
    x: Array,
    weights: Weights,
    window: Window,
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
    folding = choose_folding(context.current(), size, w_shape, window, x.itemsize) if groups == 1 else None
    if folding:
        x, w = folding.fold(x), weights.derived((folding, dtype), lambda: folding.fold_filter(weights.array, dtype))
        engines.convolve(engines.FORWARD, x, w, y.reshape(len(x), *folding.out_size, -1), folding.window)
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
        engines.convolve(engines.FILTER, x, gw, gy.reshape(len(x), *folding.out_size, -1), folding.window)
        gw = folding.unfold_gradient(gw)
    elif need_w:
        out, in_c, *ksize = w_shape = weights.array.shape
        gw = cupy.empty((out, *ksize, in_c), gy.dtype)
        engines.convolve(engines.FILTER, x, gw, gy, window)
        gw = transpose(gw, out, gw.size // (out * in_c), w_shape, FLOAT32)
    return gx, gw
