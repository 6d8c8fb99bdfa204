"""Fully connected layers, by cuBLAS."""

import cupy
import numpy as np
from cupy.cuda import cublas, runtime

from stair_core.nn.backend import Array, Weights
from stair_core.nn.gpu import context
from stair_core.nn.gpu.channelwise import add_bias
from stair_core.nn.gpu.pointwise import cast

FLOAT32 = np.dtype(np.float32)
_TYPES = {FLOAT32: runtime.CUDA_R_32F, np.dtype(np.float16): runtime.CUDA_R_16F}
_ONE_AND_ZERO = np.array([1, 0], np.float32)
_ONE = _ONE_AND_ZERO.ctypes.data
_ZERO = _ONE + _ONE_AND_ZERO.itemsize


def matmul(a: Array, b: Array, dtype: np.dtype, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    """The product of C-contiguous matrices, summed in float32.

    Unlike `cupy.matmul`, this gives float32 from float16, and uses TF32 as cuDNN does, with no global setting.
    """
    m, k = a.shape[::-1] if transpose_a else a.shape
    n = b.shape[0 if transpose_b else 1]
    c, type_ = cupy.empty((m, n), dtype), _TYPES[a.dtype]
    tf32 = a.dtype == FLOAT32 and context.current().has_tensor_cores(FLOAT32)
    compute = cublas.CUBLAS_COMPUTE_32F_FAST_TF32 if tf32 else cublas.CUBLAS_COMPUTE_32F
    # cuBLAS is column-major, so it is asked for the transpose, b^T a^T.
    problem = cupy.cuda.device.get_cublas_handle(), transpose_b, transpose_a, n, m, k
    factors = b.data.ptr, type_, b.shape[1], a.data.ptr, type_, a.shape[1]
    cublas.gemmEx(*problem, _ONE, *factors, _ZERO, c.data.ptr, _TYPES[dtype], n, compute, cublas.CUBLAS_GEMM_DEFAULT)
    return c


def _matrix(weights: Weights, dtype: np.dtype) -> Array:
    return weights.derived(dtype, lambda: cast(weights.array, dtype))


def linear_forward(x: Array, weights: Weights, bias: Array, relu: bool) -> Array:
    y = matmul(x, _matrix(weights, x.dtype), x.dtype, transpose_b=True)
    add_bias(y, bias, None, relu)
    return y


def linear_backward(
    x: Array, weights: Weights, gy: Array, need_x: bool, need_w: bool
) -> tuple[Array | None, Array | None]:
    gx = matmul(gy, _matrix(weights, x.dtype), x.dtype) if need_x else None
    return gx, matmul(gy, x, FLOAT32, transpose_a=True) if need_w else None
