"""One optimiser step over a global batch, for any number of processes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import chainer
import numpy as np
from numpy.typing import NDArray

from stair_core import nn
from stair_core.errors import StairError
from stair_core.loading.loader import Batch
from stair_core.models.classifier import log_softmax
from stair_core.models.network import Network
from stair_core.parallel.world import World
from stair_core.training.schedule import Part, Schedule, learning_rate


@dataclass
class Position:
    """How far a run has come."""

    log: list[dict[str, float]] = field(default_factory=list)  # an entry for each finished epoch
    step: int = 0  # steps done in the current epoch; once all are, its validation is due
    iteration: int = 0
    sums: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])  # this rank's tally of the current epoch
    train_seconds: float = 0.0
    data_wait_seconds: float = 0.0

    @property
    def epoch(self) -> int:
        return len(self.log)


def tally(logits: NDArray[np.float32], labels: NDArray[np.int32]) -> tuple[float, int, int]:
    """The summed cross-entropy, the number right, and the number of views."""
    with np.errstate(invalid="ignore"):
        loss = -log_softmax(logits)[np.arange(len(labels)), labels].sum()
    return float(loss), int((logits.argmax(axis=1) == labels).sum()), len(labels)


def diverged(what: str, position: Position) -> StairError:
    return StairError(
        f"{what} became NaN or infinite in epoch {position.epoch + 1}. The last good snapshot, if any, is kept. "
        "Start a new run with a lower rate (--set lr=...), or with --set clip_norm=5."
    )


def freeze_trunk(network: Network) -> None:
    """Leave only the last layer to learn, if its recipe says so."""
    if not network.recipe.train_trunk:
        for child in network.link.children():
            if child is not network.last_layer:
                nn.freeze(child)


class Updater(chainer.training.Updater):
    def __init__(self, network: Network, schedule: Schedule, world: World) -> None:
        recipe = network.recipe
        self.network, self.schedule, self.world = network, schedule, world
        self.optimizer = nn.MomentumSGD(
            recipe.lr, recipe.momentum, recipe.weight_decay, recipe.clip_norm, recipe.precision
        ).setup(network.link)
        self.position = Position()
        self.batches: Iterator[tuple[Part, Batch]] = iter(())
        self._unread: list[tuple[Any, NDArray[np.int32]]] = []  # logits still on the device, with their labels
        self._kept: list[tuple[Part, Batch]] | None = None
        self._rate_epoch = -1

    def get_all_optimizers(self) -> dict[str, chainer.Optimizer]:
        return {"main": self.optimizer}

    def finalize(self) -> None:
        pass

    @property
    def iteration(self) -> int:
        return self.position.iteration

    @property
    def validation_due(self) -> bool:
        return self.position.step >= self.schedule.steps

    def update(self) -> None:
        position, link = self.position, self.network.link
        if self._rate_epoch != position.epoch:
            losses = [entry["validation/main/loss"] for entry in position.log]
            self.optimizer.lr, self._rate_epoch = learning_rate(self.network.recipe, losses), position.epoch
        if self.validation_due:  # the run was stopped just there
            return
        link.cleargrads()
        for part, batch in self.next_parts():
            self._accumulate(part, batch)
        if self.world.comm:
            # A rank whose share of a short batch is empty adds zeros. Frozen layers are left out of the traffic.
            self.world.comm.multi_node_mean_grad(
                link if self.network.recipe.train_trunk else self.network.last_layer, zero_fill=True
            )
        self.optimizer.update()
        position.step += 1
        position.iteration += 1

    def next_parts(self) -> Iterator[tuple[Part, Batch]]:
        """This rank's batches for the next step, or for the validation that is due."""
        for part, batch in self.batches:
            if len(part.labels):
                yield part, batch
            if part.last:
                return

    def validation_parts(self) -> Iterable[tuple[Part, Batch]]:
        if not self.schedule.keeps_validation:
            return self.next_parts()
        if self._kept is None:
            self._kept = [(part, Batch(*(array.copy() for array in batch))) for part, batch in self.next_parts()]
        return self._kept

    def _accumulate(self, part: Part, batch: Batch) -> None:
        logits = self.network.forward(batch, part.keys)
        self._unread.append((logits.array, part.labels))
        # Every view weighs 1 / batch size once the ranks' gradients are averaged, however the batch was cut.
        weight = len(part.labels) * self.world.size / self.schedule.batch_size
        loss = chainer.functions.softmax_cross_entropy(logits, self.network.link.xp.asarray(part.labels))
        if smoothing := self.network.recipe.label_smoothing:
            loss = (1 - smoothing) * loss - smoothing * chainer.functions.mean(chainer.functions.log_softmax(logits))
        self.optimizer.backward(loss if weight == 1 else loss * weight)

    def read_losses(self) -> None:
        """Bring the sums up to date. This waits for the device, so it is not done at every step."""
        for logits, labels in self._unread:
            step = tally(chainer.backend.CpuDevice().send(logits), labels)
            self.position.sums = [total + value for total, value in zip(self.position.sums, step, strict=True)]
        self._unread.clear()
        if not math.isfinite(self.position.sums[0]):
            raise diverged("the loss", self.position)
