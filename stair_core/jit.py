"""Numba compilation with a cache that cannot go stale, and that work never depends on."""

import functools
import hashlib
import inspect
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import codegen

from stair_core.files import user_cache_dir

# Of the processor that Numba compiles for, which NUMBA_CPU_FEATURES may describe.
_FEATURES = codegen.get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32
FAST_BF16 = "+avx512bf16" in _FEATURES and "+sse4a" in _FEATURES  # AMD's alone: it has been timed only on a Zen 4

_borrowing = threading.Lock()  # Numba's cache folder is a global setting


@functools.cache
def _cache_dir(package: Path) -> Path | None:
    """None if it cannot be written to."""
    # Numba watches only a function's own file, and would serve old code after a helper elsewhere has changed.
    sources = b"".join(path.read_bytes() for path in sorted(package.glob("*.py")))
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir()) / "numba"
    folder = root / hashlib.sha256(sources).hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        _warn(root, error.strerror)
        return None
    return folder


@functools.cache
def _warn(root: Path, cause: str | None) -> None:
    way_out = "To start sooner next time, set NUMBA_CACHE_DIR to another folder."
    print(f"Compiled kernels cannot be kept in {root}: {cause}. {way_out}", file=sys.stderr)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit`, free of the GIL, and cached under a hash of the sources in the function's folder."""
    folder = _cache_dir(Path(inspect.getfile(function)).parent)
    with _borrowing:
        previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
        try:
            compiled = numba.njit(function, **{"cache": bool(folder), "nogil": True, "error_model": "numpy", **options})
        finally:
            numba.config.CACHE_DIR = previous
    if folder:
        compiled._cache.save_overload = functools.partial(_save, compiled._cache.save_overload, folder.parent)
    return compiled


def _save(save: Callable[..., None], root: Path, *overload: Any) -> None:
    """Numba would let a full disk end the work that called the kernel."""
    try:
        save(*overload)
    except OSError as error:
        _warn(root, error.strerror)
