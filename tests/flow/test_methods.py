import dataclasses
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core import codegen

import flow
from benchmarks.flow_scenes import Scene, endpoint_error, render
from flow import fields
from flow.kernels.cpu import Cpu
from flow.kernels.pixel import LANES
from stair_core.errors import UsageError
from stair_core.settings import changed

every_method = pytest.mark.parametrize("method", flow.METHODS)


@pytest.mark.parametrize("size", [(97, 131), (64, 48), (18, 23)])
def test_tvl1_opencv_gives_opencvs_flow(size):
    frames, _ = render(Scene(size, layers=2, shift=3, turn=2), 0)
    expected = cv2.optflow.DualTVL1OpticalFlow_create().calc(*frames, None)
    assert endpoint_error(flow.compute(frames, "tvl1-opencv")[0], expected) < 0.01


@pytest.mark.parametrize("method", ["accurate", "fast", "tvl1", "brox"])
@pytest.mark.parametrize(
    ("scene", "limit"),
    [
        (Scene(shift=0.4), 0.1),
        (Scene(shift=30), 0.15),
        (Scene(turn=5), 0.15),
        (Scene(zoom=0.05), 0.15),
        (Scene(layers=3, shift=6, turn=2), 0.35),
    ],
)
def test_known_motion(method, scene, limit):
    frames, truth = render(scene, 7)
    assert endpoint_error(flow.compute(frames, method)[0], truth) < limit


@pytest.mark.parametrize("method", ["accurate", "fast", "brox", flow.TVL1(flatten=0.8)])
def test_changing_light(method):
    frames, truth = render(Scene(shift=3, brighter=0.1), 7)
    assert endpoint_error(flow.compute(frames, method)[0], truth) < 0.15


@pytest.mark.parametrize(("method", "limit"), [("accurate", 0.27), ("fast", 0.4), ("tvl1", 0.38), ("brox", 0.31)])
def test_middlebury(real_data, method, limit):
    errors = []
    for folder in (real_data / "middlebury").iterdir():
        frames = [cv2.imread(str(folder / name))[..., ::-1] for name in ("frame10.png", "frame11.png")]
        errors.append(endpoint_error(flow.compute(frames, method)[0], next(flow.read(folder / "flow10.flo"))))
    assert len(errors) == 8
    assert np.mean(errors) <= limit


def test_the_default_method_has_sharper_outlines_than_brox():
    pairs = [render(Scene((120, 160), layers=3, shift=6), seed) for seed in range(4)]
    default = sum(endpoint_error(flow.compute(frames)[0], truth) for frames, truth in pairs)
    assert default < 0.9 * sum(endpoint_error(flow.compute(frames, "brox")[0], truth) for frames, truth in pairs)


def test_the_default_method_follows_a_thin_limb():
    frames, _ = render(Scene((80, 100)), 0)
    limb = render(Scene((40, 5)), 1)[0][0] // 4 + 190
    frames[0, 20:60, 50:55] = frames[1, 21:61, 53:58] = limb
    assert endpoint_error(flow.compute(frames)[0, 20:60, 50:55], np.float32([3, 1])) < 0.5


@pytest.mark.parametrize("size", [(12, 50), (45, 61)], ids=["too small to halve", "odd"])
def test_fast_measures_in_the_frames_own_pixels(size):
    frames, truth = render(Scene(size, shift=2, noise=0), 0)
    assert endpoint_error(flow.compute(frames, "fast")[0], truth) < 0.2


@pytest.mark.skipif(LANES == 8, reason="this processor has only one width")
def test_narrower_vectors_give_the_same_flow(tmp_path):
    frames, _ = render(Scene((45, 77), layers=1, shift=3), 0)
    np.save(tmp_path / "frames.npy", frames)
    code = """import sys, flow, flow.kernels.pixel, numpy as np
assert flow.kernels.pixel.LANES == 8
np.save(sys.argv[1], flow.compute(np.load(sys.argv[1])))"""
    narrow = {"NUMBA_CPU_FEATURES": codegen.get_host_cpu_features().replace("+avx512", "-avx512")}
    subprocess.run([sys.executable, "-c", code, tmp_path / "frames.npy"], env=os.environ | narrow, check=True)
    assert endpoint_error(np.load(tmp_path / "frames.npy"), flow.compute(frames)) < 1e-4


@every_method
def test_zero_motion_is_exactly_zero(method):
    frame = render(Scene((50, 70)), 0)[0][0]
    assert not flow.compute([frame, frame], method).any()


@every_method
@pytest.mark.parametrize("levels", [(0, 0), (255, 255), (0, 255), (90, 100)])
def test_flat_frames_have_no_motion(method, levels):
    assert np.abs(flow.compute([np.full((40, 50), level, np.uint8) for level in levels], method)).max() < 0.01


@every_method
@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 4))
def test_tiny_frames_give_one_finite_field_fewer(method, height, width, count):
    result = flow.compute(np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8), method)
    assert (result.shape, result.dtype) == ((count - 1, height, width, 2), np.float32)
    assert np.isfinite(result).all()


@every_method
@pytest.mark.parametrize(("batch", "threads"), [(1, "1"), (1, "3"), (10**6, "2")])
def test_a_pair_depends_on_no_batch_or_thread(method, batch, threads, monkeypatch):
    frames = np.concatenate([render(Scene((37, 45), layers=1, shift=seed), seed)[0] for seed in range(4)])
    alone = [flow.compute(frames[index : index + 2], method)[0] for index in range(7)]
    monkeypatch.setattr(fields, "CPU_BATCH", batch)
    monkeypatch.setattr(Cpu, "together", 1200)  # so that the pairs part at several levels
    monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
    np.testing.assert_array_equal(list(flow.stream(iter(frames), method)), alone)


def test_a_stream_reads_only_a_little_ahead(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    frames = iter([np.zeros((256, 340), np.uint8)] * 1000)
    next(flow.stream(frames))
    assert len(list(frames)) > 950


def test_frames_may_be_rgb_grey_or_one_reused_buffer():
    rgb = np.stack([render(Scene((30, 40), shift=1), seed)[0] for seed in range(3)], axis=-1)
    grey = np.rint(rgb @ [0.299, 0.587, 0.114]).astype(np.uint8)

    def reusing():
        buffer = np.empty_like(grey[0])
        for buffer[:] in grey:
            yield buffer

    assert endpoint_error(flow.compute(rgb, "brox"), flow.compute(grey, "brox")) < 0.005
    np.testing.assert_array_equal(flow.compute(reusing()), flow.compute(grey))


@pytest.mark.parametrize("method", ["accurate", "tvl1", "brox"])
def test_mirrored_and_resized_frames_give_mirrored_and_resized_flow(method):
    frames, _ = render(Scene((120, 160), shift=4, turn=3), 1)
    field = flow.compute(frames, method)[0]
    assert endpoint_error(flow.compute(frames[..., ::-1], method)[0], flow.mirror(field)) < 0.1
    for height, width in [(90, 80), (180, 140)]:
        resized = [cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA) for frame in frames]
        assert endpoint_error(flow.compute(resized, method)[0], flow.resize(field, height, width)) < 0.2


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([], "at least one frame"),
        (np.zeros((2, 8, 8)), "must be uint8"),
        (np.zeros((1, 8, 8)), "must be uint8"),
        (np.zeros((8, 8), np.uint8), "must be uint8"),
        (np.zeros((2, 8, 8, 4), np.uint8), "must be uint8"),
        (np.zeros((2, 0, 8), np.uint8), "must be uint8"),
        ([np.zeros((8, 8), np.uint8), np.zeros((8, 9), np.uint8)], "one size"),
    ],
)
def test_wrong_frames_are_refused(frames, message):
    with pytest.raises(UsageError, match=message):
        flow.compute(frames)


@pytest.mark.parametrize("method", ["tvl1", "brox", "accurate"])
def test_every_setting_has_an_effect(method):
    frames, settings = render(Scene((48, 64), layers=1, shift=3), 0)[0], flow.METHODS[method]
    usual = flow.compute(frames, settings)
    for name, value in dataclasses.asdict(settings).items():
        other = {bool: not value, int: 2, float: value * 0.9 or 0.5}[type(value)]
        other = {"epsilon": 0.3, "smallest": 30}.get(name, other)
        assert (flow.compute(frames, dataclasses.replace(settings, **{name: other})) != usual).any(), name


def test_settings_from_text():
    expected = flow.TVL1(lambda_=0.5, warps=7, median=False, epsilon=0.001)
    texts = {"lambda": ".5", "warps": "7", "median": "False", "epsilon": "1e-3"}
    assert changed(flow.TVL1(), texts, "tvl1") == expected


@pytest.mark.parametrize(
    "change", ["scale=1", "scale=nan", "warps=1.5", "warps=0", "warps=", "median=maybe", "alpha=1"]
)
def test_wrong_settings_are_named(change):
    with pytest.raises(UsageError, match=change.partition("=")[0]):
        changed(flow.TVL1(), dict([change.split("=")]), "tvl1")


def test_the_default_method_is_right_under_a_change_of_exposure():
    frames, truth = render(Scene((96, 128), shift=3), 0)
    darker = [frames[0], np.rint(0.9 * frames[1]).astype(np.uint8)]
    assert endpoint_error(flow.compute(darker)[0], truth) < 0.15


@pytest.mark.parametrize("function", [flow.compute, flow.stream])
def test_a_single_picture_is_not_taken_for_grey_frames(function):
    with pytest.raises(UsageError, match="single picture"):
        function(np.zeros((48, 64, 3), np.uint8))


def test_a_stack_is_resized_field_by_field():
    stack = np.arange(1, 7, dtype=np.float32).reshape(3, 1, 1, 2) * np.ones((10, 20, 1), np.float32)
    expected = np.broadcast_to(stack[:, :1, :1] * [2, 0.5], (3, 5, 40, 2))
    np.testing.assert_allclose(flow.resize(stack, 5, 40), expected, rtol=1e-6)
