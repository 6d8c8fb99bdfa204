"""Hara et al.'s crops: a square at one of five scales, in a corner or the centre."""

import numpy as np

from stair_core.cache.source import Source
from stair_core.loading.views import Box, View, placed, random_start

SCALES = tuple(2 ** (-i / 4) for i in range(5))  # 1, 0.8409, 0.7071, 0.5946, 0.5 of the short side
PLACES = ((0.5, 0.5), (0, 0), (0, 1), (1, 0), (1, 1))


def square(source: Source, scale: float = 1.0, place: tuple[float, float] = PLACES[0]) -> Box:
    height, width = source.size("frames")
    side = min(height, width) * scale
    return placed(side / height, side / width, *place)


def multiscale_view(source: Source, frames: int, scales: int, rng: np.random.Generator, flip: bool) -> View:
    """One draw for the whole clip, from the largest `scales` scales."""
    box = square(source, SCALES[rng.integers(scales)], PLACES[rng.integers(len(PLACES))])
    return View(random_start(source.count("frames"), frames, rng), box, rng.random() < 0.5 and flip)
