"""Finding clips that repeat earlier ones, perhaps smaller, recoloured, with a logo or bars, or cut elsewhere.

Perceptual hashes name the candidates. Those are alike for all clips from one fixed camera, so a copy must also change
as its original does.
"""

import dataclasses
from collections.abc import Sequence

import cv2
import numpy as np

from stair.building.clips import Clip
from stair.building.cutting.reel import Picture, as_rgb
from stair.building.project import Project
from stair_core.streams import FrameSpec
from stair_core.video import scale_frames

RATE = 6  # pictures a second
FRAMES = FrameSpec(short_side=48, crop_bars=True)
HASHES, SIDE = 8, 8
NEAR = 16  # bits of 64
CANDIDATES = 16
OVERLAP = 2 * RATE  # pictures that two clips must share
ALIKE = 0.85  # the correlation of their changes


def signature(clip: Sequence[Picture], rate: float) -> bytes:
    """Eight pHashes of 8 bytes, spread over the clip; then its brightness in 8 x 8 pixels, six times a second."""
    shown = (as_rgb(clip[round(place)]) for place in np.arange(0, len(clip) - 0.5, rate / RATE))
    pictures = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in scale_frames(shown, FRAMES)]
    hashes = [cv2.img_hash.pHash(pictures[i * len(pictures) // HASHES]) for i in range(HASHES)]
    small = np.stack([cv2.resize(np.float32(each), (SIDE, SIDE), interpolation=cv2.INTER_AREA) for each in pictures])  # type: ignore[call-overload]
    # Stretched, or the changes of a dark clip would be lost in rounding.
    small = (small - small.min()) * (255 / max(np.ptp(small), 1))
    return np.stack(hashes).tobytes() + small.round().astype(np.uint8).tobytes()


def likeness(a: bytes, b: bytes) -> float:
    """The correlation of two signatures' changes, at the shift in time where it is highest."""
    first, second = (np.frombuffer(each, np.uint8, offset=8 * HASHES).reshape(-1, SIDE * SIDE) for each in (a, b))
    best = 0.0
    for shift in range(OVERLAP - len(second), len(first) - OVERLAP + 1):
        x, y = first[max(shift, 0) :], second[max(-shift, 0) :]
        x, y = (_changes(each[: min(len(x), len(y))]) for each in (x, y))
        best = max(best, float(x @ y))
    return best


def _changes(pictures: np.ndarray) -> np.ndarray:
    """A unit vector. Neither the scene counts, nor what changes steadily or everywhere alike, as light does."""
    steps = pictures[2:].astype(np.float32) - pictures[:-2]
    steps -= steps.mean(axis=0)
    steps -= steps.mean(axis=1, keepdims=True)
    return steps.ravel() / (np.linalg.norm(steps) + 1)


class Originals:
    """The hashes of a project's clips, 72 bytes for each. Other threads and processes may add clips meanwhile."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._clips, self._hashes = np.zeros(0, np.int64), np.zeros((0, HASHES), "<u8")

    def marked(self, clip: Clip) -> Clip:
        """With `copy_of`, if the project has its original."""
        return dataclasses.replace(clip, copy_of=self._original(clip.hashes)) if clip.hashes else clip

    def _original(self, signature: bytes) -> int | None:
        self._catch_up()
        distances = np.full(len(self._clips), 64, np.uint8)
        for wanted in np.frombuffer(signature, "<u8", HASHES):
            np.minimum(distances, np.bitwise_count(self._hashes ^ wanted).min(axis=1), out=distances)
        nearest = np.argsort(distances, kind="stable")[:CANDIDATES]
        for clip in self._clips[nearest[distances[nearest] <= NEAR]].tolist():
            query = "SELECT hashes, ifnull(copy_of, id) FROM appearances JOIN clips ON id = clip WHERE id = ?"
            ((other, original),) = self._project.rows(query, clip)
            if likeness(signature, other) > ALIKE:
                return original
        return None

    def _catch_up(self) -> None:
        query = "SELECT clip, substr(hashes, 1, ?) FROM appearances WHERE clip > ? AND hashes IS NOT NULL ORDER BY clip"
        if rows := self._project.rows(query, 8 * HASHES, int(self._clips.max(initial=0))):
            clips, hashes = zip(*rows, strict=True)
            self._clips = np.append(self._clips, clips)
            self._hashes = np.vstack([self._hashes, np.frombuffer(b"".join(hashes), "<u8").reshape(-1, HASHES)])
