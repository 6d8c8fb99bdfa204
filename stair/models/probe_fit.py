"""Fitting a linear probe to frozen features, and finding from the training videos alone how far to believe it.

In a few recordings the room gives the class away, and ordinary cross-validation is fooled too, because every held-out
clip has a twin among the rest. So three things limit the probe: whether its skill carries over to other scenes,
whether there were other scenes to try that on, and how far a new picture lies from those that it has seen.
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist

from stair.models.ridge import Floats, Labels, dealt_folds, fit_ridge, held_out_scores
from two_stream.fusion import calibrate

LANDMARKS = 1024  # training frames whose features the model keeps
LEAST_TRUST = 0.01  # no say in the vote, yet the probe's own ranking can still be scored
CARRIES_OVER = (0.2, 0.6)  # the share of its skill that it keeps in other scenes, for no trust and for full trust
VARIED = (0.11, 0.17)  # cosine distances between a class's videos, for one scene and for many
DOUBT = 0.2  # with one scene, the share of its belief that is spread over all classes
EVENING_ROUNDS = 200


class ProbeFit(NamedTuple):
    weights: Floats  # (classes, width)
    biases: Floats
    confusion: Floats  # (classes, classes): how a belief in one class is shared with those that look the same
    landmarks: Floats  # (LANDMARKS, width)
    reach: float  # the cosine distance from the nearest landmark up to which it was tested
    within_scenes: float  # held-out accuracy, as the mean over the classes
    across_scenes: float
    trust: float  # from whether its skill carries over
    variety: float  # 0 if each class has one scene, and 1 if it has many


def fit_probe(features: Floats, labels: Labels, n_classes: int, rng: np.random.Generator) -> ProbeFit:
    """`features` are unit vectors (videos, frames, width)."""
    scenes = scene_folds(features.mean(axis=1), labels)
    usual, strict = (held_out_scores(features, labels, folds) for folds in (dealt_folds(labels), scenes))
    present = np.unique(labels)
    within, across = (np.mean([(s[labels == c].argmax(axis=1) == c).mean() for c in present]) for s in (usual, strict))
    chance = 1 / len(present)
    trust = float(np.interp((across - chance) / max(within - chance, chance), CARRIES_OVER, (LEAST_TRUST, 1)))
    scale = trust * calibrate(usual.astype(float), labels)
    weights, biases = fit_ridge(features, labels, n_classes)

    counts = np.eye(n_classes)
    np.add.at(counts, (labels, usual.argmax(axis=1)), 1)
    counts += counts.T
    variety = float(np.interp(spread(features.mean(axis=1), labels), VARIED, (0, 1)))
    # Without variety, the odds are so capped that appearance settles only what motion leaves open.
    doubt = DOUBT * (1 - variety)
    confusion = ((1 - doubt) * _shares(counts) + doubt / n_classes) ** (0.5 + 0.5 * variety)

    rows = rng.permutation(features.shape[0] * features.shape[1])[:LANDMARKS]
    landmarks, videos = features.reshape(-1, features.shape[2])[rows], rows // features.shape[1]
    nearest = np.where(videos[:, None] != videos, landmarks @ landmarks.T, -1).max(axis=1)
    return ProbeFit(
        scale * weights,
        scale * biases,
        _even(confusion),
        np.resize(landmarks, (LANDMARKS, features.shape[2])),
        max(float(np.percentile(1 - nearest, 95)), 1e-3),
        float(within),
        float(across),
        trust,
        variety,
    )


def _shares(counts: Floats) -> Floats:
    return counts / counts.sum(axis=1, keepdims=True)


def _even(confusion: Floats) -> Floats:
    """With rows and columns that sum to 1, by Sinkhorn's rule. A belief that favours no class then stays so."""
    for _ in range(EVENING_ROUNDS):
        confusion = _shares(_shares(confusion.T).T)
    return confusion


def spread(features: Floats, labels: Labels) -> float:
    """The median distance between two videos of a class, in the median class."""
    classes = np.flatnonzero(np.bincount(labels) > 1)
    return float(np.median([np.median(pdist(features[labels == c], "cosine")) for c in classes] or 0))


def scene_folds(features: Floats, labels: Labels) -> Labels:
    """0 or 1 for each video: every class is split into the two groups that look least alike."""
    folds = np.zeros(len(labels), int)
    for label in np.flatnonzero(np.bincount(labels) > 1):
        folds[labels == label] = fcluster(linkage(features[labels == label], "ward"), 2, "maxclust") - 1
    return folds
