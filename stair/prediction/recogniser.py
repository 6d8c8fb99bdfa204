"""A trained model at work on raw videos. This is what `stair.load` returns."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from typing import TypeVar

import numpy as np

from stair.prediction.input import Video, VideoInput
from stair.prediction.timeline import Segment, merged
from stair_core.cache.source import Source
from stair_core.errors import StairError, UsageError
from stair_core.models.network import Classifier, Probabilities

T = TypeVar("T")

SHORTEST_DEFAULT_WINDOW = 2.0  # seconds
LONGEST_WINDOW = 60.0


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    classes: tuple[str, ...]
    probabilities: Probabilities  # one for each class

    def top(self, n: int = 5) -> list[tuple[str, float]]:
        """The n likeliest labels, with their probabilities."""
        order = np.argsort(-self.probabilities, kind="stable")[:n]
        return [(self.classes[i], float(self.probabilities[i])) for i in order]

    @property
    def label(self) -> str:
        return self.top(1)[0][0]

    @property
    def probability(self) -> float:
        return float(self.probabilities.max())

    def __repr__(self) -> str:
        return f"Prediction(label={self.label!r}, probability={self.probability:.3f})"


class Recogniser:
    """A video is a path, or RGB uint8 frames (T, H, W, 3) that come at `fps` a second."""

    def __init__(self, classifier: Classifier, gpu: int | None = None) -> None:
        self.classifier, self.gpu = classifier, gpu

    @property
    def classes(self) -> tuple[str, ...]:
        return self.classifier.classes

    def predict(self, video: Video, *, fps: float = 30.0) -> Prediction:
        """Score the whole video by the model's test protocol, as `stair evaluate` does."""
        return self._score(self._open(video, fps).whole())

    def predict_each(self, videos: Iterable[Video], *, fps: float = 30.0) -> Iterator[Prediction | StairError]:
        """For each video its prediction, or why it has none. The next video is decoded while one is scored."""
        if isinstance(videos, str):  # or each of its letters would be taken for a video
            raise UsageError(f"predict_each takes several videos. For one, call predict({videos!r}).")

        def read(video: Video) -> Source | StairError:
            try:
                return self._open(video, fps).whole()
            except StairError as error:
                return error

        for source in self._ahead(map(read, videos)):
            yield source if isinstance(source, StairError) else self._score(source)

    def timeline(
        self, video: Video, *, window: float | None = None, stride: float | None = None, fps: float = 30.0
    ) -> list[Segment]:
        """What happens when, in a video of any length. See `windows`."""
        return list(merged(self.windows(video, window=window, stride=stride, fps=fps)))

    def windows(
        self, video: Video, *, window: float | None = None, stride: float | None = None, fps: float = 30.0
    ) -> Iterator[Segment]:
        """As the video is read, the top label of each `window` seconds that start `stride` seconds apart.

        By default a window is the fewest whole clips of the model that last 2 s, and windows overlap by half.
        """
        opened = self._open(video, fps)
        for part in self._ahead(opened.windows(*self._in_frames(window, stride, opened.rate))):
            best = self._score(part)
            yield Segment(part.start / opened.rate, part.stop / opened.rate, best.label, best.probability)

    def _in_frames(self, window: float | None, stride: float | None, rate: float) -> tuple[int, int]:
        for name, seconds in (("window", window), ("stride", stride)):
            if seconds is not None and not 0 < seconds <= LONGEST_WINDOW:
                raise UsageError(f"the {name} must be above 0 and at most {LONGEST_WINDOW:g} s, not {seconds}")
        clip = max(network.input.frames for network in self.classifier.networks)
        usual = clip * max(math.ceil(SHORTEST_DEFAULT_WINDOW * rate / clip - 0.05), 1)  # 30.01 frames/s is 30
        length = max(round(window * rate) if window else usual, 2)  # flow needs two frames
        step = max(round(stride * rate), 1) if stride else length // 2
        if step > length:
            raise UsageError(f"a stride of {stride:g} s would leave gaps between windows of {length / rate:.3g} s")
        return length, step

    def _open(self, video: Video, fps: float) -> VideoInput:
        return VideoInput(video, self.classifier.streams, self.gpu, fps)

    def _score(self, source: Source) -> Prediction:
        with source:
            probabilities = self.classifier.score(source)
        if not np.isfinite(probabilities).all():
            raise StairError("the model's scores are not finite: its weights have diverged. Train it with a lower lr.")
        return Prediction(self.classes, probabilities)

    def _ahead(self, items: Iterator[T]) -> Iterator[T]:
        """The items, each made in another thread while the caller uses the one before."""
        if self.gpu is None:
            from stair_core.nn import cpu  # now, since flow imports Numba too, and two threads at it can deadlock
        with ThreadPool(1) as pool:  # unlike an executor's, its thread does not hold up Ctrl-C
            coming = pool.apply_async(next, (items, None))
            if self.gpu is None:
                # The first kernel of a process takes half a second to start Numba, so run one while we wait.
                ones = np.ones((1, 3), np.float32)
                cpu.normalize(np.zeros((1, 2, 2, 2, 3), np.uint8), ones, ones, np.float32)
            while (item := coming.get()) is not None:
                coming = pool.apply_async(next, (items, None))
                yield item
