"""Narrow networks, as the small recipes build them: the fast layers against Chainer's own, over whole steps."""

import chainer
import chainer.functions as F
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lrcn.model import LRCN
from resnet3d.model import ResNet3D
from stair_core import nn
from tests.support.networks import arrays_of, first, infer, relative_error
from two_stream.model import CNNM

BATCH, CLASSES = 4, 4
NETWORKS = {
    "resnet3d": (lambda: ResNet3D(CLASSES, depth=10, width=8), (8, 48, 48, 3)),
    "resnet3d-A": (lambda: ResNet3D(CLASSES, depth=10, shortcut="A", width=8), (5, 48, 48, 3)),
    "spatial": (lambda: CNNM(CLASSES, 3, size=64, width=1 / 8), (64, 64, 3)),
    "temporal": (lambda: CNNM(CLASSES, 20, size=48, width=1 / 8), (48, 48, 20)),
    "lrcn": (lambda: LRCN(CLASSES, size=48, width=1 / 8, hidden=32, dropout=(0.5, 0.5)), (4, 48, 48, 3)),
}
DEVICES = ["@numpy", pytest.param("@cupy:0", marks=pytest.mark.gpu)]


def build(name, layers, device, seed=0):
    np.random.seed(seed)
    model = NETWORKS[name][0]()
    nn.configure(model, layers)
    if device != "@numpy":
        nn.use_gpu(0)
    return model.to_device(device)


def train(model, name, steps, lr, dtype=np.float32):
    """The losses of some steps on one batch, from uint8 pixels as in a run."""
    rng, send = np.random.default_rng(0), model.device.send
    shape = (BATCH, *NETWORKS[name][1])
    # After pooling, all white noise looks alike. So each sample also has a colour of its own.
    colours = rng.integers(128, size=(BATCH, *[1] * (len(shape) - 2), shape[-1]), dtype=np.uint8)
    pixels = send(colours + rng.integers(128, size=shape, dtype=np.uint8))
    scale = send(np.full((BATCH, pixels.shape[-1]), 1 / 52, np.float32))
    labels = send(np.arange(BATCH, dtype=np.int32))
    precision = "fp16" if dtype == np.float16 else "fp32"
    optimizer = nn.MomentumSGD(lr, 0.9, 5e-3, clip=5 if name == "lrcn" else None, precision=precision).setup(model)
    losses = []
    for _ in range(steps):
        model.cleargrads()
        keys = rng.integers(2**63, size=BATCH, dtype=np.uint64)
        with chainer.using_config("dropout_keys", keys):
            logits = model(first(nn.normalize(pixels, scale, -128 * scale, dtype)))
        loss = F.softmax_cross_entropy(F.cast(logits, np.float32), labels)
        optimizer.backward(loss)
        optimizer.update()
        losses.append(float(loss.array))
    return losses


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NETWORKS)
def test_ten_steps_agree_and_either_loads_the_others_weights(name, device, tmp_path, record_property):
    # Of the logits, of the losses, and of each array's change. One ReLU that falls the other way moves all later
    # steps; and a GPU multiplies in TF32, with ten bits of mantissa.
    of_logits, of_losses, of_change = (1e-4, 1e-3, 0.03) if device == "@numpy" else (1e-2, 2e-2, 0.4)
    start = arrays_of(build(name, "stock", "@numpy"))
    fast, stock = build(name, "fast", device), build(name, "stock", device)
    error = relative_error(train(fast, name, 10, lr=0.003), train(stock, name, 10, lr=0.003))
    record_property("losses", error)
    assert error < of_losses
    ours = arrays_of(fast)
    for key, theirs in arrays_of(stock).items():
        if theirs.ndim:
            assert np.linalg.norm(ours[key] - theirs) < of_change * np.linalg.norm(theirs - start[key]), key

    x = np.random.default_rng(1).standard_normal((2, *NETWORKS[name][1]), np.float32)
    for saved, layers in ((fast, "stock"), (stock, "fast")):
        chainer.serializers.save_npz(tmp_path / "model.npz", saved, compression=False)
        loaded = build(name, layers, device, seed=1)
        assert relative_error(infer(loaded, x), infer(saved, x)) > 0.1
        chainer.serializers.load_npz(tmp_path / "model.npz", loaded)
        assert relative_error(infer(loaded, x), infer(saved, x)) < of_logits


@pytest.mark.gpu
@pytest.mark.parametrize("name", NETWORKS)
def test_ten_steps_in_fp16_follow_fp32_on_the_cpu(name):
    half = train(build(name, "fast", "@cupy:0"), name, 10, lr=0.003, dtype=np.float16)
    assert relative_error(half, train(build(name, "stock", "@numpy"), name, 10, lr=0.003)) < 0.05


@pytest.mark.parametrize("name", NETWORKS)
def test_learns_from_its_own_initialisation(name):
    steps, lr = (100, 0.01) if name == "lrcn" else (60, 0.003)
    losses = train(build(name, "fast", "@numpy"), name, steps, lr)
    assert losses[0] == pytest.approx(np.log(CLASSES), abs=0.2)
    assert np.mean(losses[-10:]) < 0.5


@settings(max_examples=15)
@given(st.integers(64, 130), st.floats(0.02, 0.15), st.sampled_from(["bvlc", "torchvision"]))
def test_any_size_and_width_fits_together(size, width, variant):
    """fc6's size is computed ahead, and must be what the layers before it give."""
    x = np.random.default_rng(0).standard_normal((1, 2, size, size, 3), np.float32)
    assert infer(LRCN(3, size, variant, width, hidden=8), x).shape == (1, 3)
    assert infer(CNNM(3, 3, size, width=width), x[0]).shape == (2, 3)
