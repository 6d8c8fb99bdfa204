"""The streams and the motion network's views, on scenes whose motion is known."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flow.codec import ZERO, dequantise, quantise
from stair.models.recipes import MOTION
from stair.models.streams import LevelledFrames, camera_motion
from stair.models.views import follow_motion
from stair_core.cache.source import Source
from stair_core.loading.loader import read_views
from stair_core.loading.views import View, placed
from stair_core.streams import FrameSpec, stream_key
from tests.support.sources import HeldSource

STREAM = MOTION.input.stream


class Fields(Source):
    """Flow (T, 2, H, W) as the cache would give it."""

    def __init__(self, fields):
        self.levels = quantise(fields.astype(np.float32), STREAM.bound)

    def count(self, name):
        return len(self.levels)

    def size(self, name):
        return self.levels.shape[2:]

    def _decode(self, name, index, reduce):
        return self.levels[index]


def block(count=32, top=32, left=40, side=48, motion=(2, 1), drift=0):
    fields = np.zeros((count, 2, 128, 192), np.float32)
    for t, field in enumerate(fields):
        field[:, top : top + side, left + drift * t : left + drift * t + side] = np.reshape(motion, (2, 1, 1))
    return fields


def network_input(fields, view=View(0)):  # noqa: B008
    pixels, affine = read_views(MOTION, Fields(fields), [view], MOTION.size)
    return pixels[0] * affine[0, 0] + affine[0, 1]


def texture(seed, height, width):
    noise = np.random.default_rng(seed).uniform(0, 255, (height // 4, width // 4, 3))
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC).clip(0, 255)


def test_levelling_undoes_the_exposure():
    scene, spec = texture(0, 64, 64), LevelledFrames()
    bright, dim = (spec.level((scene * gain).round().astype(np.uint8)).astype(float) for gain in (1, 0.15))
    assert abs(bright - dim).mean() < 3
    assert dim.mean() == pytest.approx(spec.brightness, abs=2)
    assert stream_key(spec) != stream_key(FrameSpec())


@pytest.mark.parametrize("exposure", [1, 0.04])
def test_flow_finds_the_actor_in_any_light_while_the_camera_pans(exposure):
    room, actor, frames = texture(1, 128, 200), texture(2, 48, 32), []
    for t in range(2):
        frame = room[:, 3 * t : 160 + 3 * t].copy()
        frame[40 + 2 * t : 88 + 2 * t, 60 - 3 * t : 92 - 3 * t] = actor
        frames.append((frame * exposure).round().astype(np.uint8))
    with HeldSource(frames, [STREAM]) as source:
        field = dequantise(source.flow([0])[0], STREAM.bound)
    np.testing.assert_allclose(np.median(field[:, 46:82, 66:86], axis=(1, 2)), (0, 2), atol=0.3)
    assert abs(field[:, :, 110:150]).mean() < 0.1


@given(st.lists(st.floats(-1, 1), min_size=4, max_size=4))
def test_the_cameras_motion_ignores_an_actor(numbers):
    pan, tilt, roll, zoom = numbers
    y, x = np.mgrid[-64:64, -96:96] / 96
    camera = np.stack([5 * pan + zoom * x - roll * y, 5 * tilt + zoom * y + roll * x]).astype(np.float32)
    np.testing.assert_allclose(camera_motion(camera + block(1, motion=(4, -3))[0], 0.25), camera, atol=0.05)


def test_the_window_follows_the_actor():
    track = follow_motion(block(drift=3))
    np.testing.assert_allclose(track.down, 32 + 23.5, atol=1)
    np.testing.assert_allclose(track.across[8:-8], 40 + 23.5 + 3 * np.arange(8, 24), atol=4)
    assert 48 < track.side < 75
    still = follow_motion(np.zeros((3, 2, 9, 21), np.float32))
    np.testing.assert_allclose([still.down, still.across], [[4] * 3, [10] * 3])


def test_an_action_looks_the_same_near_and_far_and_anywhere():
    near = network_input(block(top=16, left=80, side=96, motion=(4, 2)))
    far = network_input(block(top=60, left=20, side=48, motion=(2, 1)))
    np.testing.assert_allclose(near[:, 8:24, 8:24], far[:, 8:24, 8:24], atol=0.07)
    dx, dy, speed = near[0, 16, 16]
    assert (dx, speed) == pytest.approx((2 * dy, 5**0.5 * dy), abs=0.1)
    assert dy > 1
    assert not far[:, 0, 0].any()


def test_a_flip_mirrors_the_picture_and_turns_dx_round():
    fields = block() + block(side=16, motion=(1, -3))
    box = placed(1.2, 0.9, 0.3, 0.8)
    plain, flipped = (network_input(fields, View(0, box, flip)) for flip in (False, True))
    np.testing.assert_allclose(flipped, plain[:, :, ::-1] * MOTION.input.mirror_signs, atol=0.07)
    assert abs(flipped - plain * MOTION.input.mirror_signs).max() > 1


def test_a_short_video_is_padded_with_stillness_and_pace_shortens_it():
    def moving(view):
        return np.flatnonzero(network_input(block(10), view)[:, 16, 16, 2]).tolist()

    assert moving(View(-4)) == list(range(4, 14))
    assert moving(View(0, pace=2)) == list(range(5))


@given(st.integers(1, 200), st.integers(0, 2**32))
def test_views_of_any_length_of_video(count, seed):
    source = Fields(np.random.default_rng(seed).normal(0, 2, (count, 2, 5, 9)))
    seen = {index for view in MOTION.test_views(source) for index in MOTION.input.indices(source, view)}
    assert seen >= set(range(count))
    view = MOTION.train_view(source, np.random.default_rng(seed))
    inside = [index for index in MOTION.input.indices(source, view) if 0 <= index < count]
    assert len(inside) >= min(0.8 * count - 1, MOTION.frames - 1)
    assert (read_views(MOTION, source, [view], 16).pixels[..., 2] >= ZERO).all()


def test_the_window_takes_one_of_two_people_who_are_far_apart():
    fields = np.zeros((8, 2, 32, 80), np.float32)
    fields[:, 0, 10:22, 8:14], fields[:, 1, 10:22, 60:66] = 1.0, 1.2
    track = follow_motion(fields)
    assert track.across == pytest.approx(62.5, abs=1) and track.side < 20
    fields[:, 0, 10:22, 52:58] = 1.2  # another arm of the same person
    assert follow_motion(fields).across == pytest.approx(58.5, abs=1)
