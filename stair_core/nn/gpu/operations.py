"""A convolution, or one of its gradients, as cuDNN's descriptors."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from stair_core.nn.backend import Geometry, Ints
from stair_core.nn.gpu.cudnn import Constant, Descriptor, Kind

TENSOR_IDS = (1, 2, 3)


class Pass(NamedTuple):
    """One of the three operations, and the names of its attributes."""

    kind: Kind
    prefix: str
    tensors: tuple[str, str, str]
    result: int  # which of the tensors it writes


FORWARD = Pass(Kind.OPERATION_CONVOLUTION_FORWARD, "OPERATION_CONVOLUTION_FORWARD_", ("X", "W", "Y"), 2)
DATA = Pass(Kind.OPERATION_CONVOLUTION_BACKWARD_DATA, "OPERATION_CONVOLUTION_BWD_DATA_", ("DX", "W", "DY"), 0)
FILTER = Pass(Kind.OPERATION_CONVOLUTION_BACKWARD_FILTER, "OPERATION_CONVOLUTION_BWD_FILTER_", ("X", "DW", "DY"), 1)


def describe(which: Pass, shapes: tuple[Ints, ...], dtype: Any, window: Geometry) -> Descriptor:
    """The operation on channels-last tensors of the shapes of x, w and y."""
    convolution = Descriptor(
        Kind.CONVOLUTION,
        CONVOLUTION_COMP_TYPE=Constant.DATA_FLOAT,
        CONVOLUTION_CONV_MODE=Constant.CROSS_CORRELATION,
        CONVOLUTION_SPATIAL_DIMS=len(window.ksize),
        CONVOLUTION_DILATIONS=(1,) * len(window.ksize),
        CONVOLUTION_FILTER_STRIDES=window.stride,
        CONVOLUTION_PRE_PADDINGS=window.pad,
        CONVOLUTION_POST_PADDINGS=window.pad,
    )
    tensors = (_tensor(number, shape, dtype) for number, shape in zip(TENSOR_IDS, shapes, strict=True))
    attributes = {"ALPHA": 1.0, "BETA": 0.0, "CONV_DESC": convolution, **dict(zip(which.tensors, tensors, strict=True))}
    return Descriptor(which.kind, **{which.prefix + name: value for name, value in attributes.items()})


def _tensor(number: int, shape: Ints, dtype: Any) -> Descriptor:
    order = (0, len(shape) - 1, *range(1, len(shape) - 1))  # cuDNN lists the channels second, wherever they are stored
    return Descriptor(
        Kind.TENSOR,
        TENSOR_UNIQUE_ID=number,
        TENSOR_DATA_TYPE={"float16": Constant.DATA_HALF, "float32": Constant.DATA_FLOAT}[np.dtype(dtype).name],
        TENSOR_BYTE_ALIGNMENT=16,
        TENSOR_DIMENSIONS=tuple(shape[axis] for axis in order),
        TENSOR_STRIDES=tuple(math.prod(shape[axis + 1 :]) for axis in order),
    )


@functools.lru_cache(maxsize=4096)  # the memory pool hands out the same addresses step after step
def variant_pack(x: int, w: int, y: int, workspace: int) -> Descriptor:
    if (x | w | y) % 16:
        raise ValueError("a convolution's arrays must start on a multiple of 16 bytes: pass a copy of the slice")
    return Descriptor(
        Kind.VARIANT_PACK,
        VARIANT_PACK_UNIQUE_IDS=TENSOR_IDS,
        VARIANT_PACK_DATA_POINTERS=(x, w, y),
        VARIANT_PACK_WORKSPACE=workspace,
    )
