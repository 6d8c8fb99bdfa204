"""The simulated device itself: it computes what NumPy does, and it stops at the faults that it is there to find."""

import signal

import numpy as np
import pytest

from tests.support.simulated import needs_simulator, python

cupy = pytest.importorskip("cupy")

REVERSE = """
extern "C" __global__ void reverse(float* x) {
    __shared__ float tile[64];
    tile[threadIdx.x] = x[threadIdx.x];
    BARRIER;
    x[threadIdx.x] = tile[63 - threadIdx.x];
}"""


@pytest.mark.gpu
def test_instructions_of_many_kinds_give_numpys_results():
    code = """
        real = sqrtf(fabsf(x)) * expf(x / 100) - floorf(x) + fminf(x, 0.5f) + (x != x);
        whole = (n >> 3) + n % 7 + __popc(n) + __mulhi(n, 1 << 20) + (int)x + (signed char)n;
        whole += __shfl_xor_sync(~0, n, 1);
    """
    rng = np.random.default_rng(0)
    x, n = rng.normal(0, 50, 128).astype(np.float32), rng.integers(-(2**20), 2**20, 128, np.int32)
    kernel = cupy.ElementwiseKernel("float32 x, int32 n", "float32 real, int32 whole", code)
    real, whole = kernel(cupy.asarray(x), cupy.asarray(n))
    np.testing.assert_allclose(
        real.get(), abs(x) ** 0.5 * np.exp(x / 100) - np.floor(x) + np.minimum(x, 0.5), atol=1e-4
    )
    bits, neighbour = np.bitwise_count(n.view(np.uint32)), n[np.arange(128) ^ 1]
    expected = (n >> 3) + np.fmod(n, 7) + bits + (n >> 12) + x.astype(np.int32) + n.astype(np.int8) + neighbour
    np.testing.assert_array_equal(whole.get(), expected)


@needs_simulator
@pytest.mark.parametrize("barrier", ["__syncthreads()", ""])
def test_a_missing_barrier_changes_the_result(barrier):
    x = cupy.asarray(np.arange(64, dtype=np.float32))
    cupy.RawKernel(REVERSE.replace("BARRIER", barrier), "reverse")((1,), (64,), (x,))
    assert (x.tolist() == list(range(63, -1, -1))) == bool(barrier)


@needs_simulator
@pytest.mark.parametrize(
    ("array", "fault"),
    [
        ("cupy.empty(63, 'f')", "out of bounds"),
        ("cupy.empty(260, 'B')[1:]", "misaligned"),
        ("np.uint64((theirs := cupy.empty(64, 'f')).data.ptr); cupy.cuda.Device(1).use()", "memory of another GPU"),
    ],
)
def test_a_wrong_access_ends_the_process(array, fault):
    source = REVERSE.replace("BARRIER", "__syncthreads()")
    script = f"import cupy, numpy as np; x = {array}; cupy.RawKernel({source!r}, 'reverse')((1,), (64,), (x,))"
    assert fault in python("-c", script, status=-signal.SIGABRT, FAKEGPU_EXACT=1, FAKEGPU_COUNT=2).err


@needs_simulator
def test_a_full_device_raises_cupys_error():
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(cupy.cuda.Device().mem_info[0] + 2**30 + cupy.get_default_memory_pool().free_bytes(), np.uint8)


@needs_simulator
def test_random_numbers_follow_the_seed():
    first, second = (cupy.random.RandomState(1).rand(1000, dtype=np.float32).get() for _ in range(2))
    assert (first == second).all() and 0.45 < first.mean() < 0.55
