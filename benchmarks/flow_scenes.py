"""Frame pairs whose motion is known exactly: textured layers that shift, turn, grow and hide each other."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float32]


@dataclass(frozen=True)
class Scene:
    size: tuple[int, int] = (256, 340)
    layers: int = 0  # in front of the background, each with a motion of its own
    shift: float = 0.0  # pixels, in a random direction
    turn: float = 0.0  # degrees
    zoom: float = 0.0
    brighter: float = 0.0  # the second frame's gain, less one
    noise: float = 1.0  # grey levels


def texture(rng: np.random.Generator, size: tuple[int, int]) -> Image:
    """Overlapping discs of all sizes with a faint grain, which has much the statistics of a photograph."""
    height, width = size
    image = np.full(size, 128, np.uint8)
    for radius in sorted(np.minimum(2 / np.sqrt(rng.random(height * width // 60 + 1)), 60), reverse=True):
        centre = int(rng.integers(width)), int(rng.integers(height))
        cv2.circle(image, centre, round(radius), int(rng.integers(30, 200)), -1, cv2.LINE_AA)
    return cv2.GaussianBlur(image + rng.normal(0, 6, size).astype(np.float32), (0, 0), 0.8)


def render(scene: Scene, seed: int, pictures: Sequence[Image] = ()) -> tuple[NDArray[np.uint8], Image]:
    """Two grey frames (2, H, W) and the true flow (H, W, 2), which is NaN where a pixel leaves the frame.

    The layers are cut from `pictures`, or else from made-up textures.
    """
    rng = np.random.default_rng(seed)
    height, width = scene.size
    y, x = np.mgrid[:height, :width].astype(np.float32)
    points = np.dstack([x, y, np.ones_like(x)])
    frames, truth = np.zeros((2, height, width), np.float32), np.zeros((height, width, 2), np.float32)
    for layer in range(scene.layers + 1):
        picture = pictures[rng.integers(len(pictures))] if pictures else texture(rng, (height + 80, width + 80))
        centre = rng.uniform(0.15, 0.85, 2) * (width, height) if layer else np.array([width, height]) / 2
        share = rng.uniform(0.2, 1) if scene.layers else 1
        motion = cv2.getRotationMatrix2D(
            tuple(centre), scene.turn * share * rng.choice([-1, 1]), 1 + scene.zoom * share
        )
        direction = rng.uniform(0, 2 * np.pi)
        motion[:, 2] += scene.shift * share * np.array([np.cos(direction), np.sin(direction)])
        outline = _outline(rng, centre, scene.size) if layer else np.ones(scene.size, np.float32)
        offset = rng.uniform(0, 1, 2) * np.maximum(np.array(picture.shape[::-1]) - (width, height), 0)
        for frame, origin in zip(frames, (points[..., :2], points @ cv2.invertAffineTransform(motion).T), strict=True):
            cover = cv2.remap(outline, origin.astype(np.float32), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            where = (origin + offset).astype(np.float32)
            frame += cover * (cv2.remap(picture, where, None, cv2.INTER_LANCZOS4, None, cv2.BORDER_REFLECT) - frame)
        truth[outline > 0.5] = (points @ motion.T - points[..., :2])[outline > 0.5]
    frames[1] *= 1 + scene.brighter
    frames += rng.normal(0, scene.noise, frames.shape)
    ends = points[..., :2] + truth
    truth[((ends < 0) | (ends > (width - 1, height - 1))).any(axis=2)] = np.nan
    return np.clip(np.rint(frames), 0, 255).astype(np.uint8), truth


def _outline(rng: np.random.Generator, centre: NDArray[np.float64], size: tuple[int, int]) -> Image:
    angles = np.sort(rng.uniform(0, 2 * np.pi, 9))
    corners = centre + np.stack([np.cos(angles), np.sin(angles)], 1) * rng.uniform(0.1, 0.4, (9, 1)) * min(size)
    return cv2.fillPoly(np.zeros(size, np.uint8), [corners.astype(np.int32)], 255, cv2.LINE_AA) / np.float32(255)


def endpoint_error(field: Image, truth: Image) -> float:
    """The mean, over the pixels whose true flow is known."""
    return float(np.nanmean(np.linalg.norm(field - truth, axis=-1)))
