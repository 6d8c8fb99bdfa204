"""Whether a mirror turns one class into another, as it does with walking left and walking right."""

import numpy as np

from flow.codec import ZERO
from stair.models.ridge import Floats, Labels, dealt_folds, held_out_scores
from stair_core.cache.source import Source
from stair_core.loading.loader import read_views
from stair_core.models.recipe import Recipe

SIZE = 12  # pixels across the window
GRID, SPANS = 3, 2  # cells across the window, and along the clip
MOST = 0.6  # of a class's videos


def describe(clips: Floats) -> Floats:
    """Motion clips (..., T, H, W, 3) as unit vectors: how much moves in each direction, in each cell and span."""
    vectors = clips[..., :2]
    amounts = np.concatenate([vectors, -vectors], axis=-1).clip(min=0)
    for axis, count in ((-4, SPANS), (-3, GRID), (-2, GRID)):
        amounts = np.stack([part.sum(axis) for part in np.array_split(amounts, count, axis)], axis)
    roots = np.sqrt(amounts.reshape(*clips.shape[:-4], -1))
    return roots / (np.linalg.norm(roots, axis=-1, keepdims=True) + 1e-9)


def describe_video(recipe: Recipe, source: Source) -> Floats:
    """(2, width): the middle clip of a motion recipe, as it is and in a mirror."""
    (view,) = recipe.validation_views(source)
    return describe(read_views(recipe, source, [view, view._replace(flip=True)], SIZE).pixels - np.float32(ZERO))


def mirror_pairs(descriptions: Floats, labels: Labels) -> list[tuple[int, int]]:
    """The pairs of classes whose videos are told apart, and are taken for each other once they are mirrored.

    That mirroring lowers accuracy would be too weak a test: it does so whenever a class was filmed from one side.
    """
    plain, mirrored = descriptions[:, :1], descriptions[:, 1:]
    folds, n = dealt_folds(labels), labels.max() + 1

    def confusion(shown: Floats) -> Floats:
        answers = held_out_scores(plain, labels, folds, shown).argmax(axis=1)
        counts = np.bincount(labels * n + answers, minlength=n * n).reshape(n, n)
        return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    known = confusion(plain).diagonal() > MOST
    becomes = (confusion(mirrored) > MOST) & known[:, None]
    return [(int(a), int(b)) for a, b in np.argwhere(np.triu(becomes & becomes.T, 1))]
