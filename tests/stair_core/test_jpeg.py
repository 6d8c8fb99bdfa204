import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from stair_core import jpeg
from stair_core.streams import FrameSpec

SPEC = FrameSpec()


def noise(height, width):
    return np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)


@settings(max_examples=150)
@given(st.integers(150, 300), st.integers(150, 400), st.sampled_from([1, 2, 4]), st.integers(1, 100), st.data())
def test_a_crop_has_the_pixels_of_the_whole_frame(height, width, reduce, quality, data):
    record = jpeg.encode(noise(height, width), quality)
    whole = SPEC.decode(record, reduce)
    edges = (st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True) for side in whole.shape[:2])
    crop = tuple(slice(*sorted(data.draw(pair))) for pair in edges)
    np.testing.assert_array_equal(SPEC.decode_crop(record, crop, reduce), whole[crop])


def test_a_cut_is_a_small_jpeg_that_pil_reads():
    record = jpeg.encode(noise(256, 340), 90)
    part, y, x = jpeg.cut(record, 100, 200, 70, 190)
    assert (y, x, Image.open(io.BytesIO(part)).size) == (96, 64, (128, 112))
    assert len(part) < len(record) / 5
    # PIL smooths chroma across the cut's border.
    ours, whole = (np.asarray(Image.open(io.BytesIO(picture))) for picture in (part, record))
    np.testing.assert_array_equal(ours[2:-2, 2:-2], whole[98:206, 66:190])


def test_a_record_that_has_lost_cells_is_refused():
    with pytest.raises(ValueError, match="restart markers"):
        jpeg.cut(jpeg.encode(noise(256, 340), 90)[:-5000], 0, 50, 0, 50)
