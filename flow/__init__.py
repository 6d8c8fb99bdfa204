"""Dense optical flow by TV-L1 or Brox's method, on the CPU or a GPU.

A field is float32 (H, W, 2): the motion in pixels from one frame to the next, dx before dy.
"""

import importlib
from typing import TYPE_CHECKING, Any

from flow.settings import METHODS, TVL1, Brox, Guided

if TYPE_CHECKING:
    from flow.colours import colour
    from flow.fields import compute, stream
    from flow.files.stored import read
    from flow.geometry import mirror, resize

__all__ = ["METHODS", "TVL1", "Brox", "Guided", "colour", "compute", "mirror", "read", "resize", "stream"]

# Imported on first use: `stair --help` and the loader's workers import this package too.
_HOMES = {
    "colour": "colours",
    "compute": "fields",
    "stream": "fields",
    "read": "files.stored",
    "mirror": "geometry",
    "resize": "geometry",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'flow' has no attribute {name!r}")
    return getattr(importlib.import_module(f"flow.{_HOMES[name]}"), name)
