"""cuBLAS's matrix products, in NumPy."""

from ctypes import c_float

import numpy as np
from cupy_backends.cuda.api import runtime
from cupy_backends.cuda.libs import cublas

from tests.simulated_gpu import device, machine
from tests.simulated_gpu.capsules import replace

DTYPES = {runtime.CUDA_R_32F: np.dtype("float32"), runtime.CUDA_R_16F: np.dtype("float16")}


def _matrix(pointer, type_, leading, rows, columns, transposed=False):
    """cuBLAS is column-major; `leading` is the distance between the columns as they are stored."""
    assert leading >= (columns if transposed else rows)
    return device.array_at(pointer, DTYPES[type_], (rows, columns), (leading, 1) if transposed else (1, leading))


def gemm(handle, ta, tb, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc, compute=None, algo=None):
    assert a_type == b_type
    assert compute != cublas.CUBLAS_COMPUTE_32F_FAST_TF32 or machine.CAPABILITY >= 80, "this card has no TF32"
    if not machine.COMPUTES:
        return
    alpha, beta = (c_float.from_address(pointer).value for pointer in (alpha, beta))
    out = _matrix(c, c_type, ldc, m, n)
    with np.errstate(all="ignore"):
        product = alpha * np.matmul(_matrix(a, a_type, lda, m, k, ta), _matrix(b, b_type, ldb, k, n, tb), dtype="f4")
        out[...] = product + beta * out if beta else product


def batched_gemm(handle, ta, tb, m, n, k, alpha, *rest):
    a, b, beta, c, count = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13]

    def item(index, pointer, type_, leading, stride):
        return pointer + index * stride * DTYPES[type_].itemsize, type_, leading

    for index in range(count):
        gemm(handle, ta, tb, m, n, k, alpha, *item(index, *a), *item(index, *b), beta, *item(index, *c))


def listed_gemm(handle, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, count):
    """Of float32 matrices, whose addresses are in arrays on the device."""
    if machine.COMPUTES:
        single = runtime.CUDA_R_32F
        for x, y, z in zip(
            *(device.array_at(each, np.uintp, (count,), (1,)).tolist() for each in (a, b, c)), strict=True
        ):
            gemm(handle, ta, tb, m, n, k, alpha, x, single, lda, y, single, ldb, beta, z, single, ldc)


def install():
    replace(
        cublas,
        create="handle",
        gemmEx=gemm,
        sgemmEx=gemm,
        sgemmBatched=listed_gemm,
        gemmStridedBatchedEx=batched_gemm,
        **dict.fromkeys(("getPointerMode", "getMathMode"), "zero"),
        **dict.fromkeys(("destroy", "setStream", "setPointerMode", "setMathMode"), "nothing"),
    )
