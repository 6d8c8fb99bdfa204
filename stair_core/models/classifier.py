"""What `evaluate` and `predict` know of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stair_core.cache.source import Source
from stair_core.runs.archive import Arrays, write_archive
from stair_core.streams import Stream, adapted

if TYPE_CHECKING:
    from stair_core.models.network import Network

Probabilities = NDArray[np.float32]


def log_softmax(logits: NDArray[Any]) -> NDArray[np.float64]:
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


class Classifier(ABC):
    """One or more networks, and a rule that combines their scores for a video."""

    classes: tuple[str, ...]
    link: Any  # a chainer.Link
    trained_on: NDArray[np.uint64]  # see PreparedDataset.identities

    @property
    @abstractmethod
    def networks(self) -> tuple["Network", ...]: ...

    @abstractmethod
    def combine(self, probabilities: Sequence[Probabilities]) -> Probabilities:
        """From each network's (videos, classes) to the classifier's."""

    def alternatives(self, probabilities: Sequence[Probabilities]) -> dict[str, Probabilities]:
        """The results of other rules, by name, which are reported beside that of `combine`."""
        return {}

    @abstractmethod
    def contents(self) -> tuple[dict[str, Any], Arrays]:
        """The header and the arrays of its model file."""

    @property
    def streams(self) -> tuple[Stream, ...]:
        return tuple(network.input.stream for network in self.networks)

    @property
    def training_fps(self) -> float | None:
        """The rate of the training videos, if every network stores it."""
        rates = [network.fps for network in self.networks if network.fps]
        return max(rates) if len(rates) == len(self.networks) else None

    @property
    def adapted_streams(self) -> tuple[Stream, ...]:
        """The streams for a user's videos: without black bars, and at about the rate of the training videos."""
        return tuple(adapted(stream, self.training_fps) for stream in self.streams)

    def score(self, source: Source) -> Probabilities:
        """The probability of each class for one video, by the test protocol."""
        return self.combine([network.score_views(source).mean(axis=0, keepdims=True) for network in self.networks])[0]

    def features(self, source: Source) -> NDArray[np.float32]:
        """What enters the last layer, averaged over the test views. Several networks' stand side by side."""
        return np.concatenate([network.view_features(source).mean(axis=0) for network in self.networks])

    def use(self, gpu: int | None) -> None:
        from stair_core.nn.check import check_gpu

        for network in self.networks:
            if gpu is not None:
                check_gpu(gpu, network.recipe.layers, network.recipe.precision)
            network.link.to_device("@numpy" if gpu is None else f"@cupy:{gpu}")

    def save(self, path: Path) -> None:
        write_archive(path, "model", *self.contents())
