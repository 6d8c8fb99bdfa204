"""Changing modules as they are imported, so that a process which uses no GPU pays nothing."""

import functools
import os
import sys

from tests.simulated_gpu import machine


def _before_cupy():
    from tests.simulated_gpu import runtime

    runtime.install()
    from tests.simulated_gpu import cublas  # only now: it takes the runtime's functions as it is imported

    cublas.install()


def _cupy(cupy):
    from tests.simulated_gpu import runtime

    runtime.configure(cupy)


def _nccl(module):
    from tests.simulated_gpu.nccl import Communicator

    module.NcclCommunicator, module.get_unique_id = Communicator, lambda: bytes(128)


def _curand(module):
    from tests.simulated_gpu import curand

    curand.install(module)


def _cudnn(module):
    from tests.simulated_gpu.cudnn import Cudnn

    real = module.library
    module.library = functools.cache(lambda: Cudnn(real.__wrapped__()))


def _passing(function):
    return lambda module: setattr(module, function, lambda *_: True)


def _exchange(module):
    averages = module._averages
    module._averages = lambda comm: averages(comm) or True


BEFORE = {"cupy": _before_cupy}
AFTER = {
    "cupy": _cupy,
    "cupy_backends.cuda.libs.curand": _curand,
    "cupy_backends.cuda.libs.nccl": _nccl,
    "stair_core.nn.gpu.cudnn": _cudnn,
    "stair_core.parallel.devices": _passing("has_driver"),
}
if not machine.COMPUTES:  # the start-up checks would rightly refuse such a device
    AFTER["stair_core.nn.check"] = _passing("check_layers")
    AFTER["stair_core.parallel.exchange"] = _exchange
    AFTER["flow.fields"] = _passing("check_gpu")


class Finder:
    def find_spec(self, name, path, target=None):
        if name not in AFTER:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if not isinstance(finder, Finder))
        spec = next(filter(None, specs), None)
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def exec_module(module):
            if name in BEFORE:
                BEFORE.pop(name)()
            execute(module)
            AFTER[name](module)

        spec.loader.exec_module = exec_module
        return spec


def install():
    # CuPy's accelerators are compiled ahead of time, and would go past this device to the driver.
    os.environ.update(CUPY_COMPILE_WITH_PTX="1", CUPY_ACCELERATORS="")
    os.environ.setdefault("CUPY_CACHE_DIR", str(machine.CACHE / "ptx"))
    sys.meta_path.insert(0, Finder())
