"""Whole training steps with every layer's work shared among threads."""

import chainer.functions as F
import numpy as np
import pytest
import threadpoolctl

from lrcn.model import LRCN
from resnet3d.model import ResNet3D, ResNeXt3D
from stair_core import nn
from stair_core.nn.cpu import threads

MODELS = {
    "resnet3d": (lambda: ResNet3D(4, depth=10, width=8), (5, 4, 24, 24, 3)),
    "resnext3d": (lambda: ResNeXt3D(4, depth=14, width=32, cardinality=16), (5, 4, 24, 24, 3)),
    "lrcn": (lambda: LRCN(4, size=64, width=1 / 8, hidden=8), (5, 2, 64, 64, 3)),
}


def train(name, count, dtype, monkeypatch):
    monkeypatch.setattr(threads, "_count", count)
    monkeypatch.setattr(threads, "MIN_CYCLES", 1e-3)
    build, shape = MODELS[name]
    np.random.seed(0)
    model, rng = build(), np.random.default_rng(0)
    for param in model.params():
        param.array = param.array.astype(dtype)
    optimizer = nn.MomentumSGD(0.01, 0.9, 1e-3, clip=0.1).setup(model)
    scale = np.full((5, 3), 1 / 64, np.float32)
    for _ in range(2):
        x = nn.normalize(rng.integers(256, size=shape, dtype=np.uint8), scale, -128 * scale, dtype)
        model.cleargrads()
        optimizer.backward(F.softmax_cross_entropy(model(np.moveaxis(x, -1, 1)), np.arange(5) % 4))
        optimizer.update()
    return np.concatenate([array.ravel() for _, p in sorted(model.namedparams()) for array in (p.array, p.grad)])


@pytest.mark.parametrize("name", MODELS)
def test_the_thread_count_changes_only_rounding(name, monkeypatch):
    one, *others = (train(name, count, np.float64, monkeypatch) for count in (1, 2, 7))
    for other in others:
        np.testing.assert_allclose(other, one, rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", MODELS)
def test_runs_are_bit_identical(name, monkeypatch):
    first, second = (train(name, 3, np.float32, monkeypatch) for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_an_error_in_a_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(threads, "_count", 2)
    with pytest.raises(ZeroDivisionError):
        threads.each(lambda n: 1 / n, [1, 0])


def test_blas_gets_its_threads_back(monkeypatch):
    def counts():
        return {library["num_threads"] for library in threads._blas().info()}

    monkeypatch.setattr(threads, "_count", 1)
    with threadpoolctl.threadpool_limits(1):
        nn.set_threads(2)
        with threads.serial_blas():
            assert counts() <= {1}
        assert counts() <= {2}
        assert 1 not in counts()
