"""Numba compilation with a cache that cannot go stale."""

import functools
import hashlib
import inspect
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs

_borrowing = threading.Lock()  # Numba's cache folder is a global setting


@functools.cache
def _cache_dir(package: Path) -> str:
    # Numba watches only a function's own file, and would serve old code after a helper elsewhere has changed.
    sources = b"".join(path.read_bytes() for path in sorted(package.glob("*.py")))
    return str(platformdirs.user_cache_path("stair-actions") / "numba" / hashlib.sha256(sources).hexdigest()[:16])


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit`, free of the GIL, and cached under a hash of the sources in the function's folder."""
    with _borrowing:
        previous = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = _cache_dir(Path(inspect.getfile(function)).parent)
        try:
            return numba.njit(function, **{"cache": True, "nogil": True, "error_model": "numpy", **options})
        finally:
            numba.config.CACHE_DIR = previous
