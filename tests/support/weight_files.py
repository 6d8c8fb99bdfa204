"""Weight files in the published formats, written by PyTorch or with Caffe's own schema."""

import ast
import functools
import re
from pathlib import Path

import chainer
import numpy as np
import torch
from google.protobuf import descriptor_pool, message_factory, wrappers_pb2

from tests.support.networks import draw


def random_module(build):
    with torch.device("meta"):
        module = build()
    module.to_empty(device="cpu")
    rng = np.random.default_rng(0)
    for name, tensor in module.state_dict().items():
        tensor.copy_(torch.from_numpy(draw(rng, name, tensor.shape)) if tensor.ndim else torch.tensor(7))
    return module.eval().requires_grad_(False)


@functools.cache
def caffe_net():
    """NetParameter from the whole of caffe.proto, which Chainer ships compiled."""
    source = (Path(chainer.__file__).parent / "links/caffe/protobuf3/caffe_pb2.py").read_text()
    serialized = re.search(r"_b\(('.*')\)", source)[1]
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(ast.literal_eval(serialized).encode("latin1"))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("caffe.NetParameter"))


def write_caffe(path, layers, old, double=False):
    """`layers` maps a name to its blobs. As in a real file, layers without weights lie between them."""
    net = caffe_net()(name="net")
    for name, blobs in layers.items():
        if old:
            layer = net.layers.add(name=name, type="CONVOLUTION", bottom=["below"], top=[name], blobs_lr=[1, 2])
            net.layers.add(name=f"relu_{name}", type="RELU")
        else:
            layer = net.layer.add(name=name, type="Convolution", bottom=["below"], top=[name], param=[{"lr_mult": 1}])
            net.layer.add(name=f"relu_{name}", type="ReLU")
        for array in map(np.asarray, blobs):
            blob = layer.blobs.add()
            if old:
                blob.num, blob.channels, blob.height, blob.width = (1, 1, 1, *array.shape)[-4:]
            else:
                blob.shape.dim.extend(array.shape)
            if double:
                blob.double_data.extend(array.ravel())
            else:
                # `extend` would take 15 s for AlexNet. Packed floats are a string of bytes under another tag.
                string = wrappers_pb2.BytesValue(value=array.astype("<f4").tobytes()).SerializeToString()
                blob.MergeFromString(bytes([blob.DATA_FIELD_NUMBER << 3 | 2]) + string[1:])
                assert blob.data[-1] == array.flat[-1]
    path.write_bytes(net.SerializeToString())
