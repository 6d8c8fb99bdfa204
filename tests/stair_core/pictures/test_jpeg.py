"""Our decoder against libjpeg."""

import io
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import simplejpeg
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from flow import codec
from stair_core.pictures import huffman, jpeg
from stair_core.pictures.header import parse
from stair_core.streams import FrameSpec

SPEC = FrameSpec()
WHOLE = slice(0, 160), slice(0, 192)


def picture(height, width, seed=0):
    """Noise, the hardest edges, ramps and flat colour, which between them use codes of all lengths."""
    rng = np.random.default_rng(seed)
    result = cv2.resize(rng.integers(256, size=(5, 7, 3), dtype=np.uint8), (width, height))
    result[:40] = rng.integers(256, size=(40, width, 3))
    result[40:80] = 255 * rng.integers(2, size=(40, width, 3))
    result[80:120] = rng.choice([0, 77, 255], (width // 24 + 1, 3)).repeat(24, axis=0)[:width]
    return result


@settings(max_examples=150)
@given(st.integers(150, 300), st.integers(150, 400), st.sampled_from([1, 2, 4]), st.integers(1, 100), st.data())
def test_a_crop_has_the_pixels_of_the_whole_frame(height, width, reduce, quality, data):
    record = jpeg.encode(picture(height, width, quality), quality)
    whole = SPEC.decode(record, reduce)
    edges = (st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True) for side in whole.shape[:2])
    crop = tuple(slice(*sorted(data.draw(pair))) for pair in edges)
    np.testing.assert_array_equal(SPEC.decode_crop(record, crop, reduce), whole[crop])


@pytest.mark.parametrize("reduce", [1, 2, 4])
def test_every_quality_decodes_as_in_libjpeg(reduce):
    for quality in range(1, 101):
        record = jpeg.encode(picture(161, 175, quality), quality)
        np.testing.assert_array_equal(jpeg.decode_marked(record, None, reduce), SPEC.decode(record, reduce))


def test_a_frame_of_several_bands_decodes():
    record = jpeg.encode(picture(720, 1290), 90)
    np.testing.assert_array_equal(jpeg.decode_marked(record), SPEC.decode(record))


@given(st.integers(160, 200), st.integers(160, 300), st.integers(1, 100))
def test_markers_leave_flow_as_it_is_without_them_and_pil_reads_it(height, width, quality):
    levels = picture(height, width, quality).transpose(2, 0, 1)[:2]
    padded = np.pad(levels, ((0, 0), (0, -height % 8), (0, 0)), "edge").reshape(-1, width, 1)
    plain = simplejpeg.encode_jpeg(np.ascontiguousarray(padded), quality, "GRAY", "Gray", fastdct=False)
    expected, record = np.asarray(Image.open(io.BytesIO(plain))), codec.encode(levels, quality)
    np.testing.assert_array_equal(jpeg.decode_marked(record, channels=1), expected)
    np.testing.assert_array_equal(Image.open(io.BytesIO(record)), expected)
    for each in (record, plain + record[-1:]):
        np.testing.assert_array_equal(codec.decode(each), expected.reshape(2, -1, width)[:, :height])


def test_threads_do_not_disturb_each_other():
    records = [jpeg.encode(picture(160, 192, seed), 90) for seed in range(8)] * 10
    with ThreadPoolExecutor(4) as pool:
        decoded = list(pool.map(jpeg.decode_marked, records))
    np.testing.assert_array_equal(decoded, [SPEC.decode(record) for record in records])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda record: record[:-5000], "restart markers"),
        (lambda record: record.replace(b"\xff\xd3", b"\xff\xd4"), "restart markers"),
        (lambda record: record.replace(b"\xff\xd3", b"\0\0\xff\xd3"), "restart markers"),
        (lambda record: record.replace(b"\x01\x22\x00", b"\x01\x11\x00", 1), "another kind"),
        (lambda record: record.replace(b"\x08\x00\xa0", b"\x08\x70\x00", 1), "over the limit"),
        (lambda record: record.replace(b"\x08\x00\xa0", b"\x08\x00\x50", 1), "do not hold the crop"),
        (lambda record: record.replace(b"\xff\xdb", b"\xff\xe1", 1), "incomplete"),
    ],
)
def test_a_damaged_record_is_refused_and_leaves_no_trace(damage, cause):
    record, other = (jpeg.encode(each, 90) for each in (picture(160, 192), np.full((160, 192, 3), 9, np.uint8)))
    with pytest.raises(ValueError, match=cause):
        SPEC.decode_crop(damage(record), WHOLE)
    assert (SPEC.decode_crop(other, WHOLE) == 9).all()


def test_any_damage_gives_a_picture_or_a_value_error():
    rng, record, refused = np.random.default_rng(0), jpeg.encode(picture(160, 192), 50), 0
    for turn in range(600):
        damaged = np.frombuffer(record, np.uint8).copy()
        damaged[rng.integers(len(record) if turn % 8 else 640, size=2)] = rng.integers(256, size=2)
        try:
            assert SPEC.decode_crop(damaged.tobytes(), WHOLE).shape == (160, 192, 3)
        except ValueError:
            refused += 1
    assert 100 < refused < 600


@given(st.binary(max_size=300), st.integers(0, 255))
def test_no_data_leads_huffman_decoding_out_of_its_arrays(start, filler):
    """The kernel runs as Python here, where NumPy checks each index."""
    record = jpeg.encode(picture(160, 176), 90)
    codes, plan = parse(record[: record.index(b"\xff\xda") + 14]).codes, huffman.cell_plan(True, 1)
    data = start.ljust(huffman.RUN + huffman.MOST_BYTES * 384, bytes([filler]))

    def bits_from(data, bit):
        return np.frombuffer(data, ">u8", 1, bit // 8)[0] << np.uint64(bit % 8)

    blocks, compiled = np.zeros(384, np.int64), np.zeros(384, np.int16)
    with pytest.MonkeyPatch.context() as patch:
        huffman.decode_cells(np.frombuffer(data, np.uint8).copy(), np.zeros(4, np.intp), codes, plan, compiled)
        patch.setattr(huffman, "_bits_from", bits_from)
        assert not huffman.decode_cells.py_func(data, np.zeros(4, np.intp), codes, plan, blocks)
    np.testing.assert_array_equal(compiled, blocks.astype(np.int16))
