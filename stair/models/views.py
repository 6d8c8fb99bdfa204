"""What the motion network sees: flow in a small window that follows whatever moves."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from flow.codec import ZERO, dequantise
from stair.models.streams import SteadyFlow
from stair_core.cache.source import Source
from stair_core.loading.views import Input, Normalisation, View

SPACING = 4  # pixels between the vectors that the window is found from
STEADINESS = 4.0  # fields over which the window's path is smoothed
SMALLEST_WINDOW = 0.4  # of the frame's short side
APART = 0.2  # of the frame's short side: the gap from which two things that move are two people, not two limbs
SPEED_UNIT = 1 / 96  # of the window, a field
LEVELS = 16  # of a pixel, for 1 in the network's input


class Track(NamedTuple):
    """A square window that moves, in pixels."""

    down: NDArray[np.float64]  # its centre in each field
    across: NDArray[np.float64]
    side: float


def strongest_mover(energy: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The places (H, W) that are nearer to what moves most than to anything that moves apart from it."""
    moving = cv2.GaussianBlur(energy, (0, 0), 1)
    moving = np.maximum(moving - np.median(moving), 0)
    reach = 1 + 2 * round(APART * min(energy.shape) / 2)
    joined = cv2.dilate((moving > 0.1 * moving.max()).astype(np.uint8), np.ones((reach, reach), np.uint8))
    count, movers = cv2.connectedComponents(joined)
    if count <= 2:  # the background is one of them
        return np.ones(energy.shape, bool)
    chosen = movers == 1 + np.bincount(movers.ravel(), moving.ravel())[1:].argmax()
    ours, others = (
        cv2.distanceTransform((~m).astype(np.uint8), cv2.DIST_L2, 3) for m in (chosen, (movers > 0) ^ chosen)
    )
    return ours < others


def follow_motion(fields: NDArray[np.float32], one_mover: bool = True) -> Track:
    """The window on what moves in (T, 2, H, W). Without any motion it rests in the middle.

    Without `one_mover`, the window lies between two people who are far apart, and shows neither.
    """
    energy = np.square(fields).sum(axis=1)
    energy = np.minimum(energy, np.percentile(energy, 99.5))  # a few wild vectors would draw the window to them
    if one_mover:
        energy *= strongest_mover(energy.sum(axis=0))
    time = np.arange(len(fields))
    # The constant keeps the window where the action was, or will be, while it pauses.
    nearness = np.exp(-0.5 * ((time[:, None] - time) / STEADINESS) ** 2) + 0.02
    energy = np.tensordot(nearness, energy, 1)
    energy = np.maximum(energy - energy.mean(axis=(1, 2), keepdims=True), 0) + 1e-9

    def spread(profiles: NDArray[np.float64]) -> tuple[NDArray[np.float64], float]:
        """Along one axis: the centre in each field, and the length of an even bar with the same mean deviation."""
        places = np.arange(profiles.shape[1])
        centres = profiles @ places / profiles.sum(axis=1)
        return centres, 4 * float(np.average(abs(places - centres[:, None]), weights=profiles))

    (down, height), (across, width) = spread(energy.sum(axis=2)), spread(energy.sum(axis=1))
    frame = fields.shape[2:]
    return Track(down, across, float(np.clip(max(1.2 * height, 0.9 * width), SMALLEST_WINDOW * min(frame), max(frame))))


@dataclass(frozen=True)
class MotionClip(Input):
    """Flow as pictures of dx, dy and speed. A view's box is in fractions of the window, and may reach beyond it.

    Before and after the video nothing moves: looping it would add the jump from its end to its start.
    """

    stream: SteadyFlow
    one_mover: bool = True

    @property
    def mirror_signs(self) -> NDArray[np.float32]:
        return np.array([-1, 1, 1], np.float32)

    @property
    def normalisation(self) -> Normalisation:
        return Normalisation("pictures of dx, dy and speed, as MotionClip makes them", 1 / LEVELS, -ZERO / LEVELS)

    def shape(self, size: int) -> tuple[int, ...]:
        return (self.length, size, size, 3)

    def indices(self, source: Source, view: View) -> list[int]:
        return [view.start + int(i * view.pace) for i in range(0, self.frames, self.step)]

    def read(self, source: Source, view: View, pixels: NDArray[np.uint8], affine: NDArray[np.float32]) -> None:
        indices = np.array(self.indices(source, view))
        inside = (indices >= 0) & (indices < source.count("flow"))
        pixels[...] = ZERO
        if inside.any():
            pixels[inside] = _pictures(self._vectors(source, indices[inside], view, pixels.shape[1]))
        affine[0], affine[1] = 1 / LEVELS, -ZERO / LEVELS

    def _vectors(self, source: Source, indices: NDArray[np.intp], view: View, size: int) -> NDArray[np.float32]:
        """(T, 2, size, size), in SPEED_UNIT: so the same near the camera and far from it."""
        fields, box, bound = source.flow(indices), view.box, self.stream.bound
        track = follow_motion(
            dequantise(np.stack([field[:, ::SPACING, ::SPACING] for field in fields]), bound), self.one_mover
        )
        side = SPACING * track.side
        height, width = box.height * side, box.width * side * (-1 if view.flip else 1)
        levels = np.empty((len(fields), 2, size, size), np.uint8)
        for planes, field, down, across in zip(levels, fields, track.down, track.across, strict=True):
            top = SPACING * down + (box.top - 0.5) * side
            left = SPACING * across + (box.left + box.width / 2 - 0.5) * side - width / 2
            matrix = np.array([[width, 0, left * size + width / 2], [0, height, top * size + height / 2]]) / size
            for out, plane in zip(planes, field, strict=True):
                flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
                cv2.warpAffine(plane, matrix, (size, size), out, flags, borderValue=(ZERO,))
        scales = np.divide(view.gain, (width * SPEED_UNIT, height * SPEED_UNIT), dtype=np.float32)
        return dequantise(levels, bound) * scales[:, None, None]


def _pictures(vectors: NDArray[np.float32]) -> NDArray[np.uint8]:
    """(T, H, W, 3). Speeds grow as their square root, which puts a slow turn and a sprint in one range."""
    channels = np.concatenate([vectors, np.linalg.norm(vectors, axis=1, keepdims=True)], axis=1)
    channels *= 1.5 * LEVELS / np.sqrt(channels[:, 2:] + 1)
    return (channels.round() + ZERO).clip(0, 255).astype(np.uint8).transpose(0, 2, 3, 1)
