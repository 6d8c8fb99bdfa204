"""Choosing the device. A back end is imported only when it is used: each needs a heavy library."""

import importlib.util

from stair_core.errors import StairError
from stair_core.parallel.devices import INSTALL_CUDA


def set_threads(count: int) -> None:
    """Set how many threads this process's CPU layers use."""
    import stair_core.nn.cpu as cpu

    cpu.set_threads(count)


def use_gpu(index: int) -> None:
    """Make GPU `index` the current device, and load the libraries that the fast layers need on it."""
    if not importlib.util.find_spec("cupy"):
        raise StairError(f"using a GPU needs CuPy. {INSTALL_CUDA}")
    import stair_core.nn.gpu as gpu

    gpu.use(index)
