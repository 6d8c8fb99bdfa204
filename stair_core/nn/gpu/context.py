"""What the back end holds for each device and stream."""

import functools

import cupy

from stair_core.errors import StairError
from stair_core.nn.gpu import cudnn


class Context:
    def __init__(self, stream: int) -> None:
        self.cudnn = cudnn.create_handle(stream)
        self.processors: int = cupy.cuda.Device().attributes["MultiProcessorCount"]


@functools.cache
def _context(device: int, stream: int) -> Context:
    return Context(stream)


def current() -> Context:
    return _context(cupy.cuda.runtime.getDevice(), cupy.cuda.get_current_stream().ptr)


def use(index: int) -> None:
    """Select a GPU, and fail now if it or cuDNN cannot be used."""
    cudnn.library()
    try:
        cupy.cuda.Device(index).use()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise StairError(f"GPU {index} cannot be used: {error}. `stair doctor` shows what is installed.") from error
    current()
