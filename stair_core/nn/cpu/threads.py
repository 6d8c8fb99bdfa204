"""The one pool of threads that runs the layers' kernels, and each thread's scratch memory.

Work is divided by its size alone, never by timing, so that sums are formed in the same order in every run.
"""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numba
import numpy as np
import threadpoolctl
from numpy.typing import NDArray

from stair_core.nn.cpu.simd import LINE

S = TypeVar("S")
T = TypeVar("T")

MIN_CYCLES = 400_000  # waking a thread for a smaller share costs more than it saves

_count: int = numba.config.NUMBA_NUM_THREADS
_local = threading.local()


def set_threads(n: int) -> None:
    """Use `n` threads, in these layers and in the BLAS under Chainer's own."""
    global _count
    _count = n
    _blas().limit(limits=n)


def thread_count() -> int:
    """The threads on offer: work that is already a share is not divided again."""
    return 1 if getattr(_local, "sharing", False) else _count


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def serial_blas() -> AbstractContextManager[Any]:
    """Keep BLAS's own threads asleep: after a call they spin for a while, on the cores that the next layer needs."""
    return _blas().limit(limits=1)


@functools.lru_cache(maxsize=1)
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    """`process` is there for a forked child, which has none of its parent's threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="layers")


def shares(count: int, cycles: float) -> list[slice]:
    """range(count), which takes roughly `cycles` on one core, in equal parts for as many threads as it is worth."""
    parts = max(1, min(thread_count(), count, int(cycles // MIN_CYCLES)))
    return [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]


def each(work: Callable[[S], T], items: Sequence[S]) -> list[T]:
    """`work` on all the items at once, the first of them in this thread."""
    if len(items) == 1:
        return [work(items[0])]

    def run(item: S) -> T:
        _local.sharing = True
        try:
            return work(item)
        finally:
            _local.sharing = False

    futures = [_pool(_count - 1, os.getpid()).submit(run, item) for item in items[1:]]
    try:
        return [run(items[0]), *(future.result() for future in futures)]
    finally:
        wait(futures)


def parallel(count: int, cycles: float, work: Callable[[slice], T]) -> list[T]:
    return each(work, shares(count, cycles))


def scratch(name: str, size: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """`size` elements that start on a cache line and are this thread's until it asks for `name` again."""
    buffers, key = vars(_local).setdefault("buffers", {}), (name, dtype)
    if key not in buffers or buffers[key].size < size:
        raw = np.zeros(size + LINE, dtype)
        buffers[key] = raw[-raw.ctypes.data % (LINE * raw.itemsize) // raw.itemsize :]
    return buffers[key][:size]
