"""DETR (Carion et al. 2020), to find people: a ResNet-50, and a transformer that answers 100 queries with a box each.

The weights are Facebook's `detr-resnet-50` (Apache-2.0), trained on COCO.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import chainer
import chainer.functions as F
import cv2
import numpy as np
from chainer import Variable
from numpy.typing import NDArray

from resnet3d.model import ResNet3D
from resnet3d.weights import their_layer as their_resnet_layer
from stair.models.transformer import Attention, Embedding, FeedForward, LayerNorm, infer, load_tensors, read_part
from stair_core import nn
from stair_core.weights import IMAGENET, OnHub

WEIGHTS = OnHub("facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b")
WIDTH, HEADS, HIDDEN, DEPTH, EPS = 256, 8, 2048, 6, 1e-5
QUERIES, CLASSES, PERSON = 100, 92, 1  # COCO's category numbers; the last class is "no object"
SHORT_SIDE = 256  # ours: a tenth of the work of DETR's 800


class People(NamedTuple):
    """Those found in one frame, the surest first."""

    scores: NDArray[np.float32]  # (n,)
    boxes: NDArray[np.float32]  # (n, 4): left, top, right and bottom, as shares of the frame's width and height


class EncoderBlock(chainer.Chain):
    def __init__(self) -> None:
        super().__init__()
        with self.init_scope():
            self.self_attn = Attention(WIDTH, HEADS)
            self.self_attn_layer_norm = LayerNorm(WIDTH, EPS)
            self.mlp = FeedForward(WIDTH, HIDDEN, gelu=False)
            self.final_layer_norm = LayerNorm(WIDTH, EPS)

    def forward(self, x: Variable, positions: Any) -> Variable:
        placed = x + positions
        x = self.self_attn_layer_norm(x + self.self_attn(placed, placed, x))
        return self.final_layer_norm(x + self.mlp(x))


class DecoderBlock(chainer.Chain):
    def __init__(self) -> None:
        super().__init__()
        with self.init_scope():
            self.self_attn = Attention(WIDTH, HEADS)
            self.self_attn_layer_norm = LayerNorm(WIDTH, EPS)
            self.encoder_attn = Attention(WIDTH, HEADS)
            self.encoder_attn_layer_norm = LayerNorm(WIDTH, EPS)
            self.mlp = FeedForward(WIDTH, HIDDEN, gelu=False)
            self.final_layer_norm = LayerNorm(WIDTH, EPS)

    def forward(self, x: Variable, queries: Variable, keys: Variable, values: Variable) -> Variable:
        placed = x + queries
        x = self.self_attn_layer_norm(x + self.self_attn(placed, placed, x))
        x = self.encoder_attn_layer_norm(x + self.encoder_attn(x + queries, keys, values))
        return self.final_layer_norm(x + self.mlp(x))


class DETR(chainer.Chain):
    """Normalised pictures (N, H, W, 3) to logits (N, 100, 92) and boxes (N, 100, 4): centre x, y, width and height."""

    def __init__(self) -> None:
        super().__init__()
        with self.init_scope():
            self.backbone = ResNet3D(1, depth=50, ndim=2)
            self.input_projection = nn.Linear(2048, WIDTH)
            self.encoder = chainer.ChainList(*(EncoderBlock() for _ in range(DEPTH)))
            self.query_position_embeddings = Embedding(QUERIES, WIDTH)
            self.decoder = chainer.ChainList(*(DecoderBlock() for _ in range(DEPTH)))
            self.layernorm = LayerNorm(WIDTH, EPS)
            self.class_labels_classifier = nn.Linear(WIDTH, CLASSES)
            self.bbox_predictor = chainer.ChainList(
                nn.Linear(WIDTH, WIDTH, relu=True), nn.Linear(WIDTH, WIDTH, relu=True), nn.Linear(WIDTH, 4)
            )
        del self.backbone.fc

    @classmethod
    def pretrained(cls, folder: Path | None = None) -> Self:
        """With Facebook's weights, frozen: downloaded, or from a `folder` with their files."""
        with nn.skip_init():
            model = cls()
        path = WEIGHTS.fetch(folder=folder)
        tensors = read_part(path)
        if (projection := "model.input_projection.weight") in tensors:  # a 1x1 convolution
            tensors[projection] = tensors[projection].squeeze()
        load_tensors(model, path, tensors, _their_layer, "DETR with a ResNet-50")
        return model

    def forward(self, x: Variable) -> tuple[Variable, Variable]:
        h = next(h for name, h in self.backbone.activations(x) if name == "layer4")
        positions = self.device.send(_positions(*h.shape[1:3]))
        memory = self.input_projection(F.reshape(h, (len(h), -1, h.shape[-1])))
        for block in self.encoder:
            memory = block(memory, positions)
        keys, queries = memory + positions, self.query_position_embeddings()
        # The decoder starts from zeros. One sample of them serves the whole batch, until it meets the pictures.
        h = Variable(self.xp.zeros((1, QUERIES, WIDTH), np.float32), requires_grad=False)
        for block in self.decoder:
            h = block(h, queries, keys, memory)
        boxes = h = self.layernorm(h)
        for layer in self.bbox_predictor:
            boxes = layer(boxes)
        return self.class_labels_classifier(h), F.sigmoid(boxes)

    def people(
        self, frames: Sequence[NDArray[np.uint8]] | NDArray[np.uint8], threshold: float = 0.7, side: int = SHORT_SIDE
    ) -> list[People]:
        """The people in RGB frames of one shape, which are first resized to this short `side`."""

        def run(batch: Any) -> Variable:
            logits, boxes = self(prepare(batch, side, self.device))
            return F.concat([F.softmax(logits, axis=2)[..., PERSON, None], boxes], axis=2)

        found = []
        for answers in infer(self, run, frames, (QUERIES, 5)):
            order = np.argsort(-answers[:, 0], kind="stable")
            scores, centres, sizes = np.split(answers[order[answers[order, 0] > threshold]], [1, 3], axis=1)
            found.append(People(scores[:, 0], np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, 1)))
        return found


def prepare(frames: Sequence[NDArray[np.uint8]] | NDArray[np.uint8], side: int, device: Any) -> Any:
    """The link's input on `device`. The long side is held to 2.5 times `side`, so that a panorama stays cheap."""
    height, width = frames[0].shape[:2]
    scale = min(side / min(height, width), 2.5 * side / max(height, width))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    pixels = np.stack([cv2.resize(frame, size, interpolation=method) for frame in frames])
    mean, std = (np.tile(np.array(IMAGENET[name], np.float32), (len(pixels), 1)) for name in ("mean", "std"))
    return nn.normalize(device.send(pixels), device.send(1 / std), device.send(-mean / std), np.float32)


@functools.lru_cache(maxsize=8)
def _positions(rows: int, columns: int) -> NDArray[np.float32]:
    """(rows * columns, width): sines and cosines of the row, then of the column, each scaled to end at 2 pi."""
    periods = 10000 ** (np.arange(WIDTH // 4) / (WIDTH // 4))
    places = (np.indices((rows, columns)).reshape(2, -1).T + 1) / (rows, columns) * 2 * np.pi
    angles = places[..., None] / periods
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(-1, WIDTH).astype(np.float32)


def _their_layer(ours: str) -> str:
    first, _, rest = ours.partition("/")
    if first == "backbone":
        return f"model.backbone.conv_encoder.model.{their_resnet_layer(rest)}"
    name = f"{first}.layers.{rest.replace('mlp/', '').replace('/', '.')}" if rest else first
    if first in ("class_labels_classifier", "bbox_predictor"):
        return name
    return "model.decoder.layernorm" if first == "layernorm" else f"model.{name}"
