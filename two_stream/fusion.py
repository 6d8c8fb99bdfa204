"""The two streams as one classifier: a linear SVM on their scores, with their plain average reported beside it."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import chainer.functions as F
import numpy as np
from chainer import Variable
from numpy.typing import NDArray

from stair_core.errors import StairError
from stair_core.models.classifier import Probabilities, log_softmax
from stair_core.models.fusion import Fusion
from stair_core.models.network import Network
from stair_core.models.recipe import Recipe
from stair_core.runs.archive import Arrays
from two_stream.recipe import SpatialRecipe, TemporalRecipe

NEVER = -1e4  # the logit of a class that the SVM saw no video of


def stacked(probabilities: Sequence[Any]) -> Variable:
    """The SVM's features: each stream's scores, L2-normalised, side by side (Simonyan and Zisserman)."""
    return F.concat([F.normalize(scores, eps=1e-30) for scores in probabilities])


def fit_svm(probabilities: Sequence[Probabilities], labels: NDArray[np.int64]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The weights (classes, features) and biases of a Crammer-Singer SVM, scaled to serve as logits."""
    from two_stream.svm import crammer_singer

    present, labels = np.unique(labels, return_inverse=True)
    if len(present) < 2:
        raise StairError("the SVM needs scored training videos of at least two classes. Add more videos.")
    features, n_classes = stacked([scores.astype(float) for scores in probabilities]).array, probabilities[0].shape[1]
    weights, biases = crammer_singer(features, labels)
    scale = calibrate(features @ weights.T + biases, labels)
    all_weights, all_biases = np.zeros((n_classes, features.shape[1])), np.full(n_classes, NEVER)
    all_weights[present], all_biases[present] = scale * weights, scale * biases
    return all_weights, all_biases


def calibrate(margins: NDArray[np.float64], labels: NDArray[Any]) -> float:
    """The factor that makes margins the likeliest logits. It changes no decision."""
    from scipy.optimize import minimize_scalar

    # Platt's (1999) softened targets keep it finite when every held-out video is right.
    count, n_classes = margins.shape
    targets = np.full(margins.shape, 1 / (count + 2) / (n_classes - 1))
    targets[np.arange(count), labels] = (count + 1) / (count + 2)
    return minimize_scalar(lambda scale: -(targets * log_softmax(scale * margins)).sum(), bounds=(0.01, 100)).x


class TwoStream(Fusion):
    kind = "two-stream"
    recipe_types: ClassVar[tuple[type[Recipe], ...]] = SpatialRecipe, TemporalRecipe

    def __init__(
        self, spatial: Network, temporal: Network, weights: NDArray[Any], biases: NDArray[Any], fitted_on: Any = None
    ) -> None:
        """`fitted_on` has the identities of the SVM's videos, if they are known."""
        super().__init__(spatial, temporal)
        self.fitted_on = np.zeros(0, np.uint64) if fitted_on is None else fitted_on
        self.trained_on = np.union1d(self.trained_on, self.fitted_on)
        n = len(self.classes)
        if weights.shape != (n, 2 * n) or biases.shape != (n,):
            raise ValueError("its streams and its SVM differ in their classes")
        self.weights, self.biases = weights, biases

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: Arrays) -> "TwoStream":
        spatial, temporal = cls.restore_networks(header, arrays)
        return cls(spatial, temporal, arrays["svm/W"], arrays["svm/b"], arrays.get("svm/trained_on"))

    def contents(self) -> tuple[dict[str, Any], Arrays]:
        header, arrays = super().contents()
        return header, arrays | {"svm/W": self.weights, "svm/b": self.biases, "svm/trained_on": self.fitted_on}

    def rule(self, probabilities: Sequence[Variable]) -> Variable:
        h = stacked(probabilities)
        return F.linear(h, self.weights.astype(h.dtype), self.biases.astype(h.dtype))

    def alternatives(self, probabilities: Sequence[Probabilities]) -> dict[str, Probabilities]:
        return {"average": np.mean(probabilities, axis=0)}
