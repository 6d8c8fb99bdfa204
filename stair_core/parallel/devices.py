"""Which devices a command uses."""

import importlib.util
import os
from dataclasses import dataclass, replace
from typing import NamedTuple

from stair_core.errors import StairError, UsageError
from stair_core.place import Place

INSTALL_CUDA = (
    'From the checkout, run: pip install ".[cuda13]" '
    '(or ".[cuda12]" for a driver older than 580, or a card as old as the GTX 1080 Ti or the V100).'
)
OLDEST_FOR_CUDA_13 = (7, 5)
CUDA_13_WHEELS = (
    "cupy-cuda13x nvidia-cudnn-cu13 nvidia-nccl-cu13 nvidia-cublas nvidia-curand "
    "nvidia-cuda-cccl nvidia-cuda-nvrtc nvidia-cuda-runtime"
)


def cpu_count() -> int:
    """Cores that this process may use, which a batch system may have limited."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cores_of_rank(local: Place) -> int:
    """One process's part of the machine. A batch system may have bound it to cores of its own already."""
    return max(1, min(cpu_count(), (os.cpu_count() or 1) // local.size))


def gpu_count() -> int:
    """GPUs that CuPy can use; 0 without CuPy or a driver."""
    # Importing CuPy takes half a second, so look for the driver first.
    if not (has_driver() and importlib.util.find_spec("cupy")):
        return 0
    import cupy

    return cupy.cuda.runtime.getDeviceCount() if cupy.cuda.is_available() else 0


def has_driver() -> bool:
    return any(os.access(node, os.F_OK) for node in ("/dev/nvidiactl", "/dev/dxg"))  # dxg: WSL


class Card(NamedTuple):
    name: str
    memory: int  # bytes
    capability: tuple[int, int]

    def __str__(self) -> str:
        return "{}, {:.0f} GB, compute capability {}.{}".format(self.name, self.memory / 2**30, *self.capability)


def card(index: int) -> Card:
    """Describe a GPU, or raise StairError if the installed wheels cannot run on it. This takes none of its memory."""
    if not importlib.util.find_spec("cupy"):
        raise StairError(f"using a GPU needs CuPy. {INSTALL_CUDA}")
    if not 0 <= index < gpu_count():
        raise StairError(f"there is no GPU {index}: CuPy sees {gpu_count()}. `stair doctor` shows why.")
    from cupy.cuda import runtime

    facts = runtime.getDeviceProperties(index)
    found = Card(facts["name"].decode(), facts["totalGlobalMem"], (facts["major"], facts["minor"]))
    if runtime.runtimeGetVersion() >= 13000 and found.capability < OLDEST_FOR_CUDA_13:
        raise StairError(
            f"GPU {index} ({found}) is too old for CUDA 13. CUDA 12's wheels use the same file names, so first run: "
            f'pip uninstall {CUDA_13_WHEELS}. Then, from the checkout: pip install ".[cuda12]".'
        )
    return found


def choose_gpus(text: str | None) -> tuple[int, ...]:
    """The GPUs that `--gpus` names (`0-7`, `0,2` or `none`); by default the first, if the machine has one."""
    if text == "none" or (text is None and not has_driver()):
        return ()
    count = gpu_count()
    if text is None and not count and importlib.util.find_spec("cupy"):
        return ()
    gpus = _parse(text or "0")
    if not importlib.util.find_spec("cupy"):
        raise StairError(f"using a GPU needs CuPy. {INSTALL_CUDA} To use the CPU instead, pass --gpus none.")
    if max(gpus) >= count:
        raise StairError(f"--gpus {text} names GPU {max(gpus)}, but CuPy sees {count}. `stair doctor` shows why.")
    for index in gpus:
        card(index)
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

    def of_rank(self, local: Place) -> "Resources":
        """The part of one of the machine's processes."""
        gpus = self.gpus
        if len(gpus) >= local.size:
            gpus = (gpus[local.rank],)
        elif gpus and gpu_count() > 1:  # with one, srun --gpus-per-task has shown each rank its own
            raise StairError(
                f"{local.size} processes run on this machine: name as many GPUs, --gpus 0-{local.size - 1}."
            )
        return replace(self, gpus=gpus, ranks=1)

    def __str__(self) -> str:
        if self.gpus:
            return "GPU " + ", ".join(map(str, self.gpus))
        return f"the CPU ({cpu_count()} cores" + (f", {self.ranks} processes)" if self.ranks > 1 else ")")
