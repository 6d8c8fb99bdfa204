"""Functions without parameters or settings."""

from typing import Any

import chainer.functions as F
from chainer import Variable

from stair_core.nn.backend import Array, backend_of
from stair_core.nn.nodes import Flatten


def normalize(pixels: Array, scale: Array, shift: Array, dtype: Any) -> Array:
    """A first convolution's input, pixels * scale + shift, from uint8 (N, *space, C) and float32 (N, C).

    `pixels` may have any strides: crops and flips cost nothing.
    """
    if not scale.shape == shift.shape == (len(pixels), pixels.shape[-1]):
        raise ValueError(f"scale {scale.shape} and shift {shift.shape} must be (N, C) for pixels {pixels.shape}")
    return backend_of(pixels).normalize(pixels, scale, shift, dtype)


def flatten(x: Variable) -> Variable:
    """(N, *space, C) -> (N, features), in the order of Chainer and Caffe, so that their fc6 weights fit."""
    return Flatten()(x)


def global_mean(x: Variable) -> Variable:
    """(N, *space, C) -> (N, C)"""
    return F.mean(x, axis=tuple(range(1, x.ndim - 1)))
