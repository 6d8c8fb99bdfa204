"""SigLIP (Zhai, Mustafa, Kolesnikov and Beyer 2023): pictures and texts as unit vectors, close when they agree.

The two towers load apart, from Google's `siglip-base-patch16-224` (Apache-2.0).
"""

import string
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import chainer
import chainer.functions as F
import cv2
import numpy as np
from chainer import Variable
from numpy.typing import NDArray
from PIL import Image

from stair.models.transformer import Attention, Embedding, FeedForward, LayerNorm, infer, load_tensors, read_part
from stair_core import nn
from stair_core.weights import OnHub

WIDTH, HEADS, HIDDEN, DEPTH, EPS = 768, 12, 3072, 12, 1e-6
SIZE, PATCH = 224, 16
VOCABULARY, TOKENS = 32000, 64
SCALE, BIAS = 117.33076, -12.93244  # learnt with the weights: exp(logit_scale) and logit_bias
WEIGHTS = OnHub("google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed")

Features = NDArray[np.float32]


class Block(chainer.Chain):
    def __init__(self) -> None:
        super().__init__()
        with self.init_scope():
            self.layer_norm1 = LayerNorm(WIDTH, EPS)
            self.self_attn = Attention(WIDTH, HEADS)
            self.layer_norm2 = LayerNorm(WIDTH, EPS)
            self.mlp = FeedForward(WIDTH, HIDDEN, gelu=True)

    def forward(self, x: Variable) -> Variable:
        h = self.layer_norm1(x)
        x = x + self.self_attn(h, h, h)
        return x + self.mlp(self.layer_norm2(x))


class Encoder(chainer.ChainList):
    def __init__(self) -> None:
        super().__init__(*(Block() for _ in range(DEPTH)))

    def forward(self, x: Variable) -> Variable:
        for block in self:
            x = block(x)
        return x


class AttentionPool(chainer.Chain):
    """(N, tokens, width) -> (N, width): one learnt query attends to all tokens."""

    def __init__(self) -> None:
        super().__init__()
        with self.init_scope():
            self.probe = Embedding(1, WIDTH)
            self.attention = Attention(WIDTH, HEADS)
            self.layernorm = LayerNorm(WIDTH, EPS)
            self.mlp = FeedForward(WIDTH, HIDDEN, gelu=True)

    def forward(self, x: Variable) -> Variable:
        h = F.reshape(self.attention(F.reshape(self.probe(), (1, 1, WIDTH)), x, x), (-1, WIDTH))
        return h + self.mlp(self.layernorm(h))


class ImageTower(chainer.Chain):
    """A ViT-B/16, from float (N, H, W, 3) between -1 and 1 to unit features (N, 768). H and W are multiples of 16."""

    def __init__(self) -> None:
        super().__init__()
        with self.init_scope():
            self.patch_embedding = nn.Linear(PATCH * PATCH * 3, WIDTH)
            self.position_embedding = Embedding((SIZE // PATCH) ** 2, WIDTH)
            self.layers = Encoder()
            self.post_layernorm = LayerNorm(WIDTH, EPS)
            self.head = AttentionPool()

    @classmethod
    def pretrained(cls, folder: Path | None = None) -> Self:
        """With Google's weights, frozen: downloaded, or from a `folder` with their files."""
        with nn.skip_init():
            tower = cls()
        path = WEIGHTS.fetch("model.safetensors", folder)
        load_tensors(tower, path, _as_our_layers(read_part(path, "vision_model.")), _their_layer, "SigLIP B/16")
        return tower

    def forward(self, x: Variable) -> Variable:
        rows, columns = x.shape[1] // PATCH, x.shape[2] // PATCH
        patches = F.transpose(F.reshape(x, (-1, rows, PATCH, columns, PATCH * 3)), (0, 1, 3, 2, 4))
        h = self.patch_embedding(F.reshape(patches, (-1, rows * columns, PATCH * PATCH * 3)))
        h = self.layers(h + self._positions(rows, columns))
        return F.normalize(self.head(self.post_layernorm(h)), eps=1e-12)

    def _positions(self, rows: int, columns: int) -> Variable:
        """The learnt grid of position vectors, resized bicubically if the picture has another size."""
        side = SIZE // PATCH
        if rows == columns == side:
            return self.position_embedding()
        identity = np.eye(side, dtype=np.float32)
        down, across = (cv2.resize(identity, (side, n), interpolation=cv2.INTER_CUBIC) for n in (rows, columns))
        return F.matmul(self.device.send(np.kron(down, across)), self.position_embedding())

    def embed(self, frames: Sequence[NDArray[np.uint8]] | NDArray[np.uint8], size: int = SIZE) -> Features:
        """Features (N, 768) of RGB frames of any shape. A smaller `size`, a multiple of 16, is faster and coarser."""

        def run(batch: Any) -> Variable:
            return self(self.device.send(squeeze(batch, size)).astype(np.float32) / np.float32(127.5) - np.float32(1))

        return infer(self, run, frames, (WIDTH,))


def squeeze(frames: Sequence[NDArray[np.uint8]] | NDArray[np.uint8], size: int = SIZE) -> NDArray[np.uint8]:
    """Whole frames resized to squares, as in SigLIP's training: (N, size, size, 3)."""
    return np.stack([np.asarray(Image.fromarray(f).resize((size, size), Image.Resampling.BICUBIC)) for f in frames])


class TextTower(chainer.Chain):
    """From int32 tokens (N, 64) to unit features (N, 768). It knows English only."""

    def __init__(self) -> None:
        super().__init__()
        with self.init_scope():
            self.token_embedding = Embedding(VOCABULARY, WIDTH)
            self.position_embedding = Embedding(TOKENS, WIDTH)
            self.layers = Encoder()
            self.final_layer_norm = LayerNorm(WIDTH, EPS)
            self.head = nn.Linear(WIDTH, WIDTH)

    @classmethod
    def pretrained(cls, folder: Path | None = None) -> Self:
        """With Google's weights, frozen, and their vocabulary: downloaded, or from a `folder` with their files."""
        import sentencepiece

        with nn.skip_init():
            tower = cls()
        path = WEIGHTS.fetch("model.safetensors", folder)
        load_tensors(tower, path, read_part(path, "text_model."), _their_layer, "SigLIP B/16")
        tower.pieces = sentencepiece.SentencePieceProcessor(
            model_proto=WEIGHTS.fetch("spiece.model", folder).read_bytes()
        )
        return tower

    def forward(self, tokens: Any) -> Variable:
        h = self.layers(F.embed_id(tokens, self.token_embedding()) + self.position_embedding())
        return F.normalize(self.head(self.final_layer_norm(h[:, -1])), eps=1e-12)

    def tokenize(self, texts: Sequence[str]) -> NDArray[np.int32]:
        """Lower case and without punctuation, cut or filled up to 64 tokens, as in training."""
        tokens = np.full((len(texts), TOKENS), self.pieces.eos_id(), np.int32)
        for row, text in zip(tokens, texts, strict=True):
            words = text.lower().translate(str.maketrans("", "", string.punctuation)).split()
            pieces = self.pieces.encode(" ".join(words))[: TOKENS - 1]
            row[: len(pieces)] = pieces
        return tokens

    def embed(self, texts: Sequence[str]) -> Features:
        """Features (N, 768) of texts. Underscores vanish with the other punctuation: replace them first."""
        return infer(self, lambda batch: self(self.device.send(self.tokenize(batch))), texts, (WIDTH,))


def logits(images: Features, texts: Features) -> Features:
    """(images, texts): the log odds that a text is a picture's caption. A softmax over texts chooses among them."""
    return np.float32(SCALE) * (images @ texts.T) + np.float32(BIAS)


def _their_layer(ours: str) -> str:
    group = "embeddings." if ours.endswith("_embedding") else "encoder." if ours.startswith("layers") else ""
    return group + ours.replace("/", ".")


def _as_our_layers(tensors: dict[str, Any]) -> dict[str, Any]:
    """Their patch convolution as a linear layer, and their pooling's packed projections apart."""
    patches = "embeddings.patch_embedding.weight"
    with suppress(KeyError, ValueError):  # another network's file, which loading reports
        tensors[patches] = tensors[patches].transpose(0, 2, 3, 1).reshape(WIDTH, -1)
        tensors["head.probe.weight"] = tensors.pop("head.probe")[0]
        for leaf in ("weight", "bias"):
            parts = np.split(tensors.pop(f"head.attention.in_proj_{leaf}"), 3)
            tensors |= {f"head.attention.{name}_proj.{leaf}": part for name, part in zip("qkv", parts, strict=True)}
    return tensors
