"""The probe and the mirror test, on features whose make-up is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from stair.models.mirroring import mirror_pairs
from stair.models.probe import Doubt
from stair.models.probe_fit import fit_probe
from stair.models.ridge import fit_ridge
from stair.models.siglip import WIDTH

CLASSES, VIDEOS = 4, 24
LABELS = np.arange(CLASSES).repeat(VIDEOS)


def filmed(rng, things, scenes):
    """Unit features (videos, 2, width): what all pictures share, the class's thing, the video's scene, and noise."""
    parts = 1.5 * np.ones(WIDTH) + things[LABELS] + scenes
    features = parts[:, None] + 0.2 * rng.standard_normal((len(LABELS), 2, WIDTH))
    return (features / np.linalg.norm(features, axis=-1, keepdims=True)).astype(np.float32)


def believed(fit, features):
    doubt = Doubt(CLASSES)
    for name in ("confusion", "landmarks", "reach"):
        getattr(doubt, name).array[...] = getattr(fit, name)
    rows = features[:, 0]
    return np.exp(doubt((rows @ fit.weights.T + fit.biases).astype(np.float32), rows).array)


def test_things_seen_in_many_rooms_are_believed_in_new_ones():
    rng = np.random.default_rng(0)
    things = 0.4 * rng.standard_normal((CLASSES, WIDTH))
    train, new = (filmed(rng, things, 0.8 * rng.standard_normal((len(LABELS), WIDTH))) for _ in range(2))
    probabilities = believed(fit_probe(train, LABELS, CLASSES, rng), new)
    assert np.median(probabilities[np.arange(len(LABELS)), LABELS]) > 0.95


@pytest.mark.parametrize("rooms", [1, 2])
def test_rooms_that_give_the_class_away_are_not_believed_in_new_ones(rooms):
    rng = np.random.default_rng(0)
    nothing, scenes = np.zeros((CLASSES, WIDTH)), rng.standard_normal((CLASSES * rooms, WIDTH))
    fit = fit_probe(filmed(rng, nothing, scenes.repeat(VIDEOS // rooms, axis=0)), LABELS, CLASSES, rng)
    assert fit.within_scenes == 1
    similar = 0.7 * scenes[rng.integers(len(scenes), size=len(LABELS))] + 0.7 * rng.standard_normal(WIDTH)
    assert believed(fit, filmed(rng, nothing, similar)).max() < 0.27


def test_a_probe_with_no_opinion_favours_no_class_however_unequal_they_are():
    rng = np.random.default_rng(0)
    things = 0.4 * rng.standard_normal((CLASSES, WIDTH))
    things[1] = things[0]
    chosen = (LABELS != 1) | (np.arange(len(LABELS)) % 4 == 0)
    features = filmed(rng, things, 0.8 * rng.standard_normal((len(LABELS), WIDTH)))
    fit = fit_probe(features[chosen], LABELS[chosen], CLASSES, rng)
    silent = fit._replace(weights=0 * fit.weights, biases=0 * fit.biases)
    np.testing.assert_allclose(believed(silent, features), 1 / CLASSES, atol=1e-3)


def test_classes_that_look_the_same_get_even_odds():
    rng = np.random.default_rng(0)
    things = 0.4 * rng.standard_normal((CLASSES, WIDTH))
    things[1] = things[0]
    train, new = (filmed(rng, things, 0.8 * rng.standard_normal((len(LABELS), WIDTH))) for _ in range(2))
    probabilities = believed(fit_probe(train, LABELS, CLASSES, rng), new)[LABELS < 2]
    assert abs(np.log(probabilities[:, 0] / probabilities[:, 1])).max() < 1


@given(st.lists(st.integers(0, 3), min_size=2, max_size=12), st.integers(0, 99))
def test_any_few_videos_give_a_finite_probe(labels, seed):
    rng = np.random.default_rng(seed)
    features = rng.integers(1, 3, (len(labels), 2, 3)).astype(float)
    features /= np.linalg.norm(features, axis=-1, keepdims=True)
    labels[:2] = 0, 2
    assert all(np.isfinite(part).all() for part in fit_probe(features, np.array(labels), 5, rng))


def test_ridge_equals_scikit_learns():
    rng = np.random.default_rng(0)
    rows, labels = rng.standard_normal((30, 8)), np.repeat([0, 1, 2], [5, 10, 15])
    shares = 10 / np.bincount(labels)[labels]
    penalty = np.average(np.square(rows - np.average(rows, 0, shares)).sum(axis=1), weights=shares)
    reference = Ridge(penalty).fit(rows, np.eye(3)[labels], shares)
    weights, biases = fit_ridge(rows[:, None], labels, 3)
    np.testing.assert_allclose(np.c_[weights, biases], np.c_[reference.coef_, reference.intercept_], atol=1e-9)


def test_only_classes_that_swap_are_a_mirror_pair():
    # Classes 0 and 1 swap, and 2 is symmetric. Class 3 was filmed from one side, and its mirror image is no class.
    plain, mirrored = np.eye(6)[[0, 1, 2, 3]], np.eye(6)[[1, 0, 2, 5]]
    noise = 0.1 * np.random.default_rng(0).standard_normal((len(LABELS), 2, 6))
    assert mirror_pairs(np.stack([plain, mirrored], axis=1)[LABELS] + noise, LABELS) == [(0, 1)]
