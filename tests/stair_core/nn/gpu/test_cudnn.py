"""The cuDNN binding against the header in cuDNN's wheel. None of it needs a GPU."""

import ctypes
import importlib.metadata
import re

import numpy as np
import pytest

pytest.importorskip("cupy")

from stair_core.errors import StairError
from stair_core.nn.backend import Geometry
from stair_core.nn.gpu import cudnn, operations


@pytest.fixture(scope="module")
def header():
    wheel = next(d for d in importlib.metadata.distributions() if d.name.startswith("nvidia-cudnn-cu"))
    return next(file for file in wheel.files if file.name == "cudnn_graph.h").read_text()


@pytest.fixture(scope="module")
def declarations(header):
    return re.sub(r"/\*.*?\*/|CUDNN_DEPRECATED(_ENUM)?", "", header, flags=re.DOTALL)


@pytest.fixture(scope="module")
def constants(declarations):
    values = {}
    for body in re.findall(r"enum\s*\w*\s*{(.*?)}", declarations, re.DOTALL):
        value = -1
        for name, given in re.findall(r"(\w+)\s*(?:=\s*([^,]+))?(?:,|$)", body):
            given = given.strip()
            values[name] = value = int(given) if given.isdigit() else values.get(given, -1) if given else value + 1
    return values


def test_constants_are_the_headers(constants):
    for group in (cudnn.Constant, cudnn.Kind, cudnn.Type):
        for name, member in group.__members__.items():
            assert constants[group.__doc__.format(name)] == member, name
    for name, (number, _) in cudnn.ATTRIBUTES.items():
        assert constants[f"CUDNN_ATTR_{name}"] == number, name


def test_attribute_types_are_the_documented_ones(header):
    documented = dict(re.findall(r"- CUDNN_ATTR_(\w+) \(CUDNN_TYPE_(\w+)", header))
    if not documented:
        pytest.skip("this cuDNN's header has no documentation")
    documented["CONVOLUTION_CONV_MODE"] = documented["CONVOLUTION_MODE"]  # the comment misnames it
    for name, (_, type_) in cudnn.ATTRIBUTES.items():
        assert documented[name] == type_.name, name


def test_signatures_are_the_headers(declarations):
    enums = re.findall(r"typedef enum[^;]*}\s*(\w+);", declarations)
    opaque = ("cudnnHandle_t", "cudnnBackendDescriptor_t", "cudaStream_t")
    types = {"void": None, "size_t": ctypes.c_size_t, "int64_t": ctypes.c_int64}
    types |= dict.fromkeys(enums, ctypes.c_int) | dict.fromkeys(opaque, ctypes.c_void_p)

    def ctype(text):
        name = re.search(r"\w+", text.replace("const", ""))[0]
        if "*" not in text:
            return types[name]
        return {"void": ctypes.c_void_p, "char": ctypes.c_char_p}.get(name) or ctypes.POINTER(types[name])

    for name, signature in cudnn.SIGNATURES.items():
        result, arguments = re.search(rf"(\w+[ *]+)CUDNNWINAPI\s+{name}\((.*?)\);", declarations, re.DOTALL).groups()
        assert signature == (ctype(result), *(ctype(text) for text in arguments.split(",") if text != "void")), name


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "which", [operations.FORWARD, operations.DATA, operations.FILTER], ids=["forward", "data", "filter"]
)
def test_cudnn_accepts_our_descriptors_and_refuses_a_wrong_shape(which, dtype):
    window = Geometry((3, 5, 1), (1, 2, 3), (1, 2, 0))
    x, w = (2, 4, 9, 10, 16), (24, 3, 5, 1, 8)  # two groups
    operations.describe(which, (x, w, (2, 4, 5, 4, 24)), dtype, window)
    with pytest.raises(cudnn.CudnnError, match="BAD_PARAM"):
        operations.describe(which, (x, w, (2, 4, 4, 5, 24)), dtype, window)


def test_a_tensor_is_described_channels_last():
    tensor = operations._tensor(1, (2, 3, 5, 7), np.float16)
    assert tensor.numbers("TENSOR_DIMENSIONS", 8) == [2, 7, 3, 5]
    assert tensor.numbers("TENSOR_STRIDES", 8) == [105, 1, 35, 7]
    assert tensor.numbers("TENSOR_DATA_TYPE", 1) == [cudnn.Constant.DATA_HALF]


def test_pointers_must_be_aligned():
    operations.variant_pack(2**46 + 16, 2**46 + 32, 2**46 + 48, workspace=0)
    with pytest.raises(ValueError, match="16 bytes"):
        operations.variant_pack(16, 32, 52, 0)


def test_a_missing_cudnn_gets_the_install_command(monkeypatch):
    def missing(name):
        raise cudnn.pathfinder.DynamicLibNotFoundError(name)

    monkeypatch.setattr(cudnn.pathfinder, "load_nvidia_dynamic_lib", missing)
    with pytest.raises(StairError, match=r"cuDNN 9 and cuBLAS: cublasLt.*pip install"):
        cudnn.library.__wrapped__()
