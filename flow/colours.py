"""The Middlebury colour wheel (Baker et al. 2011): hue shows direction, and saturation speed."""

from collections.abc import Iterable

import numpy as np

from flow.geometry import Field
from stair_core.streams import Pixels

# From rightwards motion, clockwise on the screen. The hues are spaced by how many shades the eye tells apart.
STOPS = (0, 15, 21, 25, 36, 49, 55)
HUES = np.array([(1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0)])
SMALLEST_SCALE = 0.5  # pixels: keeps a still scene's noise pale


def common_scale(fields: Iterable[Field]) -> float:
    """A speed for full saturation that a few outliers do not set: the largest of the fields' 99th percentiles."""
    return max(SMALLEST_SCALE, *(float(np.percentile(np.nan_to_num(_speed(field)), 99)) for field in fields))


def colour(field: Field, scale: float | None = None) -> Pixels:
    """RGB (H, W, 3): white for no motion, fully saturated from `scale` pixels on, black where the flow is NaN."""
    known = np.isfinite(field).all(axis=-1, keepdims=True)
    field = np.where(known, field, 0)
    turn = np.arctan2(field[..., 1], field[..., 0]) / (2 * np.pi) % 1 * STOPS[-1]
    hue = np.stack([np.interp(turn, STOPS, channel) for channel in HUES.T], axis=-1)
    saturation = np.minimum(_speed(field) / (scale or common_scale([field])), 1)[..., None]
    return np.rint(255 * (1 - saturation * (1 - hue)) * known).astype(np.uint8)


def wheel(size: int) -> Pixels:
    """The legend, a disc on white whose rim stands for the scale."""
    dy, dx = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    field = np.dstack([dx, dy]).astype(np.float32)
    return colour(field * (_speed(field) <= 1)[..., None], 1)


def _speed(field: Field) -> Field:
    return np.hypot(field[..., 0], field[..., 1])
