"""The two networks as one classifier."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from stair.models.recipes import AppearanceRecipe, MotionRecipe
from stair_core.models.fusion import Fusion
from stair_core.models.network import Network, Probabilities, log_softmax
from stair_core.models.recipe import Recipe
from stair_core.runs.archive import Arrays

DOUBT = 0.2  # the share of the appearance network's belief that is spread evenly over the classes


class Vote(Fusion):
    """Motion's probabilities times appearance's, which are softened so that they settle only close calls.

    The weight is not fitted. In a few recordings the room gives the class away, held-out clips of them included, so a
    fit would trust appearance and fail in the next room.
    """

    kind = "finetune"
    recipe_types: ClassVar[tuple[type[Recipe], ...]] = AppearanceRecipe, MotionRecipe

    def __init__(self, appearance: Network, motion: Network, appearance_weight: float) -> None:
        super().__init__(appearance, motion)
        if not 0 <= appearance_weight < math.inf:
            raise ValueError(f"the weight of appearance is {appearance_weight}")
        self.appearance_weight = appearance_weight

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: Arrays) -> "Vote":
        appearance, motion = cls.restore_networks(header, arrays)
        return cls(appearance, motion, header["appearance_weight"])

    def contents(self) -> tuple[dict[str, Any], Arrays]:
        header, arrays = super().contents()
        return header | {"appearance_weight": self.appearance_weight}, arrays

    def combine(self, probabilities: Sequence[Probabilities]) -> Probabilities:
        appearance, motion = probabilities
        softened = (1 - DOUBT) * appearance + DOUBT / len(self.classes)
        logits = np.log(np.maximum(motion, np.finfo(np.float32).tiny)) + self.appearance_weight * np.log(softened)
        return np.exp(log_softmax(logits)).astype(np.float32)

    def alternatives(self, probabilities: Sequence[Probabilities]) -> dict[str, Probabilities]:
        return {each.kind: own for each, own in zip(self.recipe_types, probabilities, strict=True)}
