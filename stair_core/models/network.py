"""A link with its recipe and its classes: from views of a video to scores, and to a model file and back."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import chainer
import numpy as np
from numpy.typing import NDArray

from stair_core import nn
from stair_core.cache.source import Source
from stair_core.errors import StairError, UsageError
from stair_core.loading.loader import Batch, Sampler, read_views
from stair_core.loading.views import View
from stair_core.models.classifier import Classifier, Probabilities, log_softmax
from stair_core.models.recipe import Recipe
from stair_core.models.state import load_state, state_of
from stair_core.runs.archive import Arrays, prefixed, under
from stair_core.settings import restored
from stair_core.streams import stream_fields

if TYPE_CHECKING:
    from stair_core.weights import Pretrained

CPU_CROP_PIXELS = 2**20  # of the crops that a CPU scores at once: 20 at full size, where 50 take 0.4 GB more


class Network(Classifier):
    def __init__(self, recipe: Recipe, classes: Sequence[str]) -> None:
        self.recipe, self.input, self.classes = recipe, recipe.input, tuple(classes)
        self.trained_on = np.zeros(0, np.uint64)
        self.fps: float | None = None  # frames a second of its training videos; the oldest model files have none
        self.link = recipe.build(len(classes))
        nn.configure(self.link, recipe.layers)
        if not isinstance(self.link, nn.Model) or any(param.array is None for param in self.link.params()):
            self._try_out()

    def _try_out(self) -> None:
        """Run a user's link once. That gives their shapes to the layers of `L.Linear(None, n)` and the like."""
        recipe = self.recipe
        if recipe.precision == "fp16":
            raise UsageError(f"precision=fp16 needs a stair_core.nn.Model of its layers, unlike {recipe.name}'s.")
        pixels = np.zeros((2, *self.input.shape(recipe.size)), np.uint8)
        shape = self.logits(Batch(pixels, np.ones((2, 2, len(self.input.mirror_signs)), np.float32))).shape
        if shape != (2, len(self.classes)):
            raise UsageError(
                f"the network of {recipe.name} must give (samples, classes), here (2, {len(self.classes)}), "
                f"but it gives {shape}."
            )

    @classmethod
    def restore(cls, recipe_type: type[Recipe], header: Mapping[str, Any], arrays: Arrays) -> "Network":
        with nn.skip_init():
            network = cls(recipe_type.from_fields(header["recipe"]), [str(name) for name in header["classes"]])
        load_state(network.link, under("weights", arrays), adopt=True)
        network.trained_on, network.fps = arrays["trained_on"], header.get("fps")
        if network.fps is not None and not 0 < network.fps <= 1000:
            raise ValueError(f"it was trained at {network.fps} frames a second")
        # The recipe gives today's frames or flow, which need not be those that the network learnt from.
        stream = restored(network.input.stream, header["inputs"][network.input.stream.name])
        network.input = dataclasses.replace(network.input, stream=stream)
        return network

    @property
    def sampling(self) -> Sampler:
        return Sampler(self.input, self.recipe.train_view)

    @property
    def last_layer(self) -> chainer.Link:
        if not hasattr(self.link, "fc"):
            raise UsageError(f"this needs the last layer of {self.recipe.name}'s network to be called fc. Rename it.")
        return self.link.fc

    def start_from(self, pretrained: "Pretrained") -> None:
        new = tuple(f"{name}/" for name in self.recipe.new_layers if not under(name, pretrained.arrays))
        try:
            load_state(self.link, pretrained.arrays, keep=new)
        except ValueError as error:
            raise StairError(f"{pretrained.source} does not fit {self.recipe.name}: {error}.") from None
        self.trained_on = pretrained.trained_on

    def contents(self) -> tuple[dict[str, Any], Arrays]:
        stream = self.input.stream
        header = {
            "kind": self.recipe.kind,
            "classes": self.classes,
            "recipe": self.recipe.fields(),
            "inputs": {stream.name: stream_fields(stream)},
            "fps": self.fps,
        }
        return header, {**prefixed("weights", state_of(self.link)), "trained_on": self.trained_on}

    @property
    def networks(self) -> tuple["Network", ...]:
        return (self,)

    def combine(self, probabilities: Sequence[Probabilities]) -> Probabilities:
        return probabilities[0]

    def forward(self, batch: Batch, keys: NDArray[np.uint64] | None = None) -> chainer.Variable:
        """Float32 logits. `keys`, one for each view, seed the dropout in training."""
        with chainer.using_device(self.link.device), chainer.using_config("dropout_keys", keys):
            if keys is not None and not isinstance(self.link, nn.Model):
                self.link.xp.random.seed(int(keys[0]) % 2**32)  # so that F.dropout draws the same after a resume
            return chainer.functions.cast(self.link(self.normalized(batch)), np.float32)

    def normalized(self, batch: Batch) -> Any:
        """The link's input, channels first. Views loaded larger than that give a row for each of their crops."""
        xp = self.link.xp
        pixels, scale, shift = self.input.channels_last(batch.pixels), batch.affine[:, 0], batch.affine[:, 1]
        # A model trained in fp16 on a GPU has fp32 parameters, and runs in fp32 on a CPU.
        dtype = np.float16 if self.recipe.precision == "fp16" and xp is not np else np.float32
        if pixels.shape[-2] == self.recipe.size:
            x = nn.normalize(pixels, scale, shift, dtype)
        else:
            x = xp.concatenate([nn.normalize(*crop, dtype) for crop in self._crops(pixels, scale, shift)])
        return xp.moveaxis(x, -1, 1)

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
        return np.concatenate([self.probabilities(batch) for batch in self._read(source)])

    def view_features(self, source: Source) -> NDArray[np.float32]:
        """(views, features): what enters the last layer."""
        return np.concatenate([self.batch_features(batch) for batch in self._read(source)])

    def batch_features(self, batch: Batch) -> NDArray[np.float32]:
        with _Inputs(self.last_layer) as inputs:
            self.logits(batch)
        return np.concatenate(inputs.seen, dtype=np.float32)

    def _read(self, source: Source) -> Iterator[Batch]:
        for views in self.test_batches(source):
            yield Batch(*map(self.link.device.send, read_views(self.sampling, source, views, self.recipe.test_size)))


class _Inputs(chainer.LinkHook):
    """Collects on the host what this thread passes to one link."""

    name = "Inputs"

    def __init__(self, link: chainer.Link) -> None:
        self.link = link
        self.seen: list[NDArray[Any]] = []

    def forward_preprocess(self, call: Any) -> None:
        if call.link is self.link:
            x = chainer.as_array(call.args[0])
            self.seen.append(chainer.backend.CpuDevice().send(x).reshape(len(x), -1))
