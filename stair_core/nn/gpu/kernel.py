"""CUDA kernels compiled for the constants that they are called with, and the code that they all share."""

import functools
import math
from typing import Any

import cupy
import numpy as np

from stair_core.nn.backend import Array, Ints

THREADS = 256  # in a block, at most
NULL = np.uint64(0)  # CuPy would pass None as an argument without an address, not as a null pointer

# Python's ints and floats arrive as `int64` and `double`, and None as a null pointer. Arithmetic is in float32 whatever
# the arrays hold. `half` is our own, because compiling cuda_fp16.h would take longer than the kernel.
PRELUDE = r"""
typedef long long int64;
typedef unsigned long long uint64;
typedef unsigned char uint8;
typedef unsigned short uint16;
typedef float float32;
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 4)
#define DEVICE __device__ __forceinline__
#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); ++i)
#define THREAD_INDEX (blockIdx.x * (int64)THREADS + threadIdx.x)

#ifdef __CUDACC__
struct float16 {
    uint16 bits;
    float16() = default;
    DEVICE float16(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
    DEVICE operator float() const { float value; asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits)); return value; }
};
#endif

// N neighbouring elements, which move in one access.
template <class E, int N> struct alignas(sizeof(E) * N < 16 ? sizeof(E) * N : 16) Pack { E at[N]; };

template <class E, class F, int N> DEVICE void load(F (&to)[N], const E* from) {
    Pack<E, N> pack = *reinterpret_cast<const Pack<E, N>*>(from);
    EACH(i, N) to[i] = pack.at[i];
}

template <class E, class F, int N> DEVICE void store(E* to, const F (&from)[N]) {
    Pack<E, N> pack;
    EACH(i, N) pack.at[i] = from[i];
    *reinterpret_cast<Pack<E, N>*>(to) = pack;
}
"""


class Kernel:
    """`kernel(grid, block, *arguments, **constants)`. A dtype becomes a typedef, and an int a constexpr."""

    def __init__(self, name: str, source: str) -> None:
        self.name, self.source = name, source

    def code(self, **constants: Any) -> str:
        lines = [
            f"typedef {value.name} {name};" if isinstance(value, np.dtype) else f"constexpr int {name} = {int(value)};"
            for name, value in constants.items()
        ]
        return "\n".join([f"#define THREADS {THREADS}", PRELUDE, *lines, self.source])

    def __call__(self, grid: Ints, block: Ints, *arguments: Any, **constants: Any) -> None:
        compiled(self, **constants)(grid, block, tuple([NULL if value is None else value for value in arguments]))

    def over(self, threads: int, *arguments: Any, **constants: Any) -> None:
        """Launch at least this many threads, numbered by THREAD_INDEX."""
        self((-(-threads // THREADS),), (THREADS,), *arguments, **constants)


@functools.cache
def compiled(kernel: Kernel, **constants: Any) -> cupy.RawKernel:
    return cupy.RawKernel(kernel.code(**constants), kernel.name)


def pack_size(array: Array, count: int | None = None) -> int:
    """How many elements a thread can move at once: at most 16 bytes, and a divisor of `count` or the channels."""
    return math.gcd(count or array.shape[-1], 16 // array.itemsize)


def axes(**sizes: Ints) -> dict[str, int]:
    """Constants for three axes of space, such as K0, K1, K2. A 2-D problem gets a first axis that does nothing."""
    return {
        f"{name}{axis}": value
        for name, values in sizes.items()
        for axis, value in enumerate((0 if name == "P" else 1,) * (3 - len(values)) + tuple(values))
    }
