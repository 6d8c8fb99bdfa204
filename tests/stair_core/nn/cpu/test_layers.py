"""The edges of the vector loops outside the convolution."""

import numpy as np
import pytest

from stair_core.nn import cpu
from stair_core.nn.backend import Geometry, Normalization, Statistics


@pytest.mark.parametrize("channels", [1, 8, 27, 59])
def test_pooling_takes_the_first_maximum_and_any_nan(channels):
    x = np.random.default_rng(0).integers(3, size=(2, 4, 6, channels)).astype(np.float32)
    x[0, 0, 0, 0] = x[1, 1, 3, -1] = np.nan
    x[0, 2:, 4:] = -np.inf
    y, saved = cpu.max_pool_forward(x, Geometry((2, 2), (2, 2), (0, 0)), True)
    gx = cpu.max_pool_backward(saved, np.ones_like(y))

    def windows(array):
        return array.reshape(2, 2, 2, 3, 2, channels).transpose(0, 1, 3, 5, 2, 4).reshape(*y.shape, 4)

    np.testing.assert_array_equal(y, windows(x).max(-1))
    np.testing.assert_array_equal(windows(gx), np.eye(4)[windows(x).argmax(-1)])


@pytest.mark.parametrize(("pixels", "channels", "beta"), [(301, 7, 0.75), (3, 1100, 0.6)])
def test_lrn_over_several_blocks(pixels, channels, beta):
    x, gy, direction = np.random.default_rng(0).standard_normal((3, 1, pixels, 1, channels))

    def reference(x):
        squares = np.pad(x**2, [(0, 0)] * 3 + [(2, 2)])
        return x * (2 + 0.3 * sum(squares[..., i : i + channels] for i in range(5))) ** -beta

    y, saved = cpu.lrn_forward(x, Normalization(5, 2, 0.3, beta), True)
    np.testing.assert_allclose(y, reference(x), atol=1e-12)
    slope = np.vdot(gy, reference(x + 1e-20j * direction).imag / 1e-20)  # a complex step has no cancellation
    assert np.vdot(cpu.lrn_backward(saved, gy), direction) == pytest.approx(slope, rel=1e-10)


@pytest.mark.parametrize(("n", "beta"), [(5, 0.75), (3, 0.75), (7, 0.5)])
def test_lrn_is_accurate_in_float32(n, beta):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((1, 50, 1, 96)) * np.logspace(-3, 5, 50)[:, None, None]).astype(np.float32)
    squares = np.pad(x.astype(float) ** 2, [(0, 0)] * 3 + [(n // 2, n // 2)])
    expected = x * (2 + 1e-4 * sum(squares[..., i : i + 96] for i in range(n))) ** -beta
    np.testing.assert_allclose(cpu.lrn_forward(x, Normalization(n, 2, 1e-4, beta), False)[0], expected, rtol=2e-6)


def test_batch_norm_of_many_pixels_far_from_zero():
    x = (1000 + np.random.default_rng(0).standard_normal((4, 256, 256, 3))).astype(np.float32)
    running = Statistics(np.zeros(3), np.zeros(3), 0.0, 1e-5)
    y, _ = cpu.batch_norm_forward(x.copy(), np.ones(3, np.float32), np.zeros(3, np.float32), running, None, False)
    np.testing.assert_allclose(running.var, x.astype(float).var((0, 1, 2), ddof=1), rtol=1e-6)
    np.testing.assert_allclose(y, (x - running.mean) / np.sqrt(running.var), atol=2e-4)
