"""A trained model at work on raw videos. This is what `stair.load` returns."""

import math
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from stair.prediction.input import Video, VideoInput
from stair.prediction.scoring import WindowScorer
from stair.prediction.timeline import UNKNOWN, Segment, Window, merged
from stair_core.cache.source import Source
from stair_core.errors import StairError, UsageError
from stair_core.models.classifier import Classifier, Probabilities
from stair_core.streams import ASSUMED_FPS, Stream

T = TypeVar("T")

SHORTEST_DEFAULT_WINDOW = 2.0  # seconds
LONGEST_WINDOW = 60.0


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    classes: tuple[str, ...]
    probabilities: Probabilities  # one for each class
    min_probability: float = 0.0

    def top(self, n: int = 5) -> list[tuple[str, float]]:
        """The n likeliest classes, with their probabilities."""
        order = np.argsort(-self.probabilities, kind="stable")[:n]
        return [(self.classes[i], float(self.probabilities[i])) for i in order]

    @property
    def label(self) -> str:
        """The likeliest class, or "unknown" if it is less likely than `min_probability`."""
        return self.top(1)[0][0] if self.probability >= self.min_probability else UNKNOWN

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

    @property
    def streams(self) -> tuple[Stream, ...]:
        return self.classifier.adapted_streams

    @property
    def link(self) -> Any:
        """The network, a Chainer link. A fused model's has a child for each of its parts."""
        return self.classifier.link

    def predict(self, video: Video, *, fps: float = ASSUMED_FPS, min_probability: float = 0.0) -> Prediction:
        """Score the whole video by the model's test protocol, as `stair evaluate` does."""
        return self._prediction(self.classifier.score(self._open(video, fps).whole()), min_probability)

    def features(self, video: Video, *, fps: float = ASSUMED_FPS) -> NDArray[np.float32]:
        """What enters the last layer, averaged over the test views."""
        return self.classifier.features(self._open(video, fps).whole())

    def predict_each(
        self, videos: Iterable[Video], *, fps: float = ASSUMED_FPS, min_probability: float = 0.0
    ) -> Iterator[Prediction | StairError]:
        """For each video its prediction, or why it has none. The next video is decoded while one is scored."""
        if isinstance(videos, str):  # or each of its letters would be taken for a video
            raise UsageError(f"predict_each takes several videos. For one, call predict({videos!r}).")

        def read(video: Video) -> Source | StairError:
            try:
                return self._open(video, fps).whole()
            except StairError as error:
                return error

        for source in self._ahead(map(read, videos)):
            if isinstance(source, StairError):
                yield source
            else:
                yield self._prediction(self.classifier.score(source), min_probability)

    def timeline(
        self,
        video: Video,
        *,
        window: float | None = None,
        stride: float | None = None,
        fps: float = ASSUMED_FPS,
        min_probability: float = 0.0,
        min_duration: float = 0.0,
    ) -> list[Segment]:
        """What happens when, in a video of any length, in segments of `min_duration` seconds or more. See `windows`."""
        _check("min_duration", min_duration, 0, math.inf)
        windows = self.windows(video, window=window, stride=stride, fps=fps, min_probability=min_probability)
        return list(merged(windows, min_duration))

    def windows(
        self,
        video: Video,
        *,
        window: float | None = None,
        stride: float | None = None,
        fps: float = ASSUMED_FPS,
        min_probability: float = 0.0,
    ) -> Iterator[Window]:
        """As the video is read, the scores of each `window` seconds that start `stride` seconds apart.

        By default a window is the fewest whole clips of the model that last 2 s, and windows overlap by half.
        """
        opened, score = self._open(video, fps), WindowScorer(self.classifier)
        for part in self._ahead(opened.windows(*self.in_frames(window, stride, opened.rate))):
            start, end = (opened.start + frame / opened.rate for frame in (part.start, part.stop))
            yield self.window(start, end, score(part), min_probability)

    def in_frames(self, window: float | None, stride: float | None, rate: float) -> tuple[int, int]:
        """A window's length and stride, from seconds to frames that come at `rate`."""
        for name, seconds in (("the window", window), ("the stride", stride)):
            if seconds is not None:
                _check(name, seconds, 0.001, LONGEST_WINDOW)
        clip = max(network.input.frames for network in self.classifier.networks)
        usual = clip * max(math.ceil(SHORTEST_DEFAULT_WINDOW * rate / clip - 0.05), 1)  # 30.01 frames/s is 30
        length = max(round(window * rate) if window else usual, 2)  # flow needs two frames
        step = max(round(stride * rate), 1) if stride else length // 2
        if step > length:
            raise UsageError(f"a stride of {stride:g} s would leave gaps between windows of {length / rate:.3g} s")
        return length, step

    def window(self, start: float, end: float, probabilities: Probabilities, min_probability: float) -> Window:
        best = self._prediction(probabilities, min_probability)
        window = Window(start, end, best.label, best.probability)
        window.probabilities = probabilities
        return window

    def _prediction(self, probabilities: Probabilities, min_probability: float) -> Prediction:
        _check("min_probability", min_probability, 0, 1)
        if not np.isfinite(probabilities).all():
            raise StairError("the model's scores are not finite: its weights have diverged. Train it with a lower lr.")
        return Prediction(self.classes, probabilities, min_probability)

    def _open(self, video: Video, fps: float) -> VideoInput:
        return VideoInput(video, self.streams, self.gpu, fps)

    def _ahead(self, items: Iterator[T]) -> Iterator[T]:
        """The items, each made in another thread while the caller uses the one before."""
        if self.gpu is None:
            from stair_core.nn import cpu  # now, since flow imports Numba too, and two threads at it can deadlock
        coming = _next_in_thread(items)
        if self.gpu is None:
            # The first kernel of a process takes half a second to start Numba, so run one while we wait.
            ones = np.ones((1, 3), np.float32)
            cpu.normalize(np.zeros((1, 2, 2, 2, 3), np.uint8), ones, ones, np.float32)
        while (item := coming.result()) is not None:
            coming = _next_in_thread(items)
            yield item


def _next_in_thread(items: Iterator[T]) -> Future[T | None]:
    """An executor's thread would hold up Ctrl-C, and a ThreadPool fixes the start method of `multiprocessing`."""
    future: Future[T | None] = Future()

    def fetch() -> None:
        try:
            future.set_result(next(items, None))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=fetch, daemon=True).start()
    return future


def _check(name: str, value: object, least: float, most: float) -> None:
    if not (isinstance(value, Real) and least <= float(value) <= most):
        raise UsageError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}")
