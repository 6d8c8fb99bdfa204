"""`stair export`: a file for each network, with what a program needs to feed it, and one for a fused model's rule."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import chainer
import chainer.functions as F
import numpy as np
import onnx
from chainer import Variable

from stair.prediction.export.converting import convert
from stair.prediction.export.graph import CannotExport
from stair.prediction.export.tracing import Forward, Shape
from stair.prediction.zero_shot import ZeroShot
from stair_core import nn
from stair_core.cache.source import Source
from stair_core.errors import StairError
from stair_core.files import Outputs
from stair_core.loading.views import Input
from stair_core.models.classifier import Classifier
from stair_core.models.fusion import Fusion
from stair_core.models.network import Network
from stair_core.streams import Pixels, Size, stream_fields


class Part(NamedTuple):
    name: str
    link: chainer.Link
    input: Input
    size: int
    crop: float = 1.0  # the share of each side that a test view keeps,
    square: bool = False  # or of the short side alone


def export(classifier: Classifier, path: Path) -> list[Path]:
    """Write `path`, and beside it the parts of a fused model. The links are left with stock layers."""
    parts = [_part(network) for network in classifier.networks]
    if isinstance(classifier, ZeroShot):
        parts.append(Part("zero-shot", classifier.link, classifier.input, classifier.size))
    is_fused = isinstance(classifier, Fusion)
    paths = [*(path.with_suffix(f".{part.name}.onnx") for part in parts if is_fused), path]
    outputs = Outputs(path.parent)
    outputs.check(*paths)
    for target, content in zip(paths, list(_contents(classifier, parts, paths)), strict=True):
        outputs.write(target, content)
    return paths


def _contents(classifier: Classifier, parts: list[Part], paths: list[Path]) -> Iterator[bytes]:
    shared = {"classes": classifier.classes}
    for part in parts:
        nn.configure(part.link, "stock")
        about = shared | _about(part, classifier.training_fps)
        yield _file(part.name, _network(part), {"views": part.input.shape(part.size)}, about)
    if isinstance(classifier, Fusion):
        shapes = {part.name: (len(classifier.classes),) for part in parts}
        files = {part.name: path.name for part, path in zip(parts, paths, strict=False)}
        yield _file(
            classifier.kind, lambda *scores: _results(classifier.rule(scores)), shapes, shared | {"parts": files}
        )


def _network(part: Part) -> Forward:
    _, scale, shift = part.input.normalisation

    def forward(views: Variable) -> dict[str, Variable]:
        x = part.input.channels_last(views) * np.asarray(scale, np.float32) + np.asarray(shift, np.float32)
        return _results(part.link(F.moveaxis(x, -1, 1)))

    return forward


def _results(logits: Variable) -> dict[str, Variable]:
    return {"probabilities": F.softmax(logits), "logits": logits}


def _file(name: str, forward: Forward, shapes: Mapping[str, Shape], about: Mapping[str, Any]) -> bytes:
    try:
        model = convert(forward, shapes, name)
    except CannotExport as error:
        raise StairError(f"{name} cannot be exported: it {error}. Write that part with other functions.") from None
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    return model.SerializeToString()


def _about(part: Part, training_fps: float | None) -> dict[str, Any]:
    stream = part.input.stream
    return {
        "values": part.input.normalisation.values,
        "fps": stream.frames.rate(training_fps or 30.0),
        "frames": part.input.frames,
        "frame_step": part.input.step,
        "size": part.size,
        "crop": part.crop,
        "square": part.square,
        "stream": stream_fields(stream),
    }


class _Wide(Source):
    """A video without pictures, twice as wide as high, which shows how a recipe crops."""

    def count(self, name: str) -> int:
        return 1

    def size(self, name: str) -> Size:
        return 256, 512

    def _decode(self, name: str, index: int, reduce: int) -> Pixels:
        raise NotImplementedError


def _part(network: Network) -> Part:
    recipe = network.recipe
    box = recipe.test_views(_Wide())[0].box
    crop = box.height * recipe.size / recipe.test_size
    return Part(recipe.kind, network.link, network.input, recipe.size, crop, square=box.width < 0.75 * box.height)
