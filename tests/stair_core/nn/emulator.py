"""The GPU back end on a machine without a GPU.

Its kernels are compiled by g++ and run one block at a time, each thread a coroutine that yields at `__syncthreads`.
NumPy stands in for CuPy and cuBLAS, and Chainer's convolution for cuDNN. All else is the back end's own code.
"""

import ctypes
import functools
import subprocess
import tempfile
import types
from pathlib import Path

import chainer
import chainer.functions as F
import numpy as np

from stair_core.nn import backend, gpu
from stair_core.nn.gpu import context, engines, kernel, linear, lstm

CUDA = r"""
#include <ucontext.h>
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define __powf powf
#define __threadfence()
extern "C" float fmaf(float, float, float), fmaxf(float, float), fminf(float, float), powf(float, float),
    sqrtf(float), expf(float), logf(float), tanhf(float);
typedef _Float16 float16;
static struct { unsigned x, y; } threadIdx, blockIdx, blockDim, gridDim;
static ucontext_t scheduler, threads[256], *running;
static void __syncthreads() { swapcontext(running, &scheduler); }
static unsigned atomicInc(unsigned* p, unsigned most) { unsigned old = *p; *p = old < most ? old + 1 : 0; return old; }
"""

LAUNCH = r"""
static void** arguments;
static char stacks[256][32768];
static bool done[256];
template <class A> struct Code { static const char value = sizeof(A) == 4 ? 'f' : A(0.5) ? 'd' : 'q'; };
template <class A> struct Code<A*> { static const char value = 'P'; };
template <class... A> static const char* codes(void (*)(A...)) { static char s[] = {Code<A>::value..., 0}; return s; }
struct Call { template <class K, class... A> Call(K kernel, A... a) { kernel(a...); } };  // braces fix the order
template <class... A> static void call(void (*kernel)(A...)) { int i = 0; Call{kernel, *(A*)arguments[i++]...}; }
static void body() { call(NAME); done[running - threads] = true; }

extern "C" const char* signature() { return codes(NAME); }
extern "C" void launch(unsigned gx, unsigned gy, unsigned bx, unsigned by, void** given) {
    arguments = given, gridDim = {gx, gy}, blockDim = {bx, by};
    for (unsigned t = 0; t < bx * by; ++t) getcontext(threads + t);
    for (unsigned block = gx * gy; block--;) {
        blockIdx = {block % gx, block / gx};
        for (unsigned t = 0; t < bx * by; ++t) {
            threads[t].uc_stack = {stacks[t], 0, sizeof stacks[t]}, threads[t].uc_link = &scheduler, done[t] = false;
            makecontext(threads + t, body, 0);
        }
        for (bool busy = true; busy;) {
            busy = false;
            for (unsigned t = 0; t < bx * by; ++t) if (!done[t]) {
                threadIdx = {t % bx, t / bx}, busy = true;
                swapcontext(&scheduler, running = threads + t);
            }
        }
    }
}
"""


@functools.cache
def _compile(code, name):
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "kernel.so")
        command = ["g++", "-std=c++17", "-w", "-shared", "-fPIC", f"-DNAME={name}", "-xc++", "-", "-o", built]
        subprocess.run(command, input=CUDA + code + LAUNCH, text=True, check=True)
        library = ctypes.CDLL(built)
    library.signature.restype = ctypes.c_char_p
    return library


def _argument(value):
    """As CuPy passes it."""
    if value is kernel.NULL or isinstance(value, np.ndarray):
        return ctypes.c_void_p(None if value is kernel.NULL else value.ctypes.data), "P"
    ctype, code = {int: (ctypes.c_int64, "q"), float: (ctypes.c_double, "d"), np.float32: (ctypes.c_float, "f")}[
        type(value)
    ]
    return ctype(value), code


class RawKernel:
    def __init__(self, code, name):
        self.library = _compile(code, name)

    def __call__(self, grid, block, arguments):
        values, codes = zip(*map(_argument, arguments), strict=True)
        assert "".join(codes) == self.library.signature().decode()
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        self.library.launch(*(*grid, 1)[:2], *(*block, 1)[:2], pointers)


class Addressed(np.ndarray):
    data = property(lambda self: types.SimpleNamespace(ptr=self.ctypes.data))


def _empty(shape, dtype):
    """Full of NaNs, so that an element left unwritten shows."""
    array = np.empty(shape, dtype)
    array.view(np.uint8).fill(255)
    return array


def _matmul(a, b, dtype, transpose_a=False, transpose_b=False):
    return np.matmul(a.T if transpose_a else a, b.T if transpose_b else b, dtype=np.float32).astype(dtype)


def _convolve(which, x, w, y, window):
    engines.describe(which, (x.shape, w.shape, y.shape), x.dtype, window)  # cuDNN checks that the shapes fit
    tensors = [chainer.Variable(np.nan_to_num(np.moveaxis(a, -1, 1).astype(np.float32))) for a in (x, w)]
    with chainer.force_backprop_mode():
        out = F.convolution_nd(*tensors, None, window.stride, window.pad, groups=x.shape[-1] // w.shape[-1])
    out.grad = np.moveaxis(y, -1, 1).astype(np.float32)
    out.backward()
    target, result = {
        engines.FORWARD: (y, out.array),
        engines.DATA: (x, tensors[0].grad),
        engines.FILTER: (w, tensors[1].grad),
    }[which]
    target[...] = np.moveaxis(result, 1, -1)


class Context:
    processors = 1


def install(patch):
    """Send NumPy arrays to the GPU back end, until `patch` is undone. Returns a set that collects the kernels."""
    cupy = types.SimpleNamespace(**{**vars(np), "empty": _empty})
    for module in vars(gpu).values():
        if hasattr(module, "cupy"):
            patch.setattr(module, "cupy", cupy)
    where, update, seen = Context(), gpu.sgd_update, set()

    def compiled(which, **constants):
        source = which.code(**constants), which.name
        seen.add(source)
        return RawKernel(*source)

    patch.setattr(kernel, "compiled", compiled)
    patch.setattr(context, "current", lambda: where)
    patch.setattr(engines, "convolve", _convolve)
    patch.setattr(linear, "matmul", _matmul)
    patch.setattr(lstm, "matmul", _matmul)
    patch.setattr(backend, "_load", lambda name: gpu)

    def sgd_update(params, grads, velocities, *others):
        update(*([array.view(Addressed) for array in arrays] for arrays in (params, grads, velocities)), *others)

    patch.setattr(gpu, "sgd_update", sgd_update)
    return seen
