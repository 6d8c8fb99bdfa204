"""Class probabilities for a list of videos, and the accuracies that follow from them."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stair_core.runs.archive import open_archive, write_archive

Z95 = 1.959964


def wilson_interval(right: float, total: int) -> tuple[float, float]:
    """The 95% interval of a proportion (Wilson 1927), which stays sound near 0 and 1."""
    centre = (right + Z95**2 / 2) / (total + Z95**2)
    half = Z95 * math.sqrt(right * (total - right) / total + Z95**2 / 4) / (total + Z95**2)
    return max(0.0, centre - half), min(1.0, centre + half)


@dataclass(frozen=True, eq=False)
class Scores:
    classes: tuple[str, ...]
    ids: tuple[str, ...]
    labels: NDArray[np.int64]  # (videos,)
    probabilities: NDArray[np.float32]  # (videos, classes)
    clip_top1: float | None = None  # over the test protocol's single views; a fusion has none

    @property
    def predictions(self) -> NDArray[np.int64]:
        return self.probabilities.argmax(axis=1)

    @property
    def correct(self) -> NDArray[np.bool_]:
        return self.predictions == self.labels

    def top(self, k: int) -> float:
        """The share of videos whose label is among the k best."""
        best = np.argsort(-self.probabilities, axis=1, kind="stable")[:, :k]
        return float((best == self.labels[:, None]).any(axis=1).mean())

    def confusion(self) -> NDArray[np.int64]:
        """Counts, with a row for each true class and a column for each predicted one."""
        n = len(self.classes)
        return np.bincount(self.labels * n + self.predictions, minlength=n * n).reshape(n, n)

    def summary(self) -> dict[str, Any]:
        """The accuracy entries of metrics.json."""
        confusion = self.confusion()
        counts = zip(self.classes, confusion.diagonal().tolist(), confusion.sum(axis=1).tolist(), strict=True)
        return {
            "video_top1": self.top(1),
            "video_top5": self.top(5),
            "clip_top1": self.clip_top1,
            "interval": wilson_interval(int(self.correct.sum()), len(self.ids)),
            "per_class": {name: {"videos": n, "top1": right / n if n else None} for name, right, n in counts},
        }

    def save(self, path: Path) -> None:
        header = {"classes": self.classes, "clip_top1": self.clip_top1}
        arrays = {"ids": np.array(self.ids, str), "labels": self.labels, "probabilities": self.probabilities}
        write_archive(path, "score file", header, arrays)

    @classmethod
    def load(cls, path: Path) -> "Scores":
        with open_archive(path, "score file") as (header, arrays):
            classes, ids = tuple(header["classes"]), tuple(arrays["ids"].tolist())
            if arrays["probabilities"].shape != (len(ids), len(classes)) or arrays["labels"].shape != (len(ids),):
                raise ValueError("its arrays differ in shape")
            return cls(classes, ids, arrays["labels"], arrays["probabilities"], header["clip_top1"])
