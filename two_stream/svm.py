"""The linear SVM of Crammer and Singer (2001) with C = 1, by the dual coordinate descent of Keerthi et al. (2008).

It finds the same optimum as LIBLINEAR, which looks at every class of every video in a loop and takes minutes for a
thousand classes. Here one matrix product finds the few classes that contest each video, and the loop sees only those.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stair_core.jit import kernel

NEW_RIVALS = 6  # that a video takes on in one round
PASSES = 15  # over the videos, in one round


def crammer_singer(features: NDArray[np.float64], labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The weights (classes, features) and the biases. Labels count from 0. As in LIBLINEAR, biases are regularised."""
    x, videos = np.hstack([features, np.ones((len(features), 1))], dtype=np.float32), np.arange(len(labels))
    own = labels[:, None] == np.arange(labels.max() + 1)  # (videos, classes); also each dual's upper bound
    duals, weights = np.zeros(own.shape, np.float32), np.zeros((own.shape[1], x.shape[1]), np.float32)
    rng, descend = np.random.default_rng(0), kernel(_descend, fastmath=True)
    tolerance = np.clip(1e-6 * len(x), 1e-5, 1e-2)  # of the margins: few videos cost nothing to fit exactly
    for _ in range(1000):
        gradients = x @ weights.T + ~own
        lowest = np.where(duals < own, gradients, np.inf).min(axis=1)
        if (gradients.max(axis=1) - lowest).max() < tolerance:
            break
        contested = own | (duals != 0)
        gradients[contested] = -np.inf
        for _ in range(NEW_RIVALS):
            rivals = gradients.argmax(axis=1)
            contested[videos, rivals] |= gradients[videos, rivals] > lowest - 0.1
            gradients[videos, rivals] = -np.inf
        counts = contested.sum(axis=1)
        starts, classes = np.append(0, counts.cumsum()), contested.nonzero()[1]
        for _ in range(PASSES):
            descend(x, labels, rng.permutation(videos[counts > 1]), starts, classes, duals, weights)
    return weights[:, :-1].astype(float), weights[:, -1].astype(float)


def _descend(x: Any, labels: Any, order: Any, starts: Any, classes: Any, duals: Any, weights: Any) -> None:
    """For each video in turn, set the duals of its classes to their optimum, and let the weights follow."""
    base, tops = np.empty(len(weights)), np.empty(len(weights))
    for i in order:
        row, own, norm = x[i], classes[starts[i] : starts[i + 1]], np.float32(0)
        for value in row:
            norm += value * value
        for k, m in enumerate(own):
            margin = np.float32(0)
            for j in range(len(row)):
                margin += weights[m, j] * row[j]
            base[k] = margin + (m != labels[i]) - norm * duals[i, m]
            tops[k] = base[k] + norm * (m == labels[i])
        # The level at which the duals add up to zero, by Michelot's (1986) iteration.
        level, count = -1e30, 0
        while True:
            total, above = -float(norm), 0
            for top in tops[: len(own)]:
                if top > level:
                    total, above = total + top, above + 1
            if above == count:
                break
            level, count = max(level, total / above), above
        for k, m in enumerate(own):
            dual = np.float32(min(1.0 * (m == labels[i]), (level - base[k]) / norm))
            step = dual - duals[i, m]
            if step != 0:
                duals[i, m] = dual
                for j in range(len(row)):
                    weights[m, j] += step * row[j]
