"""Replacing functions of CuPy's Cython modules, which call each other through pointers in capsules."""

import ctypes
import re

from tests.simulated_gpu.device import native

_api = ctypes.pythonapi
_api.PyCapsule_GetName.restype, _api.PyCapsule_GetName.argtypes = ctypes.c_char_p, [ctypes.py_object]
_api.PyCapsule_SetPointer.argtypes = [ctypes.py_object, ctypes.c_void_p]

# All other types are pointers or sizes.
_TYPES = {"PyObject *": ctypes.py_object, "int": ctypes.c_int, "unsigned int": ctypes.c_uint, "float": ctypes.c_float}
_alive = []


def replace(module, **functions):
    """Each new function is one of Python's, or the name of one of device.c's.

    It reaches callers in Python, and those Cython modules that are yet to be imported.
    """
    for name, new in functions.items():
        capsule = module.__pyx_capi__[name]
        pointer = _prototype(capsule)((f"cuda_{new}", native) if isinstance(new, str) else new)
        _alive.append(pointer)
        _api.PyCapsule_SetPointer(capsule, ctypes.cast(pointer, ctypes.c_void_p))
        setattr(module, name, pointer if isinstance(new, str) else new)


def _prototype(capsule):
    """A capsule's name is its function's signature. Cython's own arguments come last, and are left out."""
    result, arguments = re.fullmatch(r"(.*?) ?\((.*)\)", _api.PyCapsule_GetName(capsule).decode()).groups()
    own = arguments.split("int __pyx_skip_dispatch")[0].split(", ")[:-1]
    return ctypes.PYFUNCTYPE(*(_TYPES.get(name, ctypes.c_size_t) for name in (result, *own)))
