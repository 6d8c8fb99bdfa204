"""What a picture shows, by DETR and SigLIP; and whether a clip is only a photograph."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from stair.models import detr, siglip
from stair.models.siglip import Features
from stair.prediction.zero_shot import text_features
from stair_core import nn
from stair_core.nn.check import check_gpu
from stair_core.streams import Pixels

ANIMATION, SLIDES = "animation", "slide show"
# The prompts and thresholds were set on training clips of UCF101 and ARID, and on drawings and slides made for it.
PROMPTS = {
    ANIMATION: (
        "a frame from a 3d animated cartoon",
        "a cartoon",
        "a cartoon character",
        "a frame from an anime",
        "an illustration",
        "a stick figure animation",
        "a video game screenshot",
        "animated text and motion graphics",
    ),
    SLIDES: ("a presentation slide with text", "a title card with text", "a screenshot of a document"),
    None: (
        "a photo of a person",
        "a frame from a home video",
        "a frame from a live action film",
        "a frame from a sports broadcast",
        "a blurry low quality video of people",
        "a dark photo of a person at night",
        "a webcam video of a person",
        "a close up photo of hands",
        "security camera footage",
        "a photo of a room",
        "a photo taken outdoors",
    ),
}
SURE = 0.8  # SigLIP's probability for a reason to drop
PERSON = 0.7  # DETR's score
GLANCE_SIDE, PLAIN_PERSON = 160, 0.9  # half the work, and enough for five in six of the people
# The largest change of any spot, in units of the picture's contrast. Compression makes that of a photograph up to
# STILL, or PANNED if it is also panned or zoomed. Films of people began at 0.5.
STILL, PANNED = 0.15, 0.35
SMALL = (128, 96)
CORNERS = np.array([(x, y, 1) for x in (0, SMALL[0]) for y in (0, SMALL[1])]).T


@dataclass(frozen=True)
class Weights:
    """The user's folders with the makers' files; None downloads them."""

    detr: Path | None = None
    siglip: Path | None = None

    def fetch(self) -> None:
        """Fail before any work, and download once for all workers."""
        detr.WEIGHTS.fetch(folder=self.detr)
        siglip.WEIGHTS.fetch(folder=self.siglip)
        self.prompts()

    def prompts(self) -> Features:
        return text_features([prompt for group in PROMPTS.values() for prompt in group], self.siglip)


@functools.cache
def load_judge(weights: Weights, gpu: int | None) -> "Judge":
    return Judge(weights, gpu)


class Judge:
    def __init__(self, weights: Weights, gpu: int | None) -> None:
        self._prompts = weights.prompts()
        self._detr, self._siglip = detr.DETR.pretrained(weights.detr), siglip.ImageTower.pretrained(weights.siglip)
        if gpu is not None:
            check_gpu(gpu, "fast", "fp32")
        for link in (self._detr, self._siglip):
            nn.freeze(link, coarse=True)
            link.to_device("@numpy" if gpu is None else f"@cupy:{gpu}")

    def sees_person(self, picture: Pixels, expected: bool) -> bool:
        """Where somebody is `expected`, a glance at a smaller picture comes first. It can only say yes."""
        looks = [(PLAIN_PERSON, GLANCE_SIDE)] * expected + [(PERSON, detr.SHORT_SIDE)]
        return any(len(self._detr.people([picture], score, side)[0].scores) for score, side in looks)

    def features(self, pictures: Sequence[Pixels]) -> Features:
        mean = self._siglip.embed(pictures).mean(axis=0)
        return mean / np.linalg.norm(mean)

    def reason(self, features: Features) -> str | None:
        """Why such pictures are to be dropped; None if a camera filmed them."""
        scores = siglip.logits(features, self._prompts)
        weights, kinds = np.exp(scores - scores.max()), [kind for kind, group in PROMPTS.items() for _ in group]
        return kinds[scores.argmax()] if weights @ [kind is not None for kind in kinds] > SURE * weights.sum() else None


def _small(picture: Pixels) -> np.ndarray:
    grey = cv2.resize(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), SMALL, interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1)


def _change(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.abs(a - b).max() / (a.std() + 4))


def is_same(a: Pixels, b: Pixels) -> bool:
    return _change(_small(a), _small(b)) < STILL


def is_photograph(pictures: Sequence[Pixels]) -> bool:
    """Whether all are the first, at most panned and zoomed, as slide shows do it."""
    first, *others = map(_small, pictures)
    warp = np.eye(2, 3, dtype=np.float32)
    for other in others:
        if _change(first, other) < STILL:
            continue
        try:
            _, warp = cv2.findTransformECC(first, other, warp, cv2.MOTION_AFFINE, (3, 30, 1e-5))  # type: ignore[assignment]
        except cv2.error:  # no motion of the whole picture comes near
            return False
        if np.abs((warp - np.eye(2, 3)) @ CORNERS).max() < 0.5:  # pixels: something moves in a picture that does not
            return False
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        inside = np.s_[3:-3, 3:-3]  # where the blur has not met the edge
        back = cv2.warpAffine(other[inside], warp - [[0, 0, 3], [0, 0, 3]], SMALL, flags=flags, borderValue=np.nan)
        if _change(first[inside], np.where(np.isnan(back), first, back)[inside]) >= PANNED:
            return False
    return True
