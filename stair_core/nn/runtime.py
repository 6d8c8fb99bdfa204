"""Choosing the device. A back end is imported only when it is used: each needs a heavy library."""

from stair_core.errors import StairError
from stair_core.parallel.devices import card


def set_threads(count: int) -> None:
    """Set how many threads this process's CPU layers use."""
    import stair_core.nn.cpu as cpu

    cpu.set_threads(count)


def use_gpu(index: int) -> None:
    """Make GPU `index` this thread's current device."""
    card(index)
    import cupy

    try:
        cupy.cuda.Device(index).use()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise StairError(f"GPU {index} cannot be used: {error}. `stair doctor` shows what is installed.") from error
