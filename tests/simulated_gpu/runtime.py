"""CUDA's runtime and driver, as far as CuPy calls them."""

import ctypes
import os
import traceback

from cupy_backends.cuda.api import driver, runtime

from tests.simulated_gpu import compiler, device, machine, ptx
from tests.simulated_gpu.capsules import replace

MAJOR, MINOR = divmod(machine.CAPABILITY, 10)
ATTRIBUTES = {  # CuPy has no names for the two of the compute capability
    runtime.cudaDevAttrMaxThreadsPerBlock: 1024,
    runtime.cudaDevAttrWarpSize: 32,
    runtime.cudaDevAttrMultiProcessorCount: machine.PROCESSORS,
    75: MAJOR,
    76: MINOR,
}
PROPERTIES = {
    "name": f"Simulated {machine.MODEL.name}".encode(),
    "totalGlobalMem": machine.MEMORY,
    "major": MAJOR,
    "minor": MINOR,
}


class Function(ctypes.Structure):
    _fields_ = (("launch", ctypes.c_void_p), ("name", ctypes.c_char_p))


_modules = []  # the PTX of each; a module's handle is its place here, from 1
_functions = []
_event_times = {}


def _load_module(code):
    _modules.append(code)
    return len(_modules)


def _get_function(module, name):
    function, code = Function(None, name.encode()), _modules[module - 1]
    try:
        if machine.COMPUTES:
            library = compiler.build(name, code + name.encode() + ptx.VERSION, lambda: ptx.translate(code, name))
            function.launch = ctypes.cast(ctypes.CDLL(library).launch, ctypes.c_void_p)
    except Exception:  # it cannot pass through CuPy's call, so the launch raises in its place
        traceback.print_exc()
    _functions.append(function)
    return ctypes.addressof(function)


def _free_and_total():
    return machine.MEMORY - machine.CONTEXT_MEMORY - device.in_use[runtime.getDevice()], machine.MEMORY


def install():
    ctypes.py_object.in_dll(device.native, "runtime_error").value = runtime.CUDARuntimeError
    replace(
        runtime,
        driverGetVersion=lambda: 13050,
        runtimeGetVersion=lambda: machine.CUDA,
        getDeviceCount=lambda: len(machine.visible_gpus()),
        getDeviceProperties=lambda index: PROPERTIES,
        deviceGetAttribute=lambda which, index: ATTRIBUTES.get(which, 0),
        deviceGetPCIBusId=lambda index: f"0000:{machine.visible_gpus()[index]:02x}:00.0",
        getDevice="get_device",
        setDevice="set_device",
        deviceCanAccessPeer="zero",
    )
    replace(
        runtime,
        malloc="allocate",
        hostAlloc="allocate_on_host",
        memGetInfo=_free_and_total,
        pointerGetMemoryType="zero",
        **dict.fromkeys(("free", "freeHost"), "free"),
        **dict.fromkeys(("memcpy", "memcpyAsync"), "copy"),
        **dict.fromkeys(("memcpyPeer", "memcpyPeerAsync"), "copy_between"),
        **dict.fromkeys(("memset", "memsetAsync"), "fill"),
        **dict.fromkeys(("_ensure_context", "hostRegister", "hostUnregister"), "nothing"),
    )
    replace(
        runtime,
        eventRecord=lambda event, stream: _event_times.update({event: device.milliseconds()}),
        eventElapsedTime=lambda start, end: _event_times[end] - _event_times[start],
        streamWaitEvent=lambda *_: None,
        streamGetFlags=lambda stream: runtime.streamNonBlocking,
        **dict.fromkeys(("streamCreate", "streamCreateWithFlags", "streamCreateWithPriority"), "handle"),
        **dict.fromkeys(("eventCreate", "eventCreateWithFlags"), "handle"),
        streamIsCapturing="zero",
        **dict.fromkeys(("streamQuery", "eventQuery"), lambda handle: 0),
        **dict.fromkeys(("streamDestroy", "eventDestroy"), "nothing"),
        **dict.fromkeys(("streamSynchronize", "deviceSynchronize", "eventSynchronize"), "nothing"),
    )
    replace(
        driver,
        moduleLoadData=_load_module,
        moduleGetFunction=_get_function,
        moduleUnload="nothing",
        launchKernel="launch",
    )


def configure(cupy):
    """What can be done only once CuPy is imported."""

    def empty_module(*_, **__):
        module = cupy.cuda.Module()
        module.load(b"")
        return module

    # One kind of PTX is translated, whatever the card. CUDA 13's compiler does not even know the GTX 1080 Ti.
    cupy.cuda.compiler._get_arch = lambda: "90"
    if not machine.COMPUTES:
        cupy.cuda.compiler._compile_module_with_cache = empty_module
    if os.environ.get("FAKEGPU_CUB"):
        cupy._core.set_reduction_accelerators(["cub"])
    if os.environ.get("FAKEGPU_EXACT"):
        cupy.cuda.set_allocator(None)
