"""The four networks at the paper's size, against their twins in PyTorch."""

import chainer.functions as F
import numpy as np
import pytest
import torch

from lrcn.model import LRCN
from resnet3d.model import ResNet3D, ResNeXt3D, WideResNet3D
from stair_core import nn
from stair_core.errors import UsageError
from tests.support import twins
from tests.support.networks import arrays_of, first, infer, randomized, relative_error
from two_stream.model import CNNM

# Ours, the twin, a batch's shape, and the spread of its pixels: LRN only acts on values as large as Caffe's.
# Dropout is off, since PyTorch draws other masks.
NETWORKS = {
    "resnet3d": (lambda: ResNet3D(100), lambda: twins.ResNet(100), (1, 16, 112, 112, 3), 1),
    "spatial": (lambda: CNNM(100, 3, dropout=0), lambda: twins.CNNM(100, 3, 0), (2, 224, 224, 3), 50),
    "temporal": (lambda: CNNM(100, 20, dropout=0), lambda: twins.CNNM(100, 20, 0), (2, 224, 224, 20), 50),
    "lrcn": (lambda: LRCN(100, dropout=(0, 0)), lambda: twins.LRCN(100, dropout=(0, 0)), (2, 3, 224, 224, 3), 50),
}
NARROW_RESNETS = {
    f"resnet{depth}{shortcut}": (
        lambda depth=depth, shortcut=shortcut: ResNet3D(100, depth, shortcut, width=8),
        lambda depth=depth, shortcut=shortcut: twins.ResNet(100, depth, shortcut, width=8),
        (2, frames, 48, 40, 3),
        1,
    )
    for depth, shortcut, frames in [(10, "B", 60), (18, "A", 30), (101, "A", 7)]
} | {
    "resnext": (
        lambda: ResNeXt3D(100, 50, "B", 16, 8),
        lambda: twins.ResNeXt(100, 50, "B", 16, 8),
        (2, 9, 48, 40, 3),
        1,
    ),
    "resnet-wide": (
        lambda: WideResNet3D(100, 14, "B", 8),
        lambda: twins.WideResNet(100, 14, "B", 8),
        (2, 9, 48, 40, 3),
        1,
    ),
}


def build(name):
    ours, theirs, shape, spread = (NETWORKS | NARROW_RESNETS)[name]
    model = randomized(ours)
    if not name.startswith("resne"):
        (model.cnn if name == "lrcn" else model).fc6.W.array /= spread  # or the softmax and the gates saturate
    with torch.device("meta"):
        twin = theirs()
    twin.to_empty(device="cpu")
    for tensor in twin.state_dict().values():
        tensor.zero_()
    twins.copy_weights(arrays_of(model), twin)
    rng = np.random.default_rng(1)
    return model, twin, spread * rng.standard_normal(shape, np.float32), rng.integers(100, size=shape[0])


@pytest.mark.parametrize(
    ("network", "count"),
    [
        (lambda: CNNM(100, 3), 90_625_764),
        (lambda: CNNM(100, 20), 90_705_732),
        (lambda: ResNet3D(100), 63_564_836),
        (lambda: ResNet3D(100, shortcut="A"), 63_391_012),
        # AlexNet's 60,965,224 without fc7 and fc8, then the LSTM and the last layer.
        (lambda: LRCN(100), 60_965_224 - 4097 * 4096 - 4097 * 1000 + 1024 * (4096 + 256 + 1) + 257 * 100),
    ],
)
def test_parameter_counts(network, count):
    with nn.skip_init():
        assert network().count_params() == count


@pytest.mark.parametrize(("block", "count"), [({"groups": 32}, 25_028_904), ({}, 68_883_240)])
def test_in_two_dimensions_the_wider_networks_have_torchvisions_size(block, count):
    """resnext50_32x4d and wide_resnet50_2."""
    with nn.skip_init():
        assert ResNet3D(1000, 50, ndim=2, widen=2, **block).count_params() == count


@pytest.mark.parametrize("name", NETWORKS)
def test_float32_logits_and_a_training_step(name, record_property):
    model, twin, x, labels = build(name)
    their_x = twins.channels_first(twin, x)
    with torch.no_grad():
        error = relative_error(infer(model, x), twin.eval()(their_x))
    record_property("logits", error)
    assert error < 1e-4

    tensors = twins.counterparts(twin.train())
    before = {key: tensor.detach().numpy().copy() for key, tensor in tensors.items()}
    optimizer = nn.MomentumSGD(0.01, 0.9, 1e-3).setup(model)
    logits, their_logits = model(first(x)), twin(their_x)
    assert relative_error(logits.array, their_logits.detach()) < 1e-4
    optimizer.backward(F.softmax_cross_entropy(logits, labels))
    optimizer.update()
    torch.nn.functional.cross_entropy(their_logits, torch.from_numpy(labels)).backward()
    torch.optim.SGD(twin.parameters(), 0.01, weight_decay=1e-3).step()
    arrays = arrays_of(model)
    for key, tensor in tensors.items():
        # Loose, because in float32 a few ReLUs and maxima fall the other way. The float64 test is the tight one.
        theirs = tensor.detach().numpy()
        difference = np.linalg.norm(twins.in_torch_order(key, arrays[key]) - theirs)
        assert difference < 0.1 * np.linalg.norm(theirs - before[key]), key


@pytest.mark.parametrize("name", NETWORKS | NARROW_RESNETS)
def test_float64_gradients(name, record_property):
    model, twin, x, labels = build(name)
    x = x.astype(np.float64)
    for param in model.params():
        param.array = param.array.astype(np.float64)
    for link in model.links():
        if hasattr(link, "avg_mean"):
            link.avg_mean, link.avg_var = link.avg_mean.astype(np.float64), link.avg_var.astype(np.float64)
    F.softmax_cross_entropy(model(first(x)), labels).backward()
    their_logits = twin.double()(twins.channels_first(twin, x))
    torch.nn.functional.cross_entropy(their_logits, torch.from_numpy(labels)).backward()
    tensors = twins.counterparts(twin)
    errors = {
        path: relative_error(twins.in_torch_order(path[1:], param.grad), tensors[path[1:]].grad)
        for path, param in model.namedparams()
        # The next batch norm cancels a shift that no ReLU has touched, and both gradients are then rounding alone.
        if max(abs(param.grad).max(), tensors[path[1:]].grad.abs().max()) > 1e-10
    }
    record_property("gradients", max(errors.values()))
    assert {path: error for path, error in errors.items() if not error < 1e-6} == {}


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (lambda: ResNet3D(5, depth=33), "10, 14, 18, 34, 50, 101"),
        (lambda: ResNeXt3D(5, depth=34), "14, 50 or 101"),
        (lambda: ResNeXt3D(5, cardinality=3), "does not divide"),
        (lambda: ResNet3D(5, shortcut="C"), "Choose A"),
        (lambda: LRCN(5, variant="caffenet"), "bvlc or torchvision"),
        (lambda: LRCN(5, size=48, variant="torchvision"), "48-pixel"),
        (lambda: CNNM(5, 3, size=16), "16-pixel"),
    ],
)
def test_impossible_settings_name_the_way_out(network, message):
    with pytest.raises(UsageError, match=message):
        network()
