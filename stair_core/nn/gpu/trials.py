"""Trying cuDNN's engines on the arrays of a real step, to find the fastest whose result another engine confirms."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from stair_core.nn.backend import Array
from stair_core.nn.gpu import cudnn, pools
from stair_core.nn.gpu.cudnn import CudnnError
from stair_core.nn.gpu.operations import Pass
from stair_core.nn.gpu.plans import Candidate, ExecutionPlan, Tensors, most_workspace, worth_timing

SAMPLE = 2**14  # elements of a result that are compared; a whole copy might not fit
UNWRITTEN = 12345.0
TOLERANCE = 0.02  # of the largest value. TF32 is off by 0.001, and Winograd's transform in float16 by up to 0.01


class Trial(NamedTuple):
    place: int  # among the candidates
    plan: ExecutionPlan
    milliseconds: float
    sample: Any  # float64
    noise: float  # values this small have lost their precision

    def confirms(self, other: "Trial") -> bool:
        if self.plan.engine == other.plan.engine:
            return False
        # A step of float16 may overflow, and two engines need not do so in quite the same places.
        ours, theirs = np.isfinite(self.sample), np.isfinite(other.sample)
        if np.count_nonzero(ours != theirs) > np.count_nonzero(~ours & ~theirs):
            return False
        a, b = self.sample[ours & theirs], other.sample[ours & theirs]
        return bool(abs(a - b).max(initial=0) <= TOLERANCE * abs(a).max(initial=0) + self.noise)


class Winner(NamedTuple):
    trial: Trial
    lasting: bool  # whether another process would choose it too: memory was no limit, and the result was finite


def compete(which: Pass, candidates: Iterable[Candidate], tensors: Tensors, most: int) -> Winner:
    """Time `most` candidates, or try more until one is confirmed. Overwrites the operation's result."""
    timed, trials = worth_timing(*tensors[1:]), list[Trial]()
    failures: list[Exception] = []
    noise = float(np.finfo(tensors[0].dtype).smallest_normal)
    for index, candidate in enumerate(candidates):
        enough = len(trials) >= (most if timed else 1)
        if enough and _confirmed(trials):
            break
        if enough and any(trial.plan.engine == candidate.engine for trial in trials):
            continue  # only a witness is still wanted
        try:  # the heuristics also list engines that turn out not to support the problem
            plan = ExecutionPlan(candidate)
            if plan.workspace <= most_workspace(tensors):
                tensors[which.result].fill(UNWRITTEN)
                plan.run(*tensors)
                sample = _sample(tensors[which.result])
                trials.append(Trial(index, plan, plan.milliseconds(tensors, 1) if timed else index, sample, noise))
        except (CudnnError, MemoryError) as error:
            failures.append(error.with_traceback(None))
    if timed:  # the losers' workspaces
        pools.release()
    out_of_memory = [error for error in failures if isinstance(error, MemoryError)]
    if not trials and out_of_memory:
        raise out_of_memory[-1]
    best = _fastest(_trusted(trials, failures, tensors), tensors if timed else None)
    return Winner(best, not out_of_memory and bool(np.isfinite(best.sample).all()))


def _sample(result: Array) -> Any:
    step = max(1, result.size // SAMPLE)
    while math.gcd(step, result.size) > 1:  # so that it meets every channel, and every place in a frame
        step += 1
    return result.reshape(-1)[::step].get().astype(np.float64)


def _confirmed(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials if any(other.confirms(trial) for other in trials)]


def _trusted(trials: list[Trial], failures: list[Exception], tensors: Tensors) -> list[Trial]:
    engines = sorted({trial.plan.engine for trial in trials})
    if trusted := trials if len(engines) == 1 else _confirmed(trials):  # a lone engine has none to be compared with
        return trusted
    problem = f"{tensors[0].dtype} arrays of the shapes {', '.join(str(tensor.shape) for tensor in tensors)}"
    if trials:
        raise CudnnError(
            f"the engines {engines} of cuDNN {cudnn.version()} all give different results for {problem}. "
            "Use --set layers=stock, and please report this with the output of `stair doctor`."
        )
    cause = failures[-1] if failures else "It lists no engine that keeps their precision."
    raise CudnnError(f"cuDNN {cudnn.version()} cannot convolve {problem} on this GPU. {cause}")


def _fastest(trials: list[Trial], tensors: Tensors | None) -> Trial:
    """Given the tensors, those that came close are timed again."""
    best = min(trials, key=lambda trial: trial.milliseconds)
    close = [trial for trial in trials if trial.milliseconds <= 1.25 * best.milliseconds]
    return min(close, key=lambda trial: trial.plan.milliseconds(tensors, 4)) if tensors and len(close) > 1 else best
