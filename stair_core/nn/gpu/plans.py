"""cuDNN's engines for a problem: which of them may be used, and running one."""

from collections.abc import Callable
from typing import NamedTuple

import cupy

from stair_core.nn.backend import Array, Geometry
from stair_core.nn.gpu import context, cudnn
from stair_core.nn.gpu.cudnn import Constant, Descriptor, Kind
from stair_core.nn.gpu.operations import DATA, FORWARD, Pass, describe, variant_pack

Tensors = tuple[Array, Array, Array]  # x, w and y

IMPRECISE = {Constant.NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, Constant.NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION}


class Candidate(NamedTuple):
    engine: int  # cuDNN's number for it; an engine comes in several configurations
    config: Descriptor


class ExecutionPlan:
    def __init__(self, candidate: Candidate) -> None:
        self.engine, self.handle = candidate.engine, context.current().cudnn
        self.descriptor = Descriptor(
            Kind.EXECUTION_PLAN, EXECUTION_PLAN_HANDLE=self.handle, EXECUTION_PLAN_ENGINE_CONFIG=candidate.config
        )
        (self.workspace,) = self.descriptor.numbers("EXECUTION_PLAN_WORKSPACE_SIZE", 1)

    def run(self, x: Array, w: Array, y: Array) -> None:
        if self.workspace > context.current().workspace_limit:
            raise MemoryError(f"cuDNN needs a workspace of {self.workspace >> 20} MiB.")
        workspace = cupy.cuda.alloc(self.workspace)  # the pool reuses it only for later work on this stream
        pack = variant_pack(x.data.ptr, w.data.ptr, y.data.ptr, workspace.ptr)
        cudnn.check(cudnn.library().cudnnBackendExecute(self.handle, self.descriptor, pack))

    def milliseconds(self, tensors: Tensors, runs: int) -> float:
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


def most_workspace(tensors: Tensors) -> int:
    """Many engines copy all three tensors to another layout, and some pad them on the way."""
    return 2 * sum(tensor.nbytes for tensor in tensors) + 2**28


def ranked(which: Pass, tensors: Tensors, window: Geometry, mode: Constant) -> list[Candidate]:
    """The allowed engines that one of cuDNN's heuristics lists, in its order."""
    _, w, y = tensors
    operation = describe(which, tuple(tensor.shape for tensor in tensors), y.dtype, window)
    graph = Descriptor(Kind.OPERATIONGRAPH, OPERATIONGRAPH_HANDLE=context.current().cudnn, OPERATIONGRAPH_OPS=operation)
    heuristics = Descriptor(Kind.ENGINEHEUR, ENGINEHEUR_OPERATION_GRAPH=graph, ENGINEHEUR_MODE=mode)
    may_compile = worth_timing(w, y) or mode == Constant.HEUR_MODE_FALLBACK  # which takes a second
    allowed = []
    for config in heuristics.descriptors("ENGINEHEUR_RESULTS", Kind.ENGINECFG, 64):
        (engine,) = config.descriptors("ENGINECFG_ENGINE", Kind.ENGINE, 1)
        (number,) = engine.numbers("ENGINE_GLOBAL_INDEX", 1)
        compiles = Constant.BEHAVIOR_NOTE_RUNTIME_COMPILATION in engine.numbers("ENGINE_BEHAVIOR_NOTE", 16)
        precise = IMPRECISE.isdisjoint(engine.numbers("ENGINE_NUMERICAL_NOTE", 16))
        if precise and (may_compile or not compiles) and not _known_wrong(which, number, window):
            allowed.append(Candidate(number, config))
    return allowed


def _known_wrong(which: Pass, engine: int, window: Geometry) -> bool:
    """See github.com/pytorch/pytorch/issues/163539."""
    affected = which is DATA or (which is FORWARD and 90800 <= cudnn.version_number() < 91500)
    return engine == 23 and len(window.ksize) == 3 and affected
