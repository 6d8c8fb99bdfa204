"""device.c from Python: its memory, its clock and its counts."""

import atexit
import ctypes
import json
import os
import sys
import sysconfig
from collections import Counter
from ctypes import c_long, c_size_t
from pathlib import Path

import numpy as np

from tests.simulated_gpu import compiler, machine

_SOURCE = Path(__file__).with_suffix(".c").read_text()
_HEADERS = sysconfig.get_path("include")
native = ctypes.PyDLL(
    compiler.build("device", (_SOURCE + _HEADERS).encode(), lambda: _SOURCE, f"-I{_HEADERS}"),
    ctypes.RTLD_GLOBAL,  # the kernels call it
)
c_long.in_dll(native, "computes").value = machine.COMPUTES
c_long.in_dll(native, "capacity").value = machine.MEMORY - machine.CONTEXT_MEMORY

launches = c_long.in_dll(native, "launches")
in_use, peak, has_context = ((c_long * 64).in_dll(native, name) for name in ("in_use", "peak", "has_context"))
counts = Counter()  # what the libraries have done


def milliseconds():
    """A made-up clock, so that choices by timing have something to go by, and are the same in every run."""
    return 0.005 * launches.value + counts["library milliseconds"]


def array_at(pointer, dtype, shape, strides):
    """The device's memory as an array. `strides` count elements."""
    size = np.dtype(dtype).itemsize
    length = size * (1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True)))
    check_access(pointer, length)
    memory = (ctypes.c_char * length).from_address(pointer)
    return np.ndarray(shape, dtype, memory, strides=[stride * size for stride in strides])


def check_access(pointer, length):
    native.check_access(c_size_t(pointer), c_size_t(length), (c_size_t * 2)())


@atexit.register
def _report():
    if folder := os.environ.get("FAKEGPU_REPORT"):
        peaks = {gpu: peak[index] for index, gpu in enumerate(machine.visible_gpus()) if has_context[index]}
        report = {"command": sys.orig_argv, "peak bytes": peaks, "launches": launches.value, **counts}
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, f"{os.getpid()}.json").write_text(json.dumps(report))
