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
from stair_core import nn
from stair_core.nn.check import check_gpu
from stair_core.parallel.pool import cores_for_video
from stair_core.streams import Pixels, Span
from stair_core.video import decoded_frames

STEP = 10  # paper: every tenth frame
PERSON, SEVERAL = 0.7, 0.9  # DETR's scores: a second person must be surer, as shadows and mirrors score too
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

    def prompts(self) -> siglip.Features:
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


def look_at(path: Path, span: Span | None, weights: Weights, prompts: siglip.Features, gpu: int | None) -> Finding:
    with _loading:
        detector, tower = _models(weights, gpu)
    nn.set_threads(cores_for_video())
    with closing(decoded_frames(path, FRAMES, span)) as frames:
        chosen = ((time, convert(frame)) for time, frame, convert in itertools.islice(frames, 0, None, STEP))
        return first_kind(chosen, detector, tower, prompts)


def first_kind(
    frames: Iterable[tuple[float, Pixels]], detector: detr.DETR, tower: siglip.ImageTower, prompts: siglip.Features
) -> Finding:
    """The paper's rule: a video counts under the first of SHOWS that any of its frames shows."""
    best = None
    for time, frame in frames:
        (people,) = detector.people([frame], PERSON)
        if (people.scores > SEVERAL).sum() > 1:
            return Finding("multi-body", time, people.boxes[people.scores > SEVERAL].tolist())
        if best and best.shows == "single-body":
            continue
        found = Finding("none", time, [])
        if len(people.scores):
            (features,) = tower.embed([_square(frame, people.boxes[0])])
            found = Finding(list(PROMPTS.values())[(prompts @ features).argmax()], time, people.boxes[:1].tolist())
        best = min(best or found, found, key=lambda finding: SHOWS.index(finding.shows))
    assert best, "a video has at least one frame"
    return best


def _square(frame: Pixels, box: np.ndarray) -> Pixels:
    corners = box.reshape(2, 2) * frame.shape[1::-1]
    centre, half = corners.mean(axis=0), MARGIN * np.ptp(corners, axis=0).max() / 2 + 1
    (left, top), (right, bottom) = (centre - half).clip(0).astype(int), (centre + half).astype(int)
    return frame[top:bottom, left:right]
