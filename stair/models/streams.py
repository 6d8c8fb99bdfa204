"""What is cached for the two networks: frames at one brightness, and their flow without the camera's motion.

Each record depends on one frame or one pair alone, so a window of a long video is treated as a clip would be.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from flow import codec
from flow.spec import FlowSpec, at_least_two
from stair_core.streams import FrameSpec, Pixels

FIT_ROUNDS = 6
FIT_SPACING = 5  # pixels between the vectors that the camera's motion is fitted to


@dataclass(frozen=True)
class LevelledFrames(FrameSpec):
    """Frames whose shadows are lifted by a gamma curve, and whose mean is then set, whatever the exposure was."""

    gamma: float = 0.6
    brightness: float = 110.0

    def level(self, frame: Pixels) -> Pixels:
        curve = np.arange(1, 257, dtype=np.float32) ** self.gamma
        curve *= self.brightness / curve[frame[::2, ::2]].mean()
        return cv2.LUT(frame, curve.clip(0, 255).round().astype(np.uint8))  # type: ignore[return-value]

    def encode(self, frames: Iterable[Pixels], gpu: int | None = None) -> Iterator[bytes]:
        return super().encode(map(self.level, frames), gpu)


@dataclass(frozen=True, kw_only=True)
class SteadyFlow(FlowSpec):
    """Flow of levelled frames, since the solvers take dim footage for a blank wall, and relative to the background."""

    frames: LevelledFrames = LevelledFrames()
    tolerance: float = 0.25  # pixels by which a vector can miss the camera's motion and keep half its weight

    def encode(self, frames: Iterable[Pixels], gpu: int | None = None) -> Iterator[bytes]:
        from flow.fields import map_fields

        def record(field: NDArray[np.float32]) -> bytes:
            return codec.encode(codec.quantise(field - camera_motion(field, self.tolerance), self.bound), self.quality)

        return map_fields(at_least_two(map(self.frames.level, frames)), self.settings, gpu, lambda part: part, record)


def camera_motion(field: NDArray[np.float32], tolerance: float) -> NDArray[np.float32]:
    """The affine field (2, H, W) that most of `field` follows: a pan, tilt, roll or zoom. By reweighted squares."""
    down, across = np.meshgrid(*(np.linspace(-1, 1, n, dtype=np.float32) for n in field.shape[1:]), indexing="ij")
    basis = np.stack([np.ones_like(down), down, across])
    places, vectors = (a[:, ::FIT_SPACING, ::FIT_SPACING].reshape(len(a), -1) for a in (basis, field))
    fitted = np.median(vectors, axis=1, keepdims=True)
    for _ in range(FIT_ROUNDS):
        weighted = places / (1 + np.square((vectors - fitted) / tolerance).sum(axis=0))
        motion = np.linalg.lstsq(weighted @ places.T, weighted @ vectors.T, rcond=None)[0].T
        fitted = motion @ places
    return np.tensordot(motion, basis, 1)
