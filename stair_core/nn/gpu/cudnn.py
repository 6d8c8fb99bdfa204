"""The part of cuDNN 9's graph API (cudnn_graph.h) that we call, bound with ctypes. It loads without a GPU.

Constants are named as in the header, less the prefix or suffix that their class states; a test compares them.
"""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum
from typing import Any

from cuda import pathfinder

from stair_core.errors import StairError
from stair_core.parallel.devices import INSTALL_CUDA

Status = c_int
SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "cudnnGetVersion": (c_size_t,),
    "cudnnGetErrorString": (c_char_p, Status),
    "cudnnGetLastErrorString": (None, c_char_p, c_size_t),
    "cudnnCreate": (Status, POINTER(c_void_p)),
    "cudnnSetStream": (Status, c_void_p, c_void_p),
    "cudnnBackendCreateDescriptor": (Status, c_int, POINTER(c_void_p)),
    "cudnnBackendDestroyDescriptor": (Status, c_void_p),
    "cudnnBackendSetAttribute": (Status, c_void_p, c_int, c_int, c_int64, c_void_p),
    "cudnnBackendGetAttribute": (Status, c_void_p, c_int, c_int, c_int64, POINTER(c_int64), c_void_p),
    "cudnnBackendFinalize": (Status, c_void_p),
    "cudnnBackendExecute": (Status, c_void_p, c_void_p, c_void_p),
}


class Constant(IntEnum):
    """CUDNN_{}"""

    DATA_FLOAT = 0
    DATA_HALF = 2
    CROSS_CORRELATION = 1
    HEUR_MODE_FALLBACK = 2
    HEUR_MODE_A = 3
    NUMERICAL_NOTE_DOWN_CONVERT_INPUTS = 1
    NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION = 2
    BEHAVIOR_NOTE_RUNTIME_COMPILATION = 0


class Kind(IntEnum):
    """CUDNN_BACKEND_{}_DESCRIPTOR"""

    CONVOLUTION = 1
    ENGINE = 2
    ENGINECFG = 3
    ENGINEHEUR = 4
    EXECUTION_PLAN = 5
    OPERATION_CONVOLUTION_FORWARD = 10
    OPERATION_CONVOLUTION_BACKWARD_FILTER = 11
    OPERATION_CONVOLUTION_BACKWARD_DATA = 12
    OPERATIONGRAPH = 15
    VARIANT_PACK = 16
    TENSOR = 17


class Type(IntEnum):
    """CUDNN_TYPE_{}"""

    HANDLE = 0
    DATA_TYPE = 1
    INT64 = 3
    FLOAT = 4
    VOID_PTR = 6
    CONVOLUTION_MODE = 7
    HEUR_MODE = 8
    NUMERICAL_NOTE = 11
    BACKEND_DESCRIPTOR = 15
    BEHAVIOR_NOTE = 19


# The C type of an element; the types not listed are enums, so ints.
_ELEMENTS: dict[Type, Any] = {
    Type.HANDLE: c_void_p,
    Type.INT64: c_int64,
    Type.FLOAT: c_float,
    Type.VOID_PTR: c_void_p,
    Type.BACKEND_DESCRIPTOR: c_void_p,
}

ATTRIBUTES = {  # CUDNN_ATTR_{}: its number and type
    "CONVOLUTION_COMP_TYPE": (100, Type.DATA_TYPE),
    "CONVOLUTION_CONV_MODE": (101, Type.CONVOLUTION_MODE),
    "CONVOLUTION_DILATIONS": (102, Type.INT64),
    "CONVOLUTION_FILTER_STRIDES": (103, Type.INT64),
    "CONVOLUTION_POST_PADDINGS": (104, Type.INT64),
    "CONVOLUTION_PRE_PADDINGS": (105, Type.INT64),
    "CONVOLUTION_SPATIAL_DIMS": (106, Type.INT64),
    "ENGINEHEUR_MODE": (200, Type.HEUR_MODE),
    "ENGINEHEUR_OPERATION_GRAPH": (201, Type.BACKEND_DESCRIPTOR),
    "ENGINEHEUR_RESULTS": (202, Type.BACKEND_DESCRIPTOR),
    "ENGINECFG_ENGINE": (300, Type.BACKEND_DESCRIPTOR),
    "EXECUTION_PLAN_HANDLE": (400, Type.HANDLE),
    "EXECUTION_PLAN_ENGINE_CONFIG": (401, Type.BACKEND_DESCRIPTOR),
    "EXECUTION_PLAN_WORKSPACE_SIZE": (402, Type.INT64),
    "OPERATION_CONVOLUTION_FORWARD_ALPHA": (700, Type.FLOAT),
    "OPERATION_CONVOLUTION_FORWARD_BETA": (701, Type.FLOAT),
    "OPERATION_CONVOLUTION_FORWARD_CONV_DESC": (702, Type.BACKEND_DESCRIPTOR),
    "OPERATION_CONVOLUTION_FORWARD_W": (703, Type.BACKEND_DESCRIPTOR),
    "OPERATION_CONVOLUTION_FORWARD_X": (704, Type.BACKEND_DESCRIPTOR),
    "OPERATION_CONVOLUTION_FORWARD_Y": (705, Type.BACKEND_DESCRIPTOR),
    "OPERATION_CONVOLUTION_BWD_DATA_ALPHA": (706, Type.FLOAT),
    "OPERATION_CONVOLUTION_BWD_DATA_BETA": (707, Type.FLOAT),
    "OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC": (708, Type.BACKEND_DESCRIPTOR),
    "OPERATION_CONVOLUTION_BWD_DATA_W": (709, Type.BACKEND_DESCRIPTOR),
    "OPERATION_CONVOLUTION_BWD_DATA_DX": (710, Type.BACKEND_DESCRIPTOR),
    "OPERATION_CONVOLUTION_BWD_DATA_DY": (711, Type.BACKEND_DESCRIPTOR),
    "OPERATION_CONVOLUTION_BWD_FILTER_ALPHA": (712, Type.FLOAT),
    "OPERATION_CONVOLUTION_BWD_FILTER_BETA": (713, Type.FLOAT),
    "OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC": (714, Type.BACKEND_DESCRIPTOR),
    "OPERATION_CONVOLUTION_BWD_FILTER_DW": (715, Type.BACKEND_DESCRIPTOR),
    "OPERATION_CONVOLUTION_BWD_FILTER_X": (716, Type.BACKEND_DESCRIPTOR),
    "OPERATION_CONVOLUTION_BWD_FILTER_DY": (717, Type.BACKEND_DESCRIPTOR),
    "OPERATIONGRAPH_HANDLE": (800, Type.HANDLE),
    "OPERATIONGRAPH_OPS": (801, Type.BACKEND_DESCRIPTOR),
    "TENSOR_BYTE_ALIGNMENT": (900, Type.INT64),
    "TENSOR_DATA_TYPE": (901, Type.DATA_TYPE),
    "TENSOR_DIMENSIONS": (902, Type.INT64),
    "TENSOR_STRIDES": (903, Type.INT64),
    "TENSOR_UNIQUE_ID": (906, Type.INT64),
    "VARIANT_PACK_UNIQUE_IDS": (1000, Type.INT64),
    "VARIANT_PACK_DATA_POINTERS": (1001, Type.VOID_PTR),
    "VARIANT_PACK_WORKSPACE": (1003, Type.VOID_PTR),
    "ENGINE_GLOBAL_INDEX": (1301, Type.INT64),
    "ENGINE_NUMERICAL_NOTE": (1303, Type.NUMERICAL_NOTE),
    "ENGINE_BEHAVIOR_NOTE": (1305, Type.BEHAVIOR_NOTE),
}


class CudnnError(StairError):
    """A cuDNN call failed."""


@functools.cache
def library() -> ctypes.CDLL:
    try:
        # cuDNN looks for cuBLAS by itself only when it first needs it, and ends the process if it is not there.
        pathfinder.load_nvidia_dynamic_lib("cublasLt")
        loaded = ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cudnn").abs_path)
    except (RuntimeError, OSError) as error:
        cause = str(error).splitlines()[0]  # the rest lists every folder that was searched
        raise StairError(f"the GPU layers need cuDNN 9 and cuBLAS: {cause}. {INSTALL_CUDA}") from error
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def version_number() -> int:
    return library().cudnnGetVersion()


def version() -> str:
    number = version_number()
    return f"{number // 10000}.{number // 100 % 100}.{number % 100}"


def check(status: int) -> None:
    if status:
        detail = ctypes.create_string_buffer(1024)
        library().cudnnGetLastErrorString(detail, len(detail))
        name = library().cudnnGetErrorString(status).decode()
        raise CudnnError(f"cuDNN {version()} failed with {name}. {detail.value.decode(errors='replace')}".strip())


def create_handle(stream: int) -> int | None:
    """A handle that works on the current device and the given stream. It lasts as long as the process."""
    handle = c_void_p()
    check(library().cudnnCreate(byref(handle)))
    check(library().cudnnSetStream(handle, stream))
    return handle.value


class Descriptor:
    """A descriptor, finalised if attributes are given: `Descriptor(Kind.TENSOR, TENSOR_UNIQUE_ID=1, ...)`."""

    def __init__(self, kind: Kind, **attributes: Any) -> None:
        self._library = library()
        self._as_parameter_ = c_void_p()  # what ctypes passes in place of this object
        self._attributes = attributes  # the descriptors that this one refers to must outlive it
        check(self._library.cudnnBackendCreateDescriptor(kind, byref(self._as_parameter_)))
        for name, value in attributes.items():
            number, type_ = ATTRIBUTES[name]
            elements = _elements(type_, value if isinstance(value, tuple) else (value,))
            check(self._library.cudnnBackendSetAttribute(self, number, type_, len(elements), elements))
        if attributes:
            check(self._library.cudnnBackendFinalize(self))

    def __del__(self) -> None:
        self._library.cudnnBackendDestroyDescriptor(self)

    def numbers(self, name: str, most: int) -> list[int]:
        """The value of an attribute that holds integers or enums. For a single value, `most` must be 1."""
        elements = _elements(ATTRIBUTES[name][1], [0] * most)
        return elements[: self._get(name, elements)]

    def descriptors(self, name: str, kind: Kind, most: int) -> list["Descriptor"]:
        """The value of an attribute that holds descriptors. cuDNN fills ones that we make."""
        made = [Descriptor(kind) for _ in range(most)]
        for descriptor in made:
            descriptor._attributes = {"source": self}
        return made[: self._get(name, _elements(Type.BACKEND_DESCRIPTOR, made))]

    def _get(self, name: str, elements: Any) -> int:
        count = c_int64()
        check(self._library.cudnnBackendGetAttribute(self, *ATTRIBUTES[name], len(elements), byref(count), elements))
        return count.value


def _elements(type_: Type, values: Sequence[Any]) -> Any:
    if type_ is Type.BACKEND_DESCRIPTOR:
        values = [descriptor._as_parameter_ for descriptor in values]
    return (_ELEMENTS.get(type_, c_int) * len(values))(*values)
