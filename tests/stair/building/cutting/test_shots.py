"""Cuts and fades that were made here, and those in real footage."""

import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stair.building.cutting.shots import BLOCK, CONTEXT, find_shots, stretches
from tests.support.edits import FPS, KINDS, edit, scene
from tests.support.videos import encode


def spans(found):
    whole = [stretch for stretch in found if stretch.is_whole]
    starts = [0, *(stretch.end for stretch in whole)]
    return [(start, stretch.end) for start, stretch in zip(starts, whole, strict=False) if not stretch.is_fade]


def shots_in(frames):
    grey = ((i / FPS, cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)) for i, frame in enumerate(frames))
    return spans(stretches(grey, FPS))


def small(seed, seconds):
    return scene(seed, seconds, size=(48, 64))


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(KINDS), st.integers(4, 60)), min_size=1, max_size=5), st.integers(0, 999))
@example([("wipe", 8), ("iris", 15), ("wipe", 40)], 0)
def test_each_shot_is_found_without_its_fades(joints, seed):
    truth = []
    found = shots_in(edit([small([seed, i], 10) for i in range(len(joints) + 1)], joints, truth))
    found = [(start, end) for start, end in found if end - start > 1]
    assert len(found) == len(truth)
    for (start, end), (true_start, true_end) in zip(found, truth, strict=True):
        assert true_start - 1e-6 < start < true_start + 1
        assert true_end - 1 < end < true_end + 1e-6


@pytest.mark.parametrize("frame", [1, BLOCK - 1, BLOCK, BLOCK + 1, BLOCK + CONTEXT - 1])
def test_a_cut_is_found_to_the_frame_wherever_a_block_ends(frame):
    frames = small(1, frame / FPS) + small(2, (BLOCK + CONTEXT - frame) / FPS)
    np.testing.assert_allclose(shots_in(frames), [(0, frame / FPS), (frame / FPS, len(frames) / FPS)])


def test_a_cut_is_found_in_the_dark_and_between_bars():
    frames = small(1, 2) + small(2, 2)
    dark = [frame // 12 for frame in frames]
    barred = [np.pad(cv2.resize(frame, (20, 48)), ((0, 0), (22, 22), (0, 0))) for frame in frames]
    assert shots_in(dark) == shots_in(barred) == [(0, 2), (2, 4)]


def test_a_pan_is_no_cut():
    assert shots_in([frame[:, i : i + 64] for i, frame in enumerate(scene(3, 6, size=(48, 256)))]) == [(0, 6)]


def test_somebody_who_walks_into_a_bare_room_is_no_wipe():
    wall = np.uint8(np.add.outer(np.linspace(110, 200, 48), np.linspace(0, 30, 64)))
    frames = np.tile(wall[..., None], (6 * FPS, 1, 1, 3))
    coat = np.random.default_rng(0).integers(90, size=(48, 24, 1))
    for frame, width in zip(frames, np.clip(np.arange(len(frames)) - 60, 0, 24), strict=True):
        frame[:, :width] = coat[:, 24 - width :]
    assert shots_in(frames) == [(0, 6)]


def test_a_flash_and_a_lamp_are_no_cuts():
    frames = small(3, 6)
    frames[40] = cv2.add(frames[40], np.full_like(frames[40], 60))
    frames[90:] = [frame // 2 for frame in frames[90:]]
    assert shots_in(frames) == [(0, 6)]


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv444p", "yuv420p10le"])
def test_pixel_formats_and_odd_widths(tmp_path, pix_fmt):
    path = encode(tmp_path / "a.mkv", scene(1, 1, size=(50, 70)) + scene(2, 1, size=(50, 70)), pix_fmt=pix_fmt)
    np.testing.assert_allclose(spans(find_shots(path)), [(0, 1), (1, 2)])


def test_a_film_with_a_variable_frame_rate(real_data):
    found = spans(find_shots(real_data / "footage/cuts/goldeneye-vfr-drop3.mp4"))
    np.testing.assert_allclose([start for start, _ in found], [0, 90 / 23.976, 210 / 23.976], atol=0.05)
