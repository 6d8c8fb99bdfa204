"""What the tests of the networks and of the importers share."""

import math

import chainer
import numpy as np

from stair_core import nn


def arrays_of(model):
    """The model's arrays by name; on the CPU these are its own, not copies."""
    serializer = chainer.serializers.DictionarySerializer()
    serializer.save(model)
    return serializer.target


def draw(rng, name, shape):
    """Values of a healthy size, with no bias at 0 and no scale at 1, so that a swapped array shows."""
    values = rng.random(shape, np.float32)
    values -= 0.5
    if len(shape) > 1:
        values *= math.sqrt(24 / math.prod(shape[1:]))  # He's variance
    elif name.endswith(("gamma", "weight", "_var")):
        values += 1
    else:
        values *= 0.2
    return values


def randomized(build):
    with nn.skip_init():
        model = build()
    rng = np.random.default_rng(0)
    for name, array in sorted(arrays_of(model).items()):
        if array.ndim:
            array[...] = draw(rng, name, array.shape)
    return model


def first(x):
    """Channels first."""
    return np.moveaxis(x, -1, 1)  # NumPy passes this on to CuPy


def infer(model, x):
    """`x` is channels-last, as the tests make their pixels."""
    with chainer.using_config("train", False), chainer.no_backprop_mode():
        return chainer.backend.CpuDevice().send(model(model.device.send(first(x))).array)


def relative_error(actual, expected):
    """The largest difference, as a share of the largest expected value."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    return float(np.abs(actual - expected).max() / np.abs(expected).max())
