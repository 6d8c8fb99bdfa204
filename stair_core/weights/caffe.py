"""Caffe's .caffemodel files, in the old (`layers`) and the new (`layer`) syntax."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from numpy.typing import NDArray

from stair_core.runs.archive import Arrays

# The fields of caffe.proto that hold weights: (name, number, type). The parser skips all others.
# `data` is really a packed array of floats. On the wire that is a string of bytes, which NumPy takes as it is.
SCHEMA = {
    "Shape": [("dim", 1, "int64[]")],
    "Blob": [
        ("num", 1, "int32"),
        ("channels", 2, "int32"),
        ("height", 3, "int32"),
        ("width", 4, "int32"),
        ("data", 5, "bytes[]"),
        ("shape", 7, "Shape"),
        ("double_data", 8, "bytes[]"),
    ],
    "OldLayer": [("name", 4, "string"), ("blobs", 6, "Blob[]")],
    "Layer": [("name", 1, "string"), ("blobs", 7, "Blob[]")],
    "Net": [("layers", 2, "OldLayer[]"), ("layer", 100, "Layer[]")],
}


def read_caffe(path: Path) -> Arrays:
    """A layer's blobs are named `<layer>.weight`, `<layer>.bias`, `<layer>.2` and so on."""
    net = _net_class().FromString(path.read_bytes())
    tensors = {}
    for layer in (*net.layers, *net.layer):
        for index, blob in enumerate(layer.blobs):
            name = f"{layer.name}.{('weight', 'bias')[index] if index < 2 else index}"
            if name in tensors:
                raise ValueError(f"two of its layers are named {layer.name}")
            tensors[name] = _array(blob)
    return tensors


def _array(blob: Any) -> NDArray[Any]:
    chunks, dtype = (blob.double_data, "<f8") if blob.double_data else (blob.data, "<f4")
    shape = list(blob.shape.dim)
    if not shape:
        # Old blobs always have four axes: a matrix is (1, 1, out, in), and a bias (1, 1, 1, out).
        shape = [blob.num, blob.channels, blob.height, blob.width]
        while len(shape) > 1 and shape[0] == 1:
            del shape[0]
    return np.frombuffer(bytearray().join(chunks), dtype).reshape(shape)


@functools.cache
def _net_class() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="caffe.proto")
    for message, fields in SCHEMA.items():
        described = file.message_type.add(name=message)
        for name, number, declared in fields:
            kind = declared.removesuffix("[]")
            label = field.LABEL_OPTIONAL if kind == declared else field.LABEL_REPEATED
            typed = {"type_name": kind} if kind in SCHEMA else {"type": f"TYPE_{kind.upper()}"}
            described.field.add(name=name, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Net"))
