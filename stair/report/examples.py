"""Frames of videos that the models got wrong."""

import itertools
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import simplejpeg

from stair.results.reading import DatasetResults
from stair.tables.errors import most_confused
from stair_core.datasets.dataset import Span, parse_id
from stair_core.errors import StairError
from stair_core.streams import FrameSpec
from stair_core.video import read_frames

STRIP_FRAMES = 6
SAMPLING, LONGEST = FrameSpec(short_side=96, max_fps=12), 120  # the first ten seconds
TRIES = 5  # videos of one pair; if these are all missing, the dataset is not on this machine


@dataclass(frozen=True)
class Example:
    true: str
    predicted: str
    video: str
    model: str
    probability: float
    strip: bytes | None = None  # frames side by side, as a JPEG; None if the video cannot be read here

    @property
    def caption(self) -> str:
        return f"{self.true} taken for {self.predicted} by {self.model} ({self.probability:.0%}): {self.video}"


def examples(data: DatasetResults, frames: bool = True) -> list[Example]:
    """For each of the most confused pairs, the mistake that a model was surest of."""
    return [_example(data, true, predicted, frames) for true, predicted in most_confused(data)]


def _example(data: DatasetResults, true: int, predicted: int, frames: bool) -> Example:
    mistakes = []
    for experiment in data.scored:
        for outcome in experiment.finished:
            scores = outcome.scores
            names = scores.classes[true], scores.classes[predicted]
            for index in np.flatnonzero((scores.labels == true) & (scores.predictions == predicted)):
                video, probability = scores.ids[index], float(scores.probabilities[index, predicted])
                mistakes.append((Example(*names, video, experiment.title, probability), outcome.path(video)))
    mistakes.sort(key=lambda mistake: -mistake[0].probability)
    for example, path in mistakes[:TRIES] if frames else ():
        with suppress(StairError, OSError):
            return replace(example, strip=_strip(path, parse_id(example.video)[1]))
    return mistakes[0][0]


def _strip(video: Path, span: Span | None) -> bytes:
    frames = list(itertools.islice(read_frames(video, SAMPLING, span), LONGEST))
    chosen = np.linspace(0, len(frames) - 1, STRIP_FRAMES).round().astype(int)
    return simplejpeg.encode_jpeg(np.hstack([frames[index] for index in chosen]), quality=80)
