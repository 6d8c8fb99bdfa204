"""Running a convolution, or one of its gradients, on the engine that was chosen for its shapes."""

import contextvars
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from stair_core.nn.backend import Array, Geometry
from stair_core.nn.gpu import choices, context
from stair_core.nn.gpu.cudnn import Constant, CudnnError
from stair_core.nn.gpu.operations import Pass
from stair_core.nn.gpu.plans import ExecutionPlan, Tensors, ranked
from stair_core.nn.gpu.trials import compete

TIMED = 10  # how many of the engines that cuDNN ranks first

_plans: dict[tuple[Any, ...], ExecutionPlan] = {}
_dry = contextvars.ContextVar("dry", default=False)
is_dry_run = _dry.get


@contextmanager
def dry_run() -> Iterator[None]:
    """Within the block, convolutions take their memory but compute nothing, so no engine has to be chosen."""
    token = _dry.set(True)
    try:
        yield
    finally:
        _dry.reset(token)


def convolve(which: Pass, x: Array, w: Array, y: Array, window: Geometry) -> None:
    """Overwrite y (FORWARD), x (DATA) or w (FILTER) from the other two. All are channels-last and of one dtype.

    cuDNN infers the groups from the channels of x and w. It multiplies float32 in TF32 where the GPU can.
    """
    if is_dry_run():
        return
    key = context.current(), which, x.shape, w.shape, y.shape, x.dtype, window
    if key in _plans:
        with suppress(MemoryError):  # its workspace fits no longer, but another engine's may
            return _plans[key].run(x, w, y)
    _plans[key] = _first_run(which, (x, w, y), window)


def _first_run(which: Pass, tensors: Tensors, window: Geometry) -> ExecutionPlan:
    problem = which.prefix, [tensor.shape for tensor in tensors], tensors[0].dtype.name, window
    likely = ranked(which, tensors, window, Constant.HEUR_MODE_A)
    candidates = likely + ranked(which, tensors, window, Constant.HEUR_MODE_FALLBACK)  # slow, but for any problem
    if (place := choices.recall(problem, len(candidates))) is not None:
        with suppress(CudnnError, MemoryError):
            plan = ExecutionPlan(candidates[place])
            plan.run(*tensors)
            return plan
    trial, lasting = compete(which, candidates, tensors, min(TIMED, len(likely)))
    if lasting:
        choices.remember(problem, trial.place)
    trial.plan.run(*tensors)
    return trial.plan
