"""Each fast layer against Chainer's own, forwards and backwards: on the CPU, on the GPU, and on its emulator."""

import math

import chainer
import numpy as np
import pytest
from hypothesis import assume
from hypothesis import strategies as st

from stair_core import nn
from stair_core.nn import check
from stair_core.nn.backend import Geometry, Rule

BATCH = st.integers(1, 3)
CHANNELS = st.sampled_from([8, 3, 16, 1, 6, 20, 40])


@st.composite
def windows(draw, most_ksize=5):
    """A window, and the size of an input that it fits."""
    axes = []
    for _ in range(draw(st.sampled_from([3, 2]))):
        k = draw(st.sampled_from([k for k in (3, 1, 2, 4, 5) if k <= most_ksize]))
        s, p = draw(st.sampled_from([2, 1, 3])), draw(st.integers(0, k - 1))
        axes.append((k, s, p, max(1, k - 2 * p) + draw(st.sampled_from([5, 0, 1, 2, 3, 8]))))
    *window, size = zip(*axes, strict=True)
    return Geometry(*window), size


def test_convolution(target):
    @target.for_all(case=windows(), n=BATCH, c=CHANNELS, k=CHANNELS, groups=st.integers(1, 3), relu=st.booleans())
    def agrees(case, n, c, k, groups, relu):
        window, size = case
        link = nn.Conv(len(size), c * groups, k * groups, *window[:3], groups=groups, relu=relu)
        errors = target.compare(link, (n, *size, c * groups))
        assert {"output", "gradient of 0", "gradient of /W", "gradient of /b"} <= errors.keys()


FIRST_LAYERS = {
    "resnet3d": (lambda: nn.ConvBN(3, 64, 7, (1, 2, 2), 3, relu=True), (2, 4, 12, 16, 3)),
    "temporal": (lambda: nn.Conv(2, 20, 96, 7, 2, relu=True), (2, 20, 24, 20)),
    "spatial": (lambda: nn.Conv(2, 3, 96, 7, 2, relu=True), (2, 20, 24, 3)),
    "lrcn": (lambda: nn.Conv(2, 3, 96, 11, 4, relu=True), (2, 28, 32, 3)),
}


def test_the_models_first_layers(target):
    """These take the back ends' special routes."""
    for build, shape in FIRST_LAYERS.values():
        target.compare(build(), shape)


def test_wide_convolution(target):
    """Enough rows and channels for Winograd on the CPU, and for sums over several blocks on the GPU."""
    target.compare(nn.ConvBN(64, 64, 3, pad=1, relu=True), *[(2, 8, 12, 12, 64)] * 2)
    target.compare(nn.Conv(2, 64, 160, 3, pad=1, relu=True), (4, 13, 13, 64))


@pytest.mark.parametrize(("inputs", "outputs", "stride"), [(4, 4, 1), (8, 8, 2), (1, 3, 1)])
def test_many_narrow_groups(target, inputs, outputs, stride):
    target.compare(nn.Conv(3, 32 * inputs, 32 * outputs, 3, stride, pad=1, groups=32), (2, 2, 5, 4, 32 * inputs))


@pytest.mark.parametrize(("inputs", "outputs", "stride"), [(8, 8, 1), (21, 43, 2), (5, 70, 1), (1100, 1500, 1)])
def test_pointwise_convolution(target, inputs, outputs, stride):
    if inputs > 1000 and target.device.xp is not np:
        pytest.skip("the CPU alone takes large filters in blocks")
    target.compare(nn.Conv(3, inputs, outputs, 1, stride), (2, 2, 3, 3, inputs))


def test_convolution_with_batch_norm(target):
    @target.for_all(
        case=windows(3),
        c=CHANNELS,
        k=CHANNELS,
        relu=st.booleans(),
        added=st.booleans(),
        mode=st.sampled_from(["train", "test", "frozen"]),
        groups=st.sampled_from([1, 1, 2, 4]),
    )
    def agrees(case, c, k, relu, added, mode, groups):
        (window, size), c, k = case, c * groups, k * groups
        out = window.out_size(size)
        n = 1 + 16 // math.prod(out)  # statistics of a few values are ill-conditioned
        link = nn.ConvBN(c, k, *window[:3], relu=relu, groups=groups)
        if mode == "frozen":
            nn.freeze(link)
        with chainer.using_config("train", mode != "test"):
            errors = target.compare(link, (n, *size, c), *[(n, *out, k)] * added)
        assert ("gradient of /bn/gamma" in errors) == (mode != "frozen")
        assert "bn/avg_var" in errors


def test_max_pooling(target):
    @target.for_all(case=windows(3), n=BATCH, c=CHANNELS, cover_all=st.booleans())
    def agrees(case, n, c, cover_all):
        (ksize, stride, pad, _), size = case
        out = Geometry(ksize, stride, pad, cover_all).out_size(size)
        assume(all((m - 1) * s - p < n for m, s, p, n in zip(out, stride, pad, size, strict=True)))
        assert max(target.compare(nn.MaxPool(ksize, stride, pad, cover_all), (n, *size, c)).values()) == 0


def test_lrn(target):
    @target.for_all(
        c=CHANNELS, n=st.sampled_from([5, 3, 1, 4, 7]), k=st.sampled_from([2, 1.0]), beta=st.sampled_from([0.75, 0.6])
    )
    def agrees(c, n, k, beta):
        target.compare(nn.LRN(n, k, 0.3, beta), (2, 3, 5, c))


def test_linear(target):
    @target.for_all(
        rows=st.lists(st.integers(1, 9), min_size=1, max_size=2), c=CHANNELS, k=CHANNELS, relu=st.booleans()
    )
    def agrees(rows, c, k, relu):
        target.compare(nn.Linear(c, k, relu), (*rows, c))


def test_lstm(target):
    @target.for_all(n=BATCH, steps=st.sampled_from([3, 2, 4]), c=CHANNELS, units=st.sampled_from([8, 5, 1, 20]))
    def agrees(n, steps, c, units):
        target.compare(nn.LSTM(c, units), (n, steps, c))


def test_dropout(target):
    @target.for_all(
        keys=st.lists(st.integers(0, 2**64 - 1), min_size=1, max_size=3),
        frames=BATCH,
        width=st.integers(20, 300),
        ratio=st.sampled_from([0.5, 0.9, 0.1]),
    )
    def agrees(keys, frames, width, ratio):
        target.compare(nn.Dropout(ratio, salt=width), (len(keys) * frames, width), keys=np.array(keys, np.uint64))


VIEWS = [
    lambda pixels: pixels[..., 1:, :0:-1, :],  # cropped and flipped
    lambda pixels: np.moveaxis(pixels, -3, -1),  # planar, as flow is
    lambda pixels: pixels,
]


def test_normalize(target):
    @target.for_all(shape=st.lists(st.sampled_from([3, 8, 2, 20]), min_size=4, max_size=5), view=st.sampled_from(VIEWS))
    def agrees(shape, view):
        target.assert_close(check.compare_normalize(tuple(shape), view, target.device, target.dtype))


def test_update(target):
    @target.for_all(
        sizes=st.lists(st.sampled_from([4097, 1, 7, 2048, 9000]), min_size=1, max_size=5),
        clip=st.sampled_from([5.0, None, 1e4]),
        decay=st.sampled_from([0.1, 0.0]),
    )
    def agrees(sizes, clip, decay):
        errors = check.compare_update(sizes, Rule(0.1, 0.9, decay, clip), target.device, target.dtype == np.float16)
        assert max(errors.values()) < 1e-5
