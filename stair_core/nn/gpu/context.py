"""What the back end holds for each device and stream."""

import functools

import cupy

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
