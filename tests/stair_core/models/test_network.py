import dataclasses
import subprocess
import sys

import numpy as np
import pytest

import stair
from flow.settings import METHODS
from stair.catalogue import RECIPES, load_classifier
from stair_core.loading.loader import read_views
from stair_core.models.network import Network
from stair_core.models.recipe import Recipe
from stair_core.streams import FrameSpec, stream_key
from tests.support.commands import TINY, moving_square
from tests.support.sources import HeldSource

FRAMES = np.array(list(moving_square((0, 2), seed=0)))


@pytest.mark.parametrize("kind", ["resnet3d", "lrcn", "spatial"])
def test_features_are_what_the_last_layer_scores(kind, runs):
    network = load_classifier(runs / kind)
    with HeldSource(FRAMES, network.streams) as source:
        features, scores = network.view_features(source), network.score_views(source)
        np.testing.assert_array_equal(network.features(source), features.mean(axis=0))
    odds = np.exp(features @ network.link.fc.W.array.T + network.link.fc.b.array)
    np.testing.assert_allclose(odds / odds.sum(axis=1, keepdims=True), scores, rtol=1e-4)


def test_a_fusions_features_and_link_are_its_streams(runs):
    fused, spatial, temporal = (stair.load(runs / name) for name in ("two-stream", "spatial", "temporal"))
    np.testing.assert_array_equal(fused.features(FRAMES), np.r_[spatial.features(FRAMES), temporal.features(FRAMES)])
    np.testing.assert_array_equal(fused.link.temporal.fc.W.array, temporal.link.fc.W.array)


def test_a_stored_model_keeps_its_input_when_the_defaults_change(runs, monkeypatch):
    before = stair.load(runs / "temporal")
    expected = before.predict(FRAMES).probabilities
    monkeypatch.setitem(METHODS, "tvl1", dataclasses.replace(METHODS["tvl1"], warps=1, iterations=1))
    monkeypatch.setattr(Recipe, "frame_spec", FrameSpec(short_side=48, quality=20))
    after = stair.load(runs / "temporal")
    assert stream_key(after.classifier.streams[0]) == stream_key(before.classifier.streams[0])
    np.testing.assert_array_equal(after.predict(FRAMES).probabilities, expected)


@pytest.mark.parametrize("name", TINY)
def test_without_flip_no_view_is_mirrored(name):
    recipe = RECIPES[name].changed(TINY[name] | {"short_side": 32})
    unflipped = recipe.changed({"flip": "false"})
    with HeldSource(FRAMES, [recipe.input.stream]) as source:
        for each, flips in ((recipe, {False, True}), (unflipped, {False})):
            assert {each.train_view(source, np.random.default_rng(seed)).flip for seed in range(20)} == flips
        batch = read_views(recipe, source, recipe.test_views(source)[:1], recipe.test_size)
    usual, plain = (Network(each, "ab").normalized(batch) for each in (recipe, unflipped))
    np.testing.assert_array_equal(plain, usual[::2])  # of ten crops, every second is a mirror's


@pytest.mark.skipif(sys.platform != "linux", reason="it is glibc's allocator that the command line sets")
def test_predicting_leaves_the_allocator_alone(runs):
    code = f"""
import numpy as np, psutil, stair
stair.load({str(runs / "resnet3d")!r}).predict(np.zeros((4, 32, 32, 3), np.uint8))
before = psutil.Process().memory_info().rss
np.ones(200_000_000, np.uint8)
assert psutil.Process().memory_info().rss - before < 50e6
"""
    subprocess.run([sys.executable, "-c", code], check=True)
