"""The codec, the stream, and the colours."""

import dataclasses
import json
import pickle
import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flow
from benchmarks.flow_scenes import Scene, endpoint_error, render
from flow import codec, colours
from flow.spec import FlowSpec
from stair.catalogue import RECIPES
from stair_core.errors import StairError
from stair_core.pack import write_pack
from stair_core.settings import changed, restored
from stair_core.streams import FrameSpec, stream_fields, stream_key


def test_levels():
    values = np.array([-99, -20, -0.08, -0.07, 0, 0.07, 0.08, 10.05, 20, 99], np.float32)
    assert codec.quantise(values, 20).tolist() == [1, 1, 127, 128, 128, 128, 129, 192, 255, 255]


@given(st.floats(-1, 1), st.floats(0.5, 100))
def test_quantising_loses_half_a_level_at_most(share, bound):
    value = np.array([share * bound], np.float32)
    assert abs(codec.dequantise(codec.quantise(value, bound), bound) - value) <= bound / 254 * 1.001


@given(st.integers(1, 40), st.integers(1, 40))
def test_dx_never_leaks_into_dy(height, width):
    levels = np.full((2, height, width), codec.ZERO, np.uint8)
    levels[0] = np.random.default_rng(0).integers(1, 256, (height, width))
    decoded = codec.decode(codec.encode(levels, 100))
    assert decoded.shape == levels.shape
    assert np.abs(decoded[0] - levels[0].astype(int)).max() <= 2
    assert (decoded[1] == codec.ZERO).all()


def test_a_record_is_a_jpeg_of_the_flow():
    frames, truth = render(Scene((60, 80), shift=5, turn=3), 0)
    (record,) = FlowSpec(bound=10).encode(frames)
    image = cv2.imdecode(np.frombuffer(record, np.uint8), cv2.IMREAD_UNCHANGED)
    assert endpoint_error((np.dstack([image[:60], image[64:124]]) - 128.0) * 10 / 127, truth) < 0.15


@pytest.mark.parametrize(("frames", "records"), [(1, 1), (2, 1), (5, 4)])
def test_still_frames_give_records_of_exact_zero(frames, records):
    spec, frame = FlowSpec(), np.random.default_rng(0).integers(0, 256, (21, 30, 3), np.uint8)
    decoded = [spec.decode(record) for record in spec.encode(iter([frame] * frames))]
    np.testing.assert_array_equal(decoded, np.full((records, 2, 21, 30), 128))


@pytest.mark.parametrize("record", [b"", b"junk", next(FrameSpec().encode([np.zeros((16, 16, 3), np.uint8)]))])
def test_a_foreign_record_is_refused(record):
    with pytest.raises(ValueError):
        FlowSpec().decode(record)


def test_the_key_covers_all_that_changes_the_bytes(monkeypatch):
    spec = FlowSpec()
    specs = [spec, FlowSpec(FrameSpec(128)), FlowSpec(bound=15), FlowSpec(quality=80)]
    specs.append(dataclasses.replace(spec, method="tvl1"))
    monkeypatch.setitem(flow.METHODS, "brox", flow.Brox(alpha=1))
    assert len({stream_key(each) for each in [*specs, FlowSpec()]}) == 6
    assert pickle.loads(pickle.dumps(spec)) == spec


def test_caches_of_the_first_release_keep_their_keys():
    specs = FlowSpec(), FlowSpec(method="tvl1"), FlowSpec(method="tvl1-opencv")
    assert list(map(stream_key, specs)) == ["flow-47f91924ffad6370", "flow-47bfcbbbc1e68620", "flow-b1120161cdbba555"]


@pytest.mark.parametrize("method", flow.METHODS)
def test_a_recipe_takes_any_method_and_restores_it(method):
    stream = changed(RECIPES["temporal"], {"flow": method}, "the recipe").input.stream
    assert stream.settings == flow.METHODS[method]
    assert restored(stream, json.loads(json.dumps(stream_fields(stream)))) == stream


def test_reading_flow_needs_no_heavy_library():
    code = "import sys, flow.spec; sys.exit(bool({'numba', 'cupy', 'av', 'cv2'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_flo_files_from_opencv(tmp_path):
    field = np.arange(24, dtype=np.float32).reshape(3, 4, 2)
    cv2.writeOpticalFlow(str(tmp_path / "a.flo"), np.where(field == 5, np.float32(1e10), field))
    np.testing.assert_array_equal(list(flow.read(tmp_path / "a.flo")), [np.where(field == 5, np.nan, field)])


def test_what_is_not_flow_is_named(tmp_path):
    (tmp_path / "cut.flo").write_bytes(b"PIEH\3\0\0\0\3\0\0\0abc")
    (tmp_path / "empty.flo").touch()
    write_pack(tmp_path / "frames.pack", [b""], {"stream": "frames"})
    write_pack(tmp_path / "junk.pack", [b"junk"], {"stream": "flow", "spec": {"bound": 20}})
    for name in ("cut.flo", "empty.flo", "frames.pack", "junk.pack", "absent"):
        with pytest.raises(StairError, match=name):
            list(flow.read(tmp_path / name))


def test_colours_are_middleburys():
    field = np.array([[(0, 0), (2, 0), (1, 0), (9, 0), (0, 2), (-2, 0), (0, -2), (np.nan, 0)]], np.float32)
    white, red, pink, black = (255, 255, 255), (255, 0, 0), (255, 128, 128), (0, 0, 0)
    expected = [white, red, pink, red, (255, 234, 0), (0, 197, 255), (103, 0, 255), black]
    np.testing.assert_allclose(flow.colour(field, 2)[0], expected, atol=1)


def test_the_colour_scale_ignores_outliers_and_noise():
    field = np.full((20, 20, 2), (3, 4), np.float32)
    field[0, 0], field[0, 1] = 1000, np.nan
    assert colours.common_scale([field / 2, field]) == pytest.approx(5)
    assert flow.colour(field / 1000)[1:].min() > 250
