"""`stair doctor`."""

import functools
import importlib.metadata
import platform
import sys
from collections.abc import Callable, Iterator

import click

from stair_core.errors import Reported, StairError
from stair_core.files import user_cache_dir
from stair_core.parallel.devices import INSTALL_CUDA, Resources, card, choose_gpus, cpu_count, has_driver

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
LAYERS_AGREE = "the fast layers agree with Chainer's own"

Check = tuple[str, Callable[[], object], str]  # its name, a function that may raise, and what it shows if it does not


@click.command()
@click.option("--gpus", metavar="0-7|0,2|none", help="GPUs to check. [default: the first, if there is one]")
def doctor(gpus: str | None) -> None:
    """Show what is installed and which device will be used, and check the fast layers and flow on it.

    Several GPUs also exchange a gradient. All checks are made, and the exit status is 1 if any of them fails.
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
    if not chosen:
        _line("layers", "on the CPU: BLAS and Numba kernels, which are compiled at their first use")
    failed = []
    for name, check, verdict in _gpu_checks(chosen) if chosen else [("self-check", _check_cpu, LAYERS_AGREE)]:
        try:
            check()
        except (StairError, Reported) as error:
            verdict = "FAILED"
            failed.append(str(error) if isinstance(error, StairError) else "The exchange failed, as is said above.")
        _line(name, verdict)
    if failed:
        raise StairError("\n".join(dict.fromkeys(failed)))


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


def _gpu_checks(gpus: tuple[int, ...]) -> Iterator[Check]:
    import flow.fields
    from stair_core.nn import check
    from stair_core.nn.gpu import cudnn
    from stair_core.parallel.world import World

    yield "layers", lambda: _line("cuDNN", cudnn.version()), "on the GPU: cuDNN, cuBLAS and kernels of our own"
    for index in gpus:
        _line(f"GPU {index}", str(card(index)))
        for precision in check.DTYPES:
            yield f"self-check, {precision}", functools.partial(check.check_gpu, index, "fast", precision), LAYERS_AGREE
        for method, settings in flow.METHODS.items():
            yield f"flow, {method}", functools.partial(flow.fields.check_gpu, index, settings), "agrees with the CPU's"
    if len(gpus) > 1:
        yield "NCCL", World(Resources(gpus)).check_gpus, f"{len(gpus)} GPUs averaged a gradient"


def _check_cpu() -> None:
    from stair_core.nn import check

    check.check_layers(check.CPU, "float32")
