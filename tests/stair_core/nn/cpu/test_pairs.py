import chainer
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from ml_dtypes import bfloat16

from stair_core import nn
from stair_core.jit import FAST_BF16
from stair_core.nn.cpu.pairs import paired

SIDE = st.integers(2, 20) | st.integers(21, 300)


def rounded(array):
    """As this processor multiplies it."""
    return (array.astype(bfloat16) if FAST_BF16 else array).astype(float)


@given(arrays(np.uint32, (3, 40)))
@example(np.array([[0x3F808000, 0x3F818000, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0xFFFFFFFF]], np.uint32))
def test_every_float_is_rounded_as_ml_dtypes_rounds_it(bits):
    values = bits.view(np.float32)
    with np.errstate(invalid="ignore"):
        expected = values.astype(bfloat16)
    np.testing.assert_array_equal(paired(values).view(bfloat16).astype(np.float32), expected.astype(np.float32))


@given(SIDE, SIDE, SIDE)
@example(200, 1100, 150)
@example(3, 400, 300)  # which is multiplied transposed
def test_a_coarse_linear_layer_sums_rounded_factors(rows, pairs, columns):
    layer, x = nn.Linear(2 * pairs, columns), np.random.default_rng(0).standard_normal((rows, 2 * pairs), np.float32)
    nn.freeze(layer, coarse=True)
    np.testing.assert_allclose(layer(x).array, rounded(x) @ rounded(layer.W.array).T, atol=2e-5)


@pytest.mark.parametrize("channels", [6, 7])
def test_a_coarse_convolution_keeps_its_batch_norm_and_sees_new_weights(channels):
    layer, rng = nn.ConvBN(channels, 5, (1, 1), stride=2, eps=1e-9), np.random.default_rng(0)
    layer.bn.avg_var[:] = 4
    nn.freeze(layer, coarse=True)
    x, used = rng.standard_normal((2, 5, 4, channels), np.float32), np.asarray if channels % 2 else rounded
    for _ in range(2):
        w = layer.conv.W.array[...] = rng.standard_normal(layer.conv.W.shape, np.float32)
        nn.configure(layer)
        expected = used(x[:, ::2, ::2]) @ used(w.squeeze()).T / 2
        np.testing.assert_allclose(layer(chainer.Variable(x)).array, expected, atol=1e-5)
