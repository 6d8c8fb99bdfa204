"""Running a convolution, or one of its gradients, on the fastest of cuDNN's engines."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cupy
import numpy as np

from stair_core.nn.backend import Array, Geometry, Ints
from stair_core.nn.gpu import context, cudnn
from stair_core.nn.gpu.cudnn import Constant, CudnnError, Descriptor, Kind

CANDIDATES = 10  # how many of the engines that cuDNN's heuristics rank first are timed
TENSOR_IDS = (1, 2, 3)


class Pass(NamedTuple):
    """One of the three operations, and the names of its attributes."""

    kind: Kind
    prefix: str
    tensors: tuple[str, str, str]


FORWARD = Pass(Kind.OPERATION_CONVOLUTION_FORWARD, "OPERATION_CONVOLUTION_FORWARD_", ("X", "W", "Y"))
DATA = Pass(Kind.OPERATION_CONVOLUTION_BACKWARD_DATA, "OPERATION_CONVOLUTION_BWD_DATA_", ("DX", "W", "DY"))
FILTER = Pass(Kind.OPERATION_CONVOLUTION_BACKWARD_FILTER, "OPERATION_CONVOLUTION_BWD_FILTER_", ("X", "DW", "DY"))


def convolve(which: Pass, x: Array, w: Array, y: Array, window: Geometry) -> None:
    """Overwrite y (FORWARD), x (DATA) or w (FILTER) from the other two. All are channels-last and of one dtype.

    cuDNN infers the groups from the channels of x and w. It multiplies float32 in TF32 where the GPU can.
    """
    key = context.current(), which, x.shape, w.shape, y.shape, x.dtype, window
    if key not in _plans:
        _plans[key] = _choose(which, (x, w, y), window)
    _plans[key].run(x, w, y)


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


class ExecutionPlan:
    def __init__(self, config: Descriptor) -> None:
        self.handle = context.current().cudnn
        self.descriptor = Descriptor(
            Kind.EXECUTION_PLAN, EXECUTION_PLAN_HANDLE=self.handle, EXECUTION_PLAN_ENGINE_CONFIG=config
        )
        (self.workspace,) = self.descriptor.numbers("EXECUTION_PLAN_WORKSPACE_SIZE", 1)

    def run(self, x: Array, w: Array, y: Array) -> None:
        workspace = cupy.cuda.alloc(self.workspace)  # the pool reuses it only for later work on this stream
        pack = variant_pack(x.data.ptr, w.data.ptr, y.data.ptr, workspace.ptr)
        cudnn.check(cudnn.library().cudnnBackendExecute(self.handle, self.descriptor, pack))

    def milliseconds(self, tensors: tuple[Array, ...], runs: int) -> float:
        return milliseconds(lambda: self.run(*tensors), runs)


def milliseconds(run: Callable[[], None], runs: int) -> float:
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    run()  # loads the code, and keeps the GPU busy while the timed runs are queued
    start.record()
    for _ in range(runs):
        run()
    end.record()
    end.synchronize()
    return cupy.cuda.get_elapsed_time(start, end) / runs


def worth_timing(w: Array, y: Array) -> bool:
    """Below about this many multiplications, a launch costs more than the work."""
    return y.size * (w.size // len(w)) > 5e8


_plans: dict[tuple[Any, ...], ExecutionPlan] = {}


def _choose(which: Pass, tensors: tuple[Array, ...], window: Geometry) -> ExecutionPlan:
    _, w, y = tensors
    shapes = tuple(tensor.shape for tensor in tensors)
    operation = describe(which, shapes, y.dtype, window)
    graph = Descriptor(Kind.OPERATIONGRAPH, OPERATIONGRAPH_HANDLE=context.current().cudnn, OPERATIONGRAPH_OPS=operation)
    count = CANDIDATES if worth_timing(w, y) else 1
    timed = list(itertools.islice(_working_plans(graph, tensors), count))
    if not timed:
        raise CudnnError(f"cuDNN {cudnn.version()} cannot convolve {y.dtype} {shapes} on this GPU")
    best = min(time for time, _ in timed)
    close = [plan for time, plan in timed if time <= 1.25 * best]
    return close[0] if len(close) == 1 else min(close, key=lambda plan: plan.milliseconds(tensors, 4))


def _working_plans(graph: Descriptor, tensors: tuple[Array, ...]) -> Iterator[tuple[float, ExecutionPlan]]:
    """Plans in the order of cuDNN's heuristics, each with a first timing. Slow fallbacks come only if none works."""
    most_workspace = max(2**28, sum(tensor.nbytes for tensor in tensors))
    for mode in (Constant.HEUR_MODE_A, Constant.HEUR_MODE_FALLBACK):
        found = False
        heuristics = Descriptor(Kind.ENGINEHEUR, ENGINEHEUR_OPERATION_GRAPH=graph, ENGINEHEUR_MODE=mode)
        for config in heuristics.descriptors("ENGINEHEUR_RESULTS", Kind.ENGINECFG, 64):
            if not _acceptable(config, worth_timing(*tensors[1:]) or mode == Constant.HEUR_MODE_FALLBACK):
                continue
            try:  # the heuristics also list engines that turn out not to support the problem
                plan = ExecutionPlan(config)
                if plan.workspace <= most_workspace:
                    yield plan.milliseconds(tensors, 1), plan
                    found = True
            except (CudnnError, cupy.cuda.memory.OutOfMemoryError):
                continue
        if found:
            return


def _acceptable(config: Descriptor, may_compile: bool) -> bool:
    """Whether the engine keeps its inputs' precision, and does not spend a second compiling where that is wasted."""
    (engine,) = config.descriptors("ENGINECFG_ENGINE", Kind.ENGINE, 1)
    if Constant.NUMERICAL_NOTE_DOWN_CONVERT_INPUTS in engine.numbers("ENGINE_NUMERICAL_NOTE", 16):
        return False
    return may_compile or Constant.BEHAVIOR_NOTE_RUNTIME_COMPILATION not in engine.numbers("ENGINE_BEHAVIOR_NOTE", 16)
