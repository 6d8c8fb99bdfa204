"""The GPU back end: `cupyx.jit` turns each kernel into CUDA when it is first used, and NVRTC compiles that."""

import functools
import inspect
import math
import queue
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import cupy
import cupyx
import numpy as np
from cupy._core.core import compile_with_cache
from cupyx.jit import _compile, _cuda_types, _interface

from flow.kernels import pixel, tiles
from flow.kernels.median import STRIP, median
from flow.kernels.pixel import Planes, allocate
from flow.settings import TVL1, Brox
from stair_core.errors import StairError
from stair_core.parallel.devices import gpu_count

Kernel = Callable[..., None]

WARP, ROWS = 32, 8  # a block of the shared kernels
STREAMS = 2  # of one process: a batch's small levels and copies overlap with another's large ones
OPTIONS = ("--prec-div=false", "--prec-sqrt=false")  # two units in the last place

PRIMITIVES = {
    pixel.sqrt: cupy.sqrt,
    pixel.floor: cupy.floor,
    pixel.minimum: cupy.fmin,
    pixel.maximum: cupy.fmax,
    pixel.my_rows: tiles.my_rows,
    pixel.my_columns: tiles.my_columns,
}
TYPES = {
    Planes: _cuda_types.CArray(np.float32, 4, is_c_contiguous=False, index_32_bits=True),
    tiles.Counters: _cuda_types.CArray(np.uint64, 2, is_c_contiguous=True, index_32_bits=True),
    float: _cuda_types.Scalar(np.float32),
    int: _cuda_types.Scalar(np.int32),
}

# CuPy 14 compares tuple types but cannot hash them, so no device function could take a tuple.
_cuda_types.Tuple.__hash__ = lambda kind: hash(tuple(kind.types))


def bind(function: Any, replaced: Mapping[Any, Any], wrap: Callable[[Any], Any]) -> Any:
    """A copy of a kernel in which each global is `replaced`, and each helper is bound likewise and wrapped."""

    @functools.cache
    def helper(value: Any) -> Any:
        return wrap(copy(value))

    def resolve(value: Any) -> Any:
        value = next((new for old, new in replaced.items() if old is value), value)
        return helper(value) if inspect.isfunction(value) else value

    def copy(original: Any) -> Any:
        scope, code = original.__globals__, original.__code__
        used = scope.keys() & set(code.co_names) - {code.co_name}
        return FunctionType(code, scope | {name: resolve(scope[name]) for name in used})

    return copy(function)


def transpile(kernel: Kernel) -> tuple[str, tuple[str, ...]]:
    """A kernel's CUDA source, and the options to compile it with."""
    # `jit.rawkernel` can neither bound a kernel's registers, without which a tile may fail to launch, nor pass options.
    threads = tiles.QUADS_X * tiles.QUADS_Y if kernel.__module__ == tiles.__name__ else WARP * ROWS
    attributes = ['extern "C"', "__global__", f"__launch_bounds__({threads})"]
    bound = bind(kernel, PRIMITIVES, functools.partial(_interface._JitRawKernel, mode="cuda", device=True))
    result = _compile.transpile(bound, attributes, "cuda", _types(kernel), _cuda_types.void)
    return result.code, result.options + OPTIONS


@functools.cache
def _types(kernel: Kernel) -> tuple[Any, ...]:
    return tuple(TYPES[parameter.annotation] for parameter in inspect.signature(kernel).parameters.values())


@functools.cache
def _compiled(kernel: Kernel, device: int) -> Any:
    source, options = transpile(kernel)
    return compile_with_cache(source, options).get_function(kernel.__name__)


def _tile_grid(planes: Planes, halo: int) -> tuple[int, int, int]:
    items, _, height, width = planes.shape
    across = math.ceil((width - 2 * halo) / (2 * tiles.QUADS_X - 2 * halo))
    down = math.ceil((height - 2 * halo) / (2 * tiles.QUADS_Y - 2 * halo))
    return max(across, 1), max(down, 1), items


class Gpu:
    xp = cupy
    together = 16_000_000

    def __init__(self, device: int) -> None:
        self.device = device

    def launch(self, kernel: Kernel, grid: tuple[int, int, int], block: tuple[int, int, int], *args: Any) -> None:
        typed = [
            kind.dtype.type(arg) if isinstance(kind, _cuda_types.Scalar) else arg
            for kind, arg in zip(_types(kernel), args, strict=True)
        ]
        _compiled(kernel, self.device)(grid, block, tuple(typed))

    def run(self, kernel: Kernel, *args: Any) -> None:
        if args[0].base.nbytes >= 1 << 31:  # the kernels' offsets have 32 bits
            raise StairError("these frames are too large for flow on a GPU. Scale them down, or pass --gpus none.")
        items, _, height, width = args[0].shape
        rows = items * (2 * math.ceil(height / STRIP) if kernel is median else height)
        self.launch(kernel, (math.ceil(rows / ROWS), math.ceil(width / WARP / 4), 1), (WARP, ROWS, 1), *args)

    def iterate_tvl1(self, flow: Planes, duals: Planes, terms: Planes, moving: Any, s: TVL1) -> tuple[Planes, Planes]:
        changes = self.xp.zeros((s.rounds + 2, len(flow)), np.uint64)
        changes[0], changes[1] = tiles.UNIT + 1, moving * np.uint64(tiles.UNIT + 1)
        grid, block = _tile_grid(flow, s.iterations), (tiles.QUADS_X, tiles.QUADS_Y, 1)
        state, spare = (flow, duals), (allocate(self.xp, *flow.shape), allocate(self.xp, *duals.shape))
        constants = s.constants(flow.shape[2] * flow.shape[3])
        for turn in range(s.rounds):
            self.launch(tiles.iterate_tvl1, grid, block, *spare, *state, terms, changes, turn, s.iterations, *constants)
            state, spare = spare, state
        self.xp.greater(changes[-1], tiles.UNIT, out=moving)
        return state

    def relax_brox(self, flow: Planes, terms: Planes, diffusivity: Planes, s: Brox) -> Planes:
        grid, block = _tile_grid(flow, 2 * s.sweeps), (tiles.QUADS_X, tiles.QUADS_Y, 1)
        out = allocate(self.xp, *flow.shape)
        self.launch(tiles.relax_brox, grid, block, out, flow, terms, diffusivity, s.sweeps, s.gamma, s.noise, s.omega)
        return out

    def download(self, array: Any) -> Any:
        host = array.get(out=cupyx.empty_pinned(array.shape, array.dtype), blocking=False)
        # CUDA's default is to spin, on a core that could be decoding.
        done = cupy.cuda.Event(block=True, disable_timing=True)
        done.record()
        done.synchronize()
        return host


_streams: dict[int, queue.SimpleQueue[Any]] = {}
_starting = threading.Lock()


@contextmanager
def use_gpu(device: int) -> Iterator[Gpu]:
    """Wait for one of the device's few streams, which also bounds the memory in use, and work on it."""
    with _starting:
        if device not in _streams:
            if not 0 <= device < gpu_count():
                raise StairError(f"there is no GPU {device}: CuPy sees {gpu_count()}. `stair doctor` shows why.")
            _streams[device] = queue.SimpleQueue()
            with cupy.cuda.Device(device):
                for _ in range(STREAMS):
                    _streams[device].put(cupy.cuda.Stream(non_blocking=True))
    stream = _streams[device].get()
    try:
        with cupy.cuda.Device(device), stream:
            yield Gpu(device)
    finally:
        _streams[device].put(stream)
