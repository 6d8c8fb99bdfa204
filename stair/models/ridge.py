"""Ridge regression onto class indicators: a classifier that is fitted in one step, so is cheap to cross-validate."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Labels = NDArray[np.integer[Any]]


def fit_ridge(features: Floats, labels: Labels, n_classes: int) -> tuple[Floats, Floats]:
    """The weights (classes, width) and biases for features (videos, views, width). Each class weighs the same."""
    rows, labels = features.reshape(-1, features.shape[-1]).astype(float), labels.repeat(features.shape[1])
    shares = 1 / np.bincount(labels)[labels]
    shares /= shares.mean()
    targets = np.eye(n_classes)[labels]
    centre, prior = np.average(rows, 0, shares), np.average(targets, 0, shares)
    rows -= centre
    scatter = (shares * rows.T) @ rows
    # The penalty is one row's mean squared length, so the features' scale does not matter.
    penalty = np.trace(scatter) / len(rows) + 1e-12
    weights = np.linalg.solve(scatter + penalty * np.eye(len(scatter)), (shares * rows.T) @ (targets - prior)).T
    return weights, prior - weights @ centre


def held_out_scores(features: Floats, labels: Labels, folds: Labels, shown: Floats | None = None) -> Floats:
    """(videos, classes), each from a fit to the other folds. `shown` is scored in place of the video's own features."""
    shown = features if shown is None else shown
    scores = np.zeros((len(labels), labels.max() + 1))
    for fold in np.unique(folds):
        if not (held := folds == fold).all():
            weights, biases = fit_ridge(features[~held], labels[~held], scores.shape[1])
            scores[held] = shown[held].mean(axis=1) @ weights.T + biases
    return scores


def dealt_folds(labels: Labels, count: int = 5) -> Labels:
    """Each class's videos are dealt round the folds."""
    folds = np.empty(len(labels), int)
    folds[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % count
    return folds
