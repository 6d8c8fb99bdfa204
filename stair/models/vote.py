"""The two networks as one classifier."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import chainer.functions as F
import numpy as np
from chainer import Variable

from stair.models.recipes import AppearanceRecipe, MotionRecipe, ProbeRecipe
from stair_core.models.classifier import Probabilities
from stair_core.models.fusion import Fusion
from stair_core.models.network import Network
from stair_core.runs.archive import Arrays, under

PARTS = "appearance", "motion"


class Vote(Fusion):
    """Motion's probabilities times appearance's to the power of a weight.

    The probe has found out how far it is to be believed. A ResNet has not, so it is softened, and settles only close
    calls: `doubt` is the share of its belief that is spread evenly over the classes.
    """

    kind = "finetune"

    def __init__(self, appearance: Network, motion: Network, appearance_weight: float | None = None) -> None:
        super().__init__(appearance, motion)
        self.doubt, usual_weight = (0.0, 1.0) if isinstance(appearance.recipe, ProbeRecipe) else (0.2, 0.5)
        self.appearance_weight = usual_weight if appearance_weight is None else appearance_weight
        if not 0 <= self.appearance_weight < math.inf:
            raise ValueError(f"the weight of appearance is {appearance_weight}")

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: Arrays) -> "Vote":
        recipe_types = ProbeRecipe if ProbeRecipe.kind in header else AppearanceRecipe, MotionRecipe
        appearance, motion = (Network.restore(r, header[r.kind], under(r.kind, arrays)) for r in recipe_types)
        return cls(appearance, motion, header["appearance_weight"])

    def contents(self) -> tuple[dict[str, Any], Arrays]:
        header, arrays = super().contents()
        return header | {"appearance_weight": self.appearance_weight}, arrays

    def rule(self, probabilities: Sequence[Variable]) -> Variable:
        appearance, motion = probabilities
        softened = (1 - self.doubt) * appearance + self.doubt / len(self.classes)
        return F.log(F.clip(motion, float(np.finfo(np.float32).tiny), 2.0)) + self.appearance_weight * F.log(softened)

    def alternatives(self, probabilities: Sequence[Probabilities]) -> dict[str, Probabilities]:
        return dict(zip(PARTS, probabilities, strict=True))
