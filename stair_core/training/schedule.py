"""What happens when: the learning rate and the batches, as functions of the position in the run."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stair_core.datasets import Video
from stair_core.loading.loader import Request
from stair_core.loading.prepared import PreparedDataset
from stair_core.models.recipe import Recipe
from stair_core.parallel.world import World

# Fixed, so that no view's batch-mates, and so no digit of the validation loss, depend on how the job is laid out.
VALIDATION_BATCH = 16
KEPT_BYTES = 2**27  # validation views that take no more than this are loaded only once


def learning_rate(recipe: Recipe, losses: Sequence[float]) -> float:
    """The rate of the epoch that follows epochs with these validation losses."""
    drops = sum(epoch <= len(losses) for epoch in recipe.lr_drops)
    if recipe.patience is not None:  # as PyTorch's ReduceLROnPlateau, which Hara et al. used
        best, stalled = math.inf, 0
        for loss in losses:
            best, stalled = (loss, 0) if loss < best * (1 - 1e-4) else (best, stalled + 1)
            if stalled > recipe.patience:
                drops, stalled = drops + 1, 0
    return recipe.lr * min(1, (len(losses) + 1) / (recipe.warmup + 1)) * 10.0**-drops


def balanced_draw(labels: NDArray[np.int32], rng: np.random.Generator) -> NDArray[np.intp]:
    """As many indices as labels. The classes' counts differ by one at most, and so do those of one class's videos."""
    order = np.lexsort((rng.random(len(labels)), labels))
    ends = np.cumsum(1 / np.bincount(labels)[labels[order]])  # the videos side by side, each class one unit long
    return order[np.searchsorted(ends[:-1], (np.arange(len(labels)) + rng.random()) * ends[-1] / len(labels))]


class Part(NamedTuple):
    """What goes with a batch from the loader."""

    labels: NDArray[np.int32]
    keys: NDArray[np.uint64] | None  # seed each view and its dropout; validation has none
    last: bool  # of this rank's parts of a step, or of a validation


Batches = Iterator[tuple[Part, list[Request]]]


class Schedule:
    """This rank's batches from any position on: each epoch's steps, then its validation."""

    def __init__(
        self, recipe: Recipe, prepared: PreparedDataset, train: Sequence[Video], micro_batch: int, world: World
    ) -> None:
        self.recipe, self.prepared, self.train = recipe, prepared, train
        self.micro_batch, self.world = micro_batch, world
        self.labels = np.array([video.label for video in train], np.int32)
        self.batch_size = min(recipe.batch_size, len(train))
        self.steps = math.ceil(len(train) / self.batch_size)

    def plan(self, epoch: int, step: int) -> Batches:
        for current in range(epoch, self.recipe.epochs):
            yield from self.training(current, step if current == epoch else 0)
            if current == epoch or not self.keeps_validation:
                yield from self._validation

    @cached_property
    def keeps_validation(self) -> bool:
        """Whether the plan has the validation batches only once, for the updater to keep."""
        views = sum(len(requests) for _, requests in self._validation)
        return views * math.prod(self.recipe.input.shape(self.recipe.size)) <= KEPT_BYTES

    @cached_property
    def _validation(self) -> list[tuple[Part, list[Request]]]:
        return list(self._plan_validation())

    def training(self, epoch: int, first_step: int) -> Batches:
        rng = np.random.default_rng([self.recipe.seed, epoch])
        order, keys = rng.permutation(len(self.train)), rng.integers(2**63, size=len(self.train), dtype=np.uint64)
        drawn = balanced_draw(self.labels, rng) if self.recipe.balanced else np.arange(len(self.train))
        for step in range(first_step, self.steps):
            # The short batch comes first, so that its poor statistics have faded by the time of validation.
            end = len(order) - (self.steps - 1 - step) * self.batch_size
            own = order[max(0, end - self.batch_size) : end][self.world.rank :: self.world.size]
            parts = np.array_split(own, max(1, math.ceil(len(own) / self.micro_batch)))
            for part in parts:
                requests = [Request(self.train[drawn[i]].id, int(keys[i])) for i in part]
                yield Part(self.labels[drawn[part]], keys[part], part is parts[-1]), requests

    def _plan_validation(self) -> Batches:
        videos = self.prepared.usable(self.prepared.dataset.val)
        for first in self.world.share(range(0, len(videos), VALIDATION_BATCH)):
            views = itertools.chain.from_iterable(map(self._views, videos[first : first + VALIDATION_BATCH]))
            while batch := list(itertools.islice(views, VALIDATION_BATCH)):
                labels, requests = zip(*batch, strict=True)
                yield Part(np.array(labels, np.int32), None, False), list(requests)
        yield Part(np.zeros(0, np.int32), None, True), []

    def _views(self, video: Video) -> list[tuple[int, Request]]:
        with self.prepared.open_source(video.id) as source:
            return [(video.label, Request(video.id, view)) for view in self.recipe.validation_views(source)]
