"""What the back end holds for each device and stream."""

import functools
import math

import cupy
import numpy as np

from stair_core.nn.gpu import cudnn
from stair_core.parallel.devices import card


class Context:
    def __init__(self, stream: int) -> None:
        self.cudnn = cudnn.create_handle(stream)
        self.processors: int = cupy.cuda.Device().attributes["MultiProcessorCount"]
        self.card = card(cupy.cuda.runtime.getDevice())
        self.workspace_limit = math.inf  # bytes that a training job can spare for cuDNN

    def has_tensor_cores(self, dtype: np.dtype) -> bool:
        """Volta brought them for float16, and Ampere for float32, which they round to TF32."""
        return self.card.capability >= ((7, 0) if dtype == np.float16 else (8, 0))


@functools.cache
def _context(device: int, stream: int) -> Context:
    return Context(stream)


def current() -> Context:
    return _context(cupy.cuda.runtime.getDevice(), cupy.cuda.get_current_stream().ptr)
