"""`stair export`: a file for each network, with what a program needs to feed it, and one for a fused model's rule."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import chainer.functions as F
import numpy as np
import onnx
from chainer import Variable

from stair.prediction.export.converting import convert
from stair.prediction.export.graph import CannotExport
from stair.prediction.export.tracing import Forward, Shape
from stair_core import nn
from stair_core.cache.source import Source
from stair_core.errors import StairError
from stair_core.files import Outputs
from stair_core.models.classifier import Classifier
from stair_core.models.fusion import Fusion
from stair_core.models.network import Network
from stair_core.streams import Pixels, Size, stream_fields


def export(classifier: Classifier, path: Path) -> list[Path]:
    """Write `path`, and beside it the parts of a fused model. The links are left with stock layers."""
    kinds = [network.recipe.kind for network in classifier.networks if network is not classifier]
    parts = {kind: path.with_suffix(f".{kind}.onnx") for kind in kinds}
    outputs, paths = Outputs(path.parent), [*parts.values(), path]
    outputs.check(*paths)
    contents = [_network_file(network) for network in classifier.networks]
    if isinstance(classifier, Fusion):
        shapes = dict.fromkeys(parts, (len(classifier.classes),))
        about = {"classes": classifier.classes, "parts": {kind: part.name for kind, part in parts.items()}}
        contents.append(_file(classifier.kind, lambda *scores: _results(classifier.rule(scores)), shapes, about))
    for target, content in zip(paths, contents, strict=True):
        outputs.write(target, content)
    return paths


def _network_file(network: Network) -> bytes:
    recipe, reader = network.recipe, network.input
    values, scale, shift = reader.normalisation

    def forward(views: Variable) -> dict[str, Variable]:
        x = reader.channels_last(views) * np.asarray(scale, np.float32) + np.asarray(shift, np.float32)
        return _results(network.link(F.moveaxis(x, -1, 1)))

    box = recipe.test_views(_Wide())[0].box
    about = {
        "classes": network.classes,
        "values": values,
        "fps": reader.stream.frames.rate(network.fps or 30.0),
        "frames": reader.frames,
        "frame_step": reader.step,
        "size": recipe.size,
        "crop": box.height * recipe.size / recipe.test_size,  # the share of each side that a view keeps,
        "square": box.width < 0.75 * box.height,  # or of the short side alone
        "stream": stream_fields(reader.stream),
    }
    nn.configure(network.link, "stock")
    return _file(recipe.kind, forward, {"views": reader.shape(recipe.size)}, about)


def _results(logits: Variable) -> dict[str, Variable]:
    return {"probabilities": F.softmax(logits), "logits": logits}


def _file(name: str, forward: Forward, shapes: Mapping[str, Shape], about: Mapping[str, Any]) -> bytes:
    try:
        model = convert(forward, shapes, name)
    except CannotExport as error:
        raise StairError(f"{name} cannot be exported: it {error}. Write that part with other functions.") from None
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    return model.SerializeToString()


class _Wide(Source):
    """A video without pictures, twice as wide as high, which shows how a recipe crops."""

    def count(self, name: str) -> int:
        return 1

    def size(self, name: str) -> Size:
        return 256, 512

    def _decode(self, name: str, index: int, reduce: int) -> Pixels:
        raise NotImplementedError
