"""What one video shows of people. DETR finds them, and SigLIP tells a body from a lone face or hands."""

import functools
import itertools
import threading
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stair.analysis.census.findings import FRAMES, SHOWS, Finding
from stair.models import detr, siglip
from stair.models.siglip import Features
from stair_core import nn
from stair_core.nn.check import check_gpu
from stair_core.parallel.pool import cores_for_video
from stair_core.streams import Pixels, Span
from stair_core.video import decoded_frames

STEP = 10  # paper: every tenth frame
PERSON, SEVERAL = 0.7, 0.9  # DETR's scores: a second person must be surer, as shadows and mirrors score too
SPECK = 0.05  # of a person's area
MARGIN = 1.15  # of the square that SigLIP sees, around a person's box
PROMPTS = {
    "a photo of a person's whole body": "single-body",
    "a photo of a person from the waist up": "single-body",
    "a blurry photo of a person far away": "single-body",
    "a close-up photo of a face": "face",
    "a close-up photo of hands": "hands",
}

_loading = threading.Lock()


@dataclass(frozen=True)
class Weights:
    """The user's folders with the makers' files; None downloads them."""

    detr: Path | None = None
    siglip: Path | None = None

    def prompts(self) -> Features:
        """Also fetches both models, so that a failure comes before any work."""
        detr.WEIGHTS.fetch(folder=self.detr)
        return siglip.TextTower.pretrained(self.siglip).embed(list(PROMPTS))


@functools.cache
def _models(weights: Weights, gpu: int | None) -> tuple[detr.DETR, siglip.ImageTower]:
    links = detr.DETR.pretrained(weights.detr), siglip.ImageTower.pretrained(weights.siglip)
    if gpu is not None:
        check_gpu(gpu, "fast", "fp32")
        for link in links:
            link.to_device(f"@cupy:{gpu}")
    return links


def look_at(path: Path, span: Span | None, weights: Weights, prompts: Features, gpu: int | None) -> Finding:
    with _loading:
        detector, tower = _models(weights, gpu)
    nn.set_threads(cores_for_video())
    with closing(decoded_frames(path, FRAMES, span)) as frames:
        chosen = ((time, convert(frame)) for time, frame, convert in itertools.islice(frames, 0, None, STEP))
        return first_kind(chosen, detector, tower, prompts)


def first_kind(
    frames: Iterable[tuple[float, Pixels]], detector: detr.DETR, tower: siglip.ImageTower, prompts: Features
) -> Finding:
    """The paper's rule: a video counts under the first of SHOWS that any of its frames shows."""

    def kind(frame: Pixels, box: np.ndarray) -> str:
        return list(PROMPTS.values())[(prompts @ tower.embed([_square(frame, box)])[0]).argmax()]

    best = None
    for time, frame in frames:
        (people,) = detector.people([frame], PERSON)
        sure = _without_specks(people.boxes[people.scores > SEVERAL])
        # DETR may take each of someone's hands for a person.
        if len(sure) > 1 and any(kind(frame, box) != "hands" for box in sure[:2]):
            return Finding("multi-body", time, sure.tolist())
        if not best or best.shows != "single-body":
            shows = kind(frame, people.boxes[0]) if len(people.boxes) else "none"
            if not best or SHOWS.index(shows) < SHOWS.index(best.shows):
                best = Finding(shows, time, people.boxes[:1].tolist())
    assert best, "a video has at least one frame"
    return best


def _without_specks(boxes: np.ndarray) -> np.ndarray:
    """A tiny box inside another is seldom a second person, and one such frame would decide for the whole video."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    inside = ((boxes[:, None, :2] >= boxes[:, :2]) & (boxes[:, None, 2:] <= boxes[:, 2:])).all(axis=2)
    return boxes[~(inside & (areas[:, None] < SPECK * areas)).any(axis=1)]


def _square(frame: Pixels, box: np.ndarray) -> Pixels:
    corners = box.reshape(2, 2) * frame.shape[1::-1]
    centre, half = corners.mean(axis=0), MARGIN * np.ptp(corners, axis=0).max() / 2 + 1
    (left, top), (right, bottom) = (centre - half).clip(0).astype(int), (centre + half).astype(int)
    return frame[top:bottom, left:right]
