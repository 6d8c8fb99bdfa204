"""Our resizing against OpenCV's."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stair_core.loading.views import resize_into
from stair_core.pictures import bilinear

SIDES = st.integers(1, 300)


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


@pytest.mark.skipif(not bilinear.HAS_SHUFFLE, reason="the kernel needs AVX2")
@settings(max_examples=200)
@given(SIDES, st.integers(16, 300), SIDES, st.floats(0.34, 3), st.sampled_from([(), (3,)]), st.booleans())
def test_the_kernel_gives_opencvs_bytes_and_writes_no_others(height, width, rows, stretch, channels, flip):
    image, columns = noise(height, width + 5, *channels)[:, 2:-3], max(16, int(width * stretch) + 1)
    expected, canvas = np.zeros((2, rows + 2, columns + 40, *channels), np.uint8)
    expected[1:-1, 20:-20] = cv2.resize(image, (columns, rows))[:, :: -1 if flip else 1]
    assert bilinear.resize(canvas[1:-1, 20:-20], image, flip)
    np.testing.assert_array_equal(canvas, expected)


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize(
    "image",
    [
        noise(224, 298, 3),
        noise(448, 448, 3),
        noise(224, 224, 3),
        noise(9, 2000, 3),
        noise(9, 3),
        noise(99, 99)[:, ::-2],
    ],
    ids=["usual", "halved", "same", "wide", "narrow", "strided"],
)
def test_any_picture_is_resized(image, flip):
    out = np.empty((224, 224, *image.shape[2:]), np.uint8)
    resize_into(out, image, flip)
    np.testing.assert_array_equal(out, cv2.resize(image, (224, 224))[:, :: -1 if flip else 1])
