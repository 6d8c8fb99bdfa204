"""What `evaluate` and `predict` know of a model, and a single network as such a classifier."""

import dataclasses
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import chainer
import numpy as np
from numpy.typing import NDArray

from stair_core import nn
from stair_core.cache.source import Source
from stair_core.errors import StairError
from stair_core.loading.loader import Batch, read_views
from stair_core.loading.views import View
from stair_core.models.recipe import Recipe
from stair_core.models.state import load_state, state_of
from stair_core.runs.archive import Arrays, prefixed, under, write_archive
from stair_core.streams import Stream

if TYPE_CHECKING:
    from stair_core.weights import Pretrained

Probabilities = NDArray[np.float32]

CPU_CROP_PIXELS = 2**20  # of the crops that a CPU scores at once: 20 at full size, where 50 take 0.4 GB more


def log_softmax(logits: NDArray[Any]) -> NDArray[np.float64]:
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


class Classifier(ABC):
    """One or more networks, and a rule that combines their scores for a video."""

    classes: tuple[str, ...]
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
        return tuple(network.recipe.input.stream for network in self.networks)

    def score(self, source: Source) -> Probabilities:
        """The probability of each class for one video, by the test protocol."""
        return self.combine([network.score_views(source).mean(axis=0, keepdims=True) for network in self.networks])[0]

    def use(self, gpu: int | None) -> None:
        for network in self.networks:
            network.link.to_device("@numpy" if gpu is None else f"@cupy:{gpu}")

    def save(self, path: Path) -> None:
        write_archive(path, "model", *self.contents())


class Network(Classifier):
    def __init__(self, recipe: Recipe, classes: Sequence[str]) -> None:
        self.recipe, self.input, self.classes = recipe, recipe.input, tuple(classes)
        self.trained_on = np.zeros(0, np.uint64)
        self.link = recipe.build(len(classes))
        nn.configure(self.link, recipe.layers)

    @classmethod
    def restore(cls, recipe_type: type[Recipe], header: Mapping[str, Any], arrays: Arrays) -> "Network":
        with nn.skip_init():
            network = cls(recipe_type.from_fields(header["recipe"]), [str(name) for name in header["classes"]])
        load_state(network.link, under("weights", arrays), adopt=True)
        network.trained_on = arrays["trained_on"]
        return network

    def start_from(self, pretrained: "Pretrained") -> None:
        new = tuple(f"{name}/" for name in self.recipe.new_layers if not under(name, pretrained.arrays))
        try:
            load_state(self.link, pretrained.arrays, keep=new)
        except ValueError as error:
            raise StairError(f"{pretrained.source} does not fit {self.recipe.name}: {error}.") from None
        self.trained_on = pretrained.trained_on

    def contents(self) -> tuple[dict[str, Any], Arrays]:
        stream = self.input.stream
        inputs = {stream.name: dataclasses.asdict(stream)}  # type: ignore[call-overload]
        header = {"kind": self.recipe.kind, "classes": self.classes, "recipe": self.recipe.fields(), "inputs": inputs}
        return header, {**prefixed("weights", state_of(self.link)), "trained_on": self.trained_on}

    @property
    def networks(self) -> tuple["Network", ...]:
        return (self,)

    def combine(self, probabilities: Sequence[Probabilities]) -> Probabilities:
        return probabilities[0]

    def forward(self, batch: Batch, keys: NDArray[np.uint64] | None = None) -> chainer.Variable:
        """Float32 logits. Views loaded larger than the network's input give a row for each of their crops."""
        xp = self.link.xp
        pixels, scale, shift = self.input.channels_last(batch.pixels), batch.affine[:, 0], batch.affine[:, 1]
        # A model trained in fp16 on a GPU has fp32 parameters, and runs in fp32 on a CPU.
        dtype = np.float16 if self.recipe.precision == "fp16" and xp is not np else np.float32
        if pixels.shape[-2] == self.recipe.size:
            x = nn.normalize(pixels, scale, shift, dtype)
        else:
            x = xp.concatenate([nn.normalize(*crop, dtype) for crop in self._crops(pixels, scale, shift)])
        return chainer.functions.cast(self.link(x, keys), np.float32)

    def _crops(self, pixels: Any, scale: Any, shift: Any) -> Iterator[tuple[Any, Any, Any]]:
        """The corners and the centre, each also in a mirror if the recipe allows it."""
        size = self.recipe.size
        margin = pixels.shape[-2] - size
        signs = self.link.xp.asarray(self.input.mirror_signs)
        mirrored = scale * signs, shift * signs
        for top, left in (*itertools.product((0, margin), repeat=2), (margin // 2, margin // 2)):
            crop = pixels[..., top : top + size, left : left + size, :]
            yield crop, scale, shift
            if self.recipe.flip:
                yield crop[..., ::-1, :], *mirrored

    def logits(self, batch: Batch) -> NDArray[np.float32]:
        """Inference on a batch that is on the device; the result is on the host."""
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            return chainer.backend.CpuDevice().send(self.forward(batch).array)

    def probabilities(self, batch: Batch) -> Probabilities:
        return np.exp(log_softmax(self.logits(batch))).astype(np.float32)

    def test_batches(self, source: Source) -> list[list[View]]:
        """A video's test views, in batches that hold no other video: so nothing else can change its score."""
        views, size = self.recipe.test_views(source), self.recipe.test_batch
        if self.link.xp is np and self.recipe.test_size > self.recipe.size:
            size = min(size, max(CPU_CROP_PIXELS // (10 * self.recipe.size**2), 1))
        return [views[i : i + size] for i in range(0, len(views), size)]

    def score_views(self, source: Source) -> Probabilities:
        """(views, classes)"""
        batches = (read_views(self.recipe, source, views, self.recipe.test_size) for views in self.test_batches(source))
        return np.concatenate([self.probabilities(Batch(*map(self.link.xp.asarray, batch))) for batch in batches])
