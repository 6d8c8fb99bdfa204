"""The two streams' recipes. "SZ" is Simonyan and Zisserman (2014)."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from flow.spec import FlowSpec
from stair_core.cache.source import Source
from stair_core.errors import UsageError
from stair_core.loading.views import CENTRE_CROP, CROP_SHARE, View, even_starts, random_view
from stair_core.models.recipe import Recipe, RgbRecipe
from stair_core.settings import within
from two_stream.views import FlowStack, RgbFrame, rgb_jitter

if TYPE_CHECKING:
    from stair_core.weights import Pretrained


@dataclass(frozen=True, kw_only=True)
class CnnMRecipe(Recipe):
    """CNN-M-2048 on crops of a frame that has been squeezed into a square."""

    test_batch: ClassVar[int] = 5  # times ten crops
    feeds_fusion: ClassVar[bool] = True

    holdout: float = within(0, 0.5, default=0.1)  # as in stored runs that do not say
    width: float = within(0.01, 4)  # as a share of CNN-M-2048's
    dropout: float = within(0, 0.99)
    test_positions: int = within(1, 1000)

    def build(self, n_classes: int) -> Any:
        from two_stream.model import CNNM

        return CNNM(n_classes, len(self.input.mirror_signs), self.size, self.dropout, self.width)

    def _count(self, source: Source) -> int:
        return source.count(self.input.stream.name)

    def train_view(self, source: Source, rng: np.random.Generator) -> View:
        return random_view(self._count(source), self.frames, rng, self.flip)

    def validation_views(self, source: Source) -> list[View]:
        return [View(start, CENTRE_CROP) for start in even_starts(self._count(source), self.frames, 1)]

    def test_views(self, source: Source) -> list[View]:
        return [View(start) for start in even_starts(self._count(source), self.frames, self.test_positions)]

    @property
    def test_size(self) -> int:
        return round(self.size / CROP_SHARE)


@dataclass(frozen=True, kw_only=True)
class SpatialRecipe(CnnMRecipe, RgbRecipe):
    kind: ClassVar[str] = "spatial"
    paper_title: ClassVar[str | None] = "Spatial"
    activation_bytes: ClassVar[int] = 200
    architecture: ClassVar[tuple[str, ...]] = ("width", "size", "mean", "std")

    def __post_init__(self) -> None:
        if self.frames != 1:
            raise UsageError(f"the spatial net sees one frame, not frames={self.frames}.")

    def load_weights(self, name_or_path: str) -> "Pretrained":
        from two_stream.weights import load

        return load(name_or_path)

    @property
    def input(self) -> RgbFrame:
        return RgbFrame(self.frame_spec, 1, 1, self.mean, self.std)

    def train_view(self, source: Source, rng: np.random.Generator) -> View:
        return super().train_view(source, rng)._replace(tint=rgb_jitter(rng))


@dataclass(frozen=True, kw_only=True)
class PretrainRecipe(SpatialRecipe):
    """The spatial net on folders of images."""

    kind: ClassVar[str] = "spatial-pretrain"
    feeds_fusion: ClassVar[bool] = False
    reads_images: ClassVar[bool] = True

    holdout: float = within(0, 0.5, default=0.0)


@dataclass(frozen=True, kw_only=True)
class TemporalRecipe(CnnMRecipe):
    kind: ClassVar[str] = "temporal"
    paper_title: ClassVar[str | None] = "Temporal"
    activation_bytes: ClassVar[int] = 40
    architecture: ClassVar[tuple[str, ...]] = ("width", "size", "frames", "frame_step", "flow_gain")

    flow: Literal["accurate", "fast", "brox", "tvl1", "tvl1-opencv"]
    flow_bound: float = within(0.1, 1000)  # pixels a frame, beyond which the cache clips
    flow_gain: float = within(1e-6, 1e6)

    @property
    def input(self) -> FlowStack:
        stream = FlowSpec(frames=self.frame_spec, method=self.flow, bound=self.flow_bound)
        return FlowStack(stream, self.frames, self.frame_step, self.flow_gain)


# fmt: off
SPATIAL = SpatialRecipe(
    name="spatial",
    pretrained="cnn-m-2048",   # paper: trained on ILSVRC2012
    train_trunk=False,         # paper
    width=1.0,
    frames=1,                  # paper
    size=224,                  # SZ
    batch_size=32,             # paper
    lr=0.001,                  # paper
    lr_drops=(140, 190),       # paper
    epochs=250,                # ours: the paper gives no total
    dropout=0.5,               # SZ
    momentum=0.9,              # SZ
    weight_decay=5e-4,         # ours
    test_positions=25,         # SZ
    holdout=0.0,               # paper
)

TEMPORAL = TemporalRecipe(
    name="temporal",
    width=1.0,
    flow="brox",               # paper
    flow_bound=20.0,           # ours, as is usual
    flow_gain=0.25,            # ours: with dropout 0.9, SZ's scale of 0..255 starts our net at a loss of about 90
    frames=10,                 # paper
    size=224,                  # SZ
    batch_size=32,             # paper
    lr=0.001,                  # paper
    lr_drops=(330,),           # paper
    epochs=400,                # ours: the paper gives no total
    dropout=0.9,               # SZ
    momentum=0.9,              # SZ
    weight_decay=5e-4,         # ours
    test_positions=25,         # SZ
    holdout=0.0,               # paper
)

SPATIAL_PRETRAIN = PretrainRecipe(
    name="spatial-pretrain",
    width=1.0,
    frames=1,
    size=224,                  # SZ
    batch_size=256,            # SZ
    lr=0.01,                   # SZ
    lr_drops=(30, 60),         # ours
    epochs=80,                 # ours
    dropout=0.5,               # SZ
    momentum=0.9,              # SZ
    weight_decay=5e-4,         # ours
    test_positions=1,
)
# fmt: on

# Ours, for a CPU.
_SMALL: dict[str, Any] = {
    "width": 0.125,
    "short_side": 64,
    "size": 56,
    "batch_size": 16,
    "min_steps": 500,
    "lr": 0.01,
    "clip_norm": 2.0,
    "dropout": 0.1,
    "test_positions": 5,
    "holdout": 0.1,
}
SPATIAL_SMALL = replace(
    SPATIAL, name="spatial-small", pretrained=None, train_trunk=True, epochs=40, lr_drops=(28, 36), **_SMALL
)
TEMPORAL_SMALL = replace(
    TEMPORAL, name="temporal-small", flow_bound=8.0, flow_gain=2.0, epochs=25, lr_drops=(20,), **_SMALL
)
