"""Dense optical flow by TV-L1 or Brox's method, on the CPU or a GPU.

A field is float32 (H, W, 2): the motion in pixels from one frame to the next, dx before dy.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from flow.settings import METHODS, TVL1, Brox, Settings, settings_for
from stair_core.errors import UsageError

__all__ = ["METHODS", "TVL1", "Brox", "compute", "stream"]


def stream(
    frames: Iterable[NDArray[np.uint8]], method: str | Settings = "tvl1", gpu: int | None = None
) -> Iterator[NDArray[np.float32]]:
    """The N - 1 fields of N frames, RGB (H, W, 3) or grey (H, W), holding only a few in memory at a time."""
    from flow.fields import map_fields

    return map_fields(frames, settings_for(method), gpu, lambda part: part, lambda field: np.stack(field, axis=-1))


def compute(
    frames: Iterable[NDArray[np.uint8]], method: str | Settings = "tvl1", gpu: int | None = None
) -> NDArray[np.float32]:
    """All fields as one array, (N - 1, H, W, 2). `method` is a name in METHODS or settings; `gpu` a device's index."""
    held = list(frames)
    if not held:
        raise UsageError("flow needs at least one frame")
    fields = np.empty((len(held) - 1, *np.shape(held[0])[:2], 2), np.float32)
    for index, field in enumerate(stream(held, method, gpu)):
        fields[index] = field
    return fields
