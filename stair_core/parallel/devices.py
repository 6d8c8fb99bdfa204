"""Which devices a command uses."""

import importlib.util
import os
from dataclasses import dataclass

from stair_core.errors import StairError, UsageError

INSTALL_CUDA = 'From the checkout, run: pip install ".[cuda13]" (or ".[cuda12]" for a driver older than 580).'


def cpu_count() -> int:
    """Cores that this process may use, which a batch system may have limited."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def gpu_count() -> int:
    """GPUs that CuPy can use; 0 without CuPy or a driver."""
    # Importing CuPy takes half a second, so look for the driver first.
    if not (has_driver() and importlib.util.find_spec("cupy")):
        return 0
    import cupy

    return cupy.cuda.runtime.getDeviceCount() if cupy.cuda.is_available() else 0


def has_driver() -> bool:
    return any(os.access(node, os.F_OK) for node in ("/dev/nvidiactl", "/dev/dxg"))  # dxg: WSL


def choose_gpus(text: str | None) -> tuple[int, ...]:
    """The GPUs that `--gpus` names (`0-7`, `0,2` or `none`); by default the first, if the machine has one."""
    if text == "none" or (text is None and not has_driver()):
        return ()
    count = gpu_count()
    if text is None and (count or importlib.util.find_spec("cupy")):
        return (0,) if count else ()
    gpus = _parse(text or "0")
    if not importlib.util.find_spec("cupy"):
        raise StairError(f"using a GPU needs CuPy. {INSTALL_CUDA} To use the CPU instead, pass --gpus none.")
    if max(gpus) >= count:
        raise StairError(f"--gpus {text} names GPU {max(gpus)}, but CuPy sees {count}. `stair doctor` shows why.")
    return gpus


def _parse(text: str) -> tuple[int, ...]:
    gpus: list[int] = []
    for part in text.split(","):
        first, dash, last = part.strip().partition("-")
        last = last if dash else first
        if not (first.isdecimal() and last.isdecimal() and int(first) <= int(last) < 1024):
            raise UsageError(f"--gpus takes a range such as 0-7, a list such as 0,2, or none; not {text!r}")
        gpus += range(int(first), int(last) + 1)
    return tuple(dict.fromkeys(gpus))


@dataclass(frozen=True)
class Resources:
    """What `--gpus`, `--ranks` and `--workers` ask for."""

    gpus: tuple[int, ...] = ()
    ranks: int = 1  # CPU processes; with GPUs there is one process for each
    workers: int | None = None  # None: fitted to the cores

    @property
    def processes(self) -> int:
        return len(self.gpus) or self.ranks

    def __str__(self) -> str:
        if self.gpus:
            return "GPU " + ", ".join(map(str, self.gpus))
        return f"the CPU ({cpu_count()} cores" + (f", {self.ranks} processes)" if self.ranks > 1 else ")")
