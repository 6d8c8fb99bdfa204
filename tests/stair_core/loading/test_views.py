"""Views against PIL, and against motion that is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from stair.catalogue import RECIPES
from stair_core.cache.source import Source
from stair_core.loading.loader import read_views
from stair_core.loading.views import Box, View
from stair_core.models.network import Network
from tests.support.sources import HeldSource


class Pictures(Source):
    def __init__(self, pictures, size):
        self.pictures, self.shape = pictures, size

    def count(self, name):
        return len(self.pictures)

    def size(self, name):
        return self.shape

    def _decode(self, name, index, reduce):
        return self.pictures[index]


def smooth_frames(count, height=256, width=340):
    coarse = np.random.default_rng(0).integers(256, size=(count, 6, 8, 3), dtype=np.uint8)
    return [np.asarray(Image.fromarray(frame).resize((width, height), Image.Resampling.BICUBIC)) for frame in coarse]


def network_input(recipe, source, view, size=None):
    pixels, affine = read_views(recipe, source, [view], size or recipe.size)
    return recipe.input.channels_last(pixels)[0] * affine[0, 0] + affine[0, 1]


@given(st.integers(0, 1000))
def test_a_resnet_view_is_haras_crop(seed):
    recipe, frames = RECIPES["resnet3d"].changed({"frames": 2}), smooth_frames(3)
    source = HeldSource(frames, [recipe.input.stream])
    view = recipe.train_view(source, np.random.default_rng(seed))
    side = view.box.height * 256
    assert min(abs(side - 256 * scale) for scale in (1, 0.8409, 0.7071, 0.5946, 0.5)) < 0.05
    top, left = view.box.top * 256, view.box.left * 340
    places = [
        (down * (256 - side), across * (340 - side)) for down, across in ((0, 0), (0, 1), (1, 0), (1, 1), (0.5, 0.5))
    ]
    assert any((top, left) == pytest.approx(place) for place in places)
    for ours, frame in zip(network_input(recipe, source, view), frames[view.start :], strict=False):
        box = np.float32([left, top, left + side, top + side]).round(3).tolist()
        crop = np.asarray(Image.fromarray(frame).resize((112, 112), Image.Resampling.BILINEAR, box))
        expected = ((crop[:, ::-1] if view.flip else crop) - [114.7748, 107.7354, 99.475]) / [38.7569, 37.8825, 40.029]
        assert np.abs(ours - expected).mean() < 0.06  # about two grey levels


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 1000))
def test_a_clip_has_consecutive_frames_and_loops_only_if_the_video_is_short(count, frames, seed):
    recipe = RECIPES["lrcn"].changed({"frames": frames, "size": 16, "mean": (0, 0, 0), "std": (1, 1, 1)})
    source = Pictures([np.full((20, 20, 3), i, np.uint8) for i in range(count)], (20, 20))
    for view in (recipe.train_view(source, np.random.default_rng(seed)), *recipe.test_views(source)):
        seen = network_input(recipe, source, view)[:, 0, 0, 0].tolist()
        assert seen == (list(range(count)) * frames)[view.start :][:frames]
        assert view.start == 0 or view.start + frames <= count


def test_the_test_protocols_take_the_views_that_the_sources_describe():
    source = Pictures([None] * 160, (256, 340))
    assert [view.start for view in RECIPES["resnet3d"].test_views(source)] == [0, 30, 60, 90, 120]
    assert [view.start for view in RECIPES["resnet3d"].validation_views(source)] == [0, 65, 130]
    assert [view.start for view in RECIPES["temporal"].test_views(source)] == np.linspace(0, 150, 25).round().tolist()
    assert (RECIPES["spatial"].test_size, len(RECIPES["spatial"].test_views(source))) == (256, 25)


def test_flow_loses_its_mean_and_is_stretched_and_mirrored_with_its_picture():
    recipe = RECIPES["temporal"].changed({"frames": 2, "flow_gain": 1})
    motion = np.zeros((2, 256, 512))
    motion[0, :, :256], motion[0, :, 256:], motion[1, :128] = 10, 2, 8  # means 6 and 4
    source = Pictures([(128 + np.round(127 * motion / 20)).astype(np.uint8)] * 2, (256, 512))
    corner = Box(0, 0, 0.875, 0.875)
    plain, flipped = (network_input(recipe, source, View(0, corner, flip)) for flip in (False, True))
    assert plain[0, 0] == pytest.approx([2, 4, 2, 4], abs=0.1)  # 512 columns became 256
    assert plain[-1, -1] == pytest.approx([-2, -4, -2, -4], abs=0.1)
    assert flipped == pytest.approx(plain[:, ::-1] * [-1, 1, -1, 1])


@pytest.mark.parametrize("name", ["spatial-small", "temporal-small"])
def test_the_ten_crops_are_the_corners_and_the_centre_each_way_round(name):
    recipe = RECIPES[name].changed({"size": 56})
    shape = (2, 64, 64) if name == "temporal-small" else (64, 64, 3)
    source = Pictures(np.random.default_rng(0).integers(256, size=(12, *shape), dtype=np.uint8), (64, 64))
    np.random.seed(0)
    network = Network(recipe, "abc")
    places = ((0, 0), (0, 8), (8, 0), (8, 8), (4, 4))
    views = [View(1, Box(y / 64, x / 64, 0.875, 0.875), flip) for y, x in places for flip in (False, True)]
    on_host = network.logits(read_views(recipe, source, views, 56))
    assert network.logits(read_views(recipe, source, [View(1)], 64)) == pytest.approx(on_host, abs=1e-5)
    assert np.ptp(on_host, axis=0).min() > 1e-3
