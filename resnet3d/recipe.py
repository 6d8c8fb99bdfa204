"""The 3D ResNet's recipes. "Hara" is 3D-ResNets-PyTorch of March 2018, and "the fork" is STAIR Lab's copy of it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from resnet3d.views import SCALES, multiscale_view, square
from stair_core.cache.source import Source
from stair_core.loading.views import View, even_starts, strided_starts
from stair_core.models.recipe import RgbRecipe
from stair_core.settings import within

if TYPE_CHECKING:
    from stair_core.weights import Pretrained


@dataclass(frozen=True, kw_only=True)
class ResNetRecipe(RgbRecipe):
    kind: ClassVar[str] = "resnet3d"
    paper_title: ClassVar[str | None] = "3D CNN, {frames} frames"
    family: ClassVar[str] = "ResNet"
    activation_bytes: ClassVar[int] = 400
    architecture: ClassVar[tuple[str, ...]] = ("depth", "shortcut", "width", "mean", "std")
    also_published: ClassVar[dict[str, tuple[Any, ...]]] = {"frames": (16, 60)}  # Table 5

    depth: Literal[10, 14, 18, 34, 50, 101]
    shortcut: Literal["A", "B"]
    width: int = within(1, 256)  # channels of the first stage
    scales: int = within(1, len(SCALES))  # how many of Hara's crop scales are drawn from
    validation_clips: int = within(1, 100)

    @property
    def model(self) -> str:
        return f"{self.kind}-{self.frames}"

    def build(self, n_classes: int) -> Any:
        from resnet3d.model import ResNet3D

        return ResNet3D(n_classes, self.depth, self.shortcut, self.width)

    def load_weights(self, name_or_path: str) -> "Pretrained":
        from resnet3d.weights import load

        return load(name_or_path, frames=self.input.length, family=self.family)

    def train_view(self, source: Source, rng: np.random.Generator) -> View:
        return multiscale_view(source, self.frames, self.scales, rng, self.flip)

    def validation_views(self, source: Source) -> list[View]:
        starts = even_starts(source.count("frames"), self.frames, self.validation_clips)
        return [View(start, square(source)) for start in starts]

    def test_views(self, source: Source) -> list[View]:
        starts = strided_starts(source.count("frames"), self.frames, stride=self.frames)
        return [View(start, square(source)) for start in starts]


@dataclass(frozen=True, kw_only=True)
class WideResNetRecipe(ResNetRecipe):
    kind: ClassVar[str] = "wide-resnet3d"
    family: ClassVar[str] = "Wide ResNet"
    activation_bytes: ClassVar[int] = 700

    depth: Literal[14, 50, 101]

    @property
    def title(self) -> str:
        return f"3D {self.family}, {self.frames} frames"

    def build(self, n_classes: int) -> Any:
        from resnet3d.model import WideResNet3D

        return WideResNet3D(n_classes, self.depth, self.shortcut, self.width)


@dataclass(frozen=True, kw_only=True)
class ResNeXtRecipe(WideResNetRecipe):
    kind: ClassVar[str] = "resnext3d"
    family: ClassVar[str] = "ResNeXt"
    architecture: ClassVar[tuple[str, ...]] = (*ResNetRecipe.architecture, "cardinality")

    cardinality: int = within(2, 512)  # groups in each 3x3x3 convolution

    def build(self, n_classes: int) -> Any:
        from resnet3d.model import ResNeXt3D

        return ResNeXt3D(n_classes, self.depth, self.shortcut, self.width, self.cardinality)


# fmt: off
RESNET3D = ResNetRecipe(
    name="resnet3d",
    depth=34,                             # paper
    width=64,                             # Hara
    shortcut="B",                         # the fork
    frames=30,                            # paper, which also tried 16 and 60
    size=112,                             # Hara
    scales=5,                             # Hara
    mean=(114.7748, 107.7354, 99.4750),   # Hara
    std=(38.7569, 37.8825, 40.0290),      # the fork
    epochs=200,                           # paper
    batch_size=64,                        # the fork
    lr=0.01,                              # Hara: 0.1 with dampening 0.9, which Chainer's rule does not have
    patience=10,                          # Hara
    momentum=0.9,                         # Hara
    weight_decay=1e-3,                    # Hara
    validation_clips=3,                   # Hara
)
# fmt: on

# Ours, for a CPU.
RESNET3D_SMALL = replace(
    RESNET3D,
    name="resnet3d-small",
    depth=10,
    width=8,
    short_side=64,
    size=40,
    scales=2,
    frame_step=4,
    epochs=16,
    min_steps=320,
    batch_size=16,
    lr=0.05,
    patience=None,
    lr_drops=(12,),
    validation_clips=1,
)

# Hara's deeper networks, on his clips of 16 frames. The paper names them, but gives no recipe.
_FULL, _SMALL = RESNET3D.fields(), RESNET3D_SMALL.fields()
RESNEXT3D = replace(ResNeXtRecipe(**_FULL, cardinality=32), name="resnext3d", depth=101, frames=16)
RESNEXT3D_SMALL = replace(ResNeXtRecipe(**_SMALL, cardinality=4), name="resnext3d-small", depth=14)
WIDE = replace(WideResNetRecipe(**_FULL), name="wide-resnet3d", depth=50, frames=16)
WIDE_SMALL = replace(WideResNetRecipe(**_SMALL), name="wide-resnet3d-small", depth=14)
