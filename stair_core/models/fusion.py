"""Several networks as one classifier."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import chainer
import numpy as np

from stair_core.models.classifier import Classifier, Probabilities, log_softmax
from stair_core.models.network import Network
from stair_core.models.recipe import Recipe
from stair_core.runs.archive import Arrays, prefixed, under


class Fusion(Classifier):
    """Networks of different kinds for the same classes, stored in one file under the names of their kinds."""

    kind: ClassVar[str]
    recipe_types: ClassVar[tuple[type[Recipe], ...]]

    def __init__(self, *networks: Network) -> None:
        self._networks, self.classes = networks, networks[0].classes
        if any(network.classes != self.classes for network in networks):
            raise ValueError("its streams differ in their classes")
        self.link = chainer.Chain(**{network.recipe.kind: network.link for network in networks})
        self.trained_on = np.unique(np.concatenate([network.trained_on for network in networks]))

    @classmethod
    def restore_networks(cls, header: Mapping[str, Any], arrays: Arrays) -> list[Network]:
        return [Network.restore(each, header[each.kind], under(each.kind, arrays)) for each in cls.recipe_types]

    def contents(self) -> tuple[dict[str, Any], Arrays]:
        header: dict[str, Any] = {"kind": self.kind}
        arrays: Arrays = {}
        for network in self.networks:
            header[network.recipe.kind], own = network.contents()
            arrays |= prefixed(network.recipe.kind, own)
        return header, arrays

    @abstractmethod
    def rule(self, probabilities: Sequence[chainer.Variable]) -> chainer.Variable:
        """From each network's (videos, classes) to logits, in Chainer's functions so that it can be exported."""

    def combine(self, probabilities: Sequence[Probabilities]) -> Probabilities:
        logits = self.rule([chainer.Variable(scores.astype(np.float64)) for scores in probabilities])
        return np.exp(log_softmax(logits.array)).astype(np.float32)

    @property
    def networks(self) -> tuple[Network, ...]:
        return self._networks
