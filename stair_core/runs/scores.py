"""Class probabilities for a list of videos, and the accuracies that follow from them."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stair_core.runs.archive import Arrays, open_archive, write_archive
from stair_core.runs.records import Accuracy, ClassAccuracy

Z95 = 1.959964
PER_VIDEO = "labels", "probabilities", "groups", "identities"


def wilson_interval(right: float, total: float) -> tuple[float, float]:
    """The 95% interval of a proportion (Wilson 1927), which stays sound near 0 and 1."""
    centre = (right + Z95**2 / 2) / (total + Z95**2)
    half = Z95 * math.sqrt(right * (total - right) / total + Z95**2 / 4) / (total + Z95**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def effective_size(correct: NDArray[np.bool_], groups: NDArray[np.int64]) -> float:
    """How many independent videos would tell as much as these, of which those in one group may be alike.

    It is Korn and Graubard's (1998), kept between the sizes for wholly independent and for identical videos.
    """
    from scipy.special import stdtrit

    groups = np.unique(groups, return_inverse=True)[1]
    sizes, total, share = np.bincount(groups), len(groups), correct.mean()
    least = total**2 / (sizes**2).sum()
    if len(sizes) in (1, total) or share in (0, 1):  # nothing shows how much groups differ
        return float(least)
    variance = (np.bincount(groups, correct - share) ** 2).sum() / total**2 * len(sizes) / (len(sizes) - 1)
    size = share * (1 - share) / variance if variance else total
    doubt = (stdtrit(total - 1, 0.975) / stdtrit(len(sizes) - 1, 0.975)) ** 2  # a variance from few groups is unsure
    return float(max(least, min(size, total) * doubt))


@dataclass(frozen=True, eq=False)
class Scores:
    classes: tuple[str, ...]
    ids: tuple[str, ...]
    labels: NDArray[np.int64]  # (videos,)
    probabilities: NDArray[np.float32]  # (videos, classes)
    clip_top1: float | None = None  # over the test protocol's single views; a fusion has none
    groups: NDArray[np.int64] | None = None  # (videos,), a number for each recording or person
    identities: NDArray[np.uint64] | None = None  # (videos,), see PreparedDataset.identities

    @property
    def predictions(self) -> NDArray[np.int64]:
        return self.probabilities.argmax(axis=1)

    @property
    def correct(self) -> NDArray[np.bool_]:
        return self.predictions == self.labels

    def only(self, kept: NDArray[np.bool_]) -> "Scores":
        arrays = {name: array[kept] for name, array in self._arrays.items()}
        return Scores(self.classes, tuple(itertools.compress(self.ids, kept)), clip_top1=None, **arrays)

    @property
    def _arrays(self) -> Arrays:
        return {name: array for name in PER_VIDEO if (array := getattr(self, name)) is not None}

    def top(self, k: int) -> float:
        """The share of videos whose label is among the k best."""
        best = np.argsort(-self.probabilities, axis=1, kind="stable")[:, :k]
        return float((best == self.labels[:, None]).any(axis=1).mean())

    def confusion(self) -> NDArray[np.int64]:
        """Counts, with a row for each true class and a column for each predicted one."""
        n = len(self.classes)
        return np.bincount(self.labels * n + self.predictions, minlength=n * n).reshape(n, n)

    def accuracy(self) -> Accuracy:
        confusion, top1 = self.confusion(), self.top(1)
        counts = zip(self.classes, confusion.diagonal().tolist(), confusion.sum(axis=1).tolist(), strict=True)
        size = len(self.ids) if self.groups is None else effective_size(self.correct, self.groups)
        return Accuracy(
            video_top1=top1,
            video_top5=self.top(5),
            clip_top1=self.clip_top1,
            interval=wilson_interval(top1 * size, size),
            per_class={name: ClassAccuracy(n, right / n if n else None) for name, right, n in counts},
        )

    def save(self, path: Path) -> None:
        header = {"classes": self.classes, "clip_top1": self.clip_top1}
        write_archive(path, "score file", header, {"ids": np.array(self.ids, str), **self._arrays})

    @classmethod
    def load(cls, path: Path) -> "Scores":
        with open_archive(path, "score file") as (header, arrays):
            classes, ids = tuple(header["classes"]), tuple(arrays["ids"].tolist())
            scores = cls(
                classes, ids, clip_top1=header["clip_top1"], **{n: arrays[n] for n in PER_VIDEO if n in arrays}
            )
            if scores.probabilities.shape[1:] != (len(classes),) or {*map(len, scores._arrays.values())} != {len(ids)}:
                raise ValueError("its arrays differ in shape")
            return scores
