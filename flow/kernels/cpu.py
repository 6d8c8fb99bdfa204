"""The CPU back end: Numba compiles each kernel when it is first used."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import register_jitable

from flow.kernels import brox, guided, images, median, tvl1, wavefronts
from flow.kernels.pixel import Planes
from flow.kernels.wavefronts import Flags
from flow.settings import TVL1, Brox
from stair_core import jit

# Kernels allocate nothing, so they need no reference counts.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
TYPES = {Planes: types.float32[:, :, :, :], Flags: types.boolean[::1], float: types.float32, int: types.int64}

for _module in (images, median, tvl1, brox, guided, wavefronts):
    for _function in vars(_module).values():
        if inspect.isfunction(_function) and _function.__module__ == _module.__name__:
            register_jitable(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(_function)

# glibc keeps freed blocks up to the size of the largest that it has seen freed, 32 MB at most. Otherwise it returns
# each batch's arrays to the system, and faulting them in again costs a tenth of the time.
np.empty(31 << 20, np.uint8)


@functools.cache
def _compiled(function: Callable[..., None]) -> Callable[..., None]:
    signature = tuple(TYPES[parameter.annotation] for parameter in inspect.signature(function).parameters.values())
    return jit.kernel(function, **OPTIONS).compile(signature)


class Cpu:
    xp: Any = np
    together = 40_000  # pixels: what stays in a core's cache, yet hides Python's overhead on tiny frames

    def __init__(self) -> None:
        self.rings = functools.cache(wavefronts.brox_rings)

    def run(self, kernel: Callable[..., None], *args: Any) -> None:
        _compiled(kernel)(*args)

    def iterate_tvl1(self, flow: Planes, duals: Planes, terms: Planes, moving: Flags, s: TVL1) -> tuple[Planes, Planes]:
        constants = s.constants(flow.shape[2] * flow.shape[3])
        self.run(wavefronts.iterate_tvl1, flow, duals, terms, moving, s.rounds, s.iterations, *constants)
        return flow, duals

    def relax_brox(self, flow: Planes, terms: Planes, diffusivity: Planes, s: Brox) -> Planes:
        rings = self.rings(flow.shape[3], s.sweeps)
        self.run(wavefronts.relax_brox, flow, *rings, terms, diffusivity, s.sweeps, s.gamma, s.noise, s.omega)
        return flow

    def download(self, array: Any) -> Any:
        return array
