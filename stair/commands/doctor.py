"""`stair doctor`."""

import importlib.metadata
import platform
import sys

import click

from stair_core.errors import StairError
from stair_core.files import user_cache_dir
from stair_core.parallel.devices import INSTALL_CUDA, choose_gpus, cpu_count, has_driver

PACKAGES = {  # what each is for, and the names that it is published under
    "this program": ("stair-actions",),
    "arrays": ("numpy",),
    "CPU kernels": ("numba",),
    "videos": ("av",),
    "images": ("opencv-contrib-python-headless", "opencv-contrib-python", "opencv-python-headless", "opencv-python"),
    "GPU arrays": ("cupy-cuda13x", "cupy-cuda12x", "cupy"),
    "GPU convolutions": ("nvidia-cudnn-cu13", "nvidia-cudnn-cu12"),
    "several GPUs": ("nvidia-nccl-cu13", "nvidia-nccl-cu12"),
    "several processes": ("mpi4py",),
}


@click.command()
@click.option("--gpus", metavar="0-7|0,2|none", help="GPUs to check. [default: the first, if there is one]")
def doctor(gpus: str | None) -> None:
    """Show what is installed and which device will be used, and check the fast layers on it.

    The exit status is 1 if the device cannot be used, or if a fast layer disagrees with Chainer's own.
    """
    _line("Python", f"{platform.python_version()} on {platform.platform()}, {sys.executable}")
    installed = {
        package.name.lower(): package.version for package in importlib.metadata.distributions() if package.name
    }
    for purpose, names in PACKAGES.items():
        found = [f"{name} {installed[name]}" for name in names if name in installed]
        _line(purpose, ", ".join(found) or f"not installed ({names[0]})")
    _line("cache", str(user_cache_dir()))
    _line("CPU", f"{platform.machine()}, {cpu_count()} cores")
    _line("NVIDIA driver", "found" if has_driver() else "not found")
    if gpus != "none" and (gpus or has_driver()):
        _require_cuda()
    chosen = choose_gpus(gpus)
    for index in chosen:
        _check_gpu(index)
    if not chosen:
        _check_cpu()


def _line(name: str, value: str) -> None:
    click.echo(f"{name:<19}{value}")


def _require_cuda() -> None:
    """Other commands only learn that CuPy sees no GPU. This gives its reason."""
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        advice = f"Check that nvidia-smi lists a GPU. {INSTALL_CUDA} To check the CPU instead, pass --gpus none."
        raise StairError(f"CuPy cannot use a GPU: {str(error).strip()}. {advice}") from error


def _check_gpu(index: int) -> None:
    import cupy

    from stair_core import nn
    from stair_core.nn.gpu import cudnn

    nn.use_gpu(index)
    card = cupy.cuda.runtime.getDeviceProperties(index)
    memory, capability = card["totalGlobalMem"] / 1e9, f"{card['major']}.{card['minor']}"
    _line(f"GPU {index}", f"{card['name'].decode()}, {memory:.0f} GB, compute capability {capability}")
    _line("layers", f"on the GPU: cuDNN {cudnn.version()}, cuBLAS and kernels of our own")
    nn.self_check()
    _line("self-check", "the fast layers agree with Chainer's own, in fp32 and fp16")


def _check_cpu() -> None:
    from stair_core.nn import check

    _line("layers", "on the CPU: BLAS and Numba kernels, which are compiled at their first use")
    check.check_layers(check.CPU, "float32")
    _line("self-check", "the fast layers agree with Chainer's own")
