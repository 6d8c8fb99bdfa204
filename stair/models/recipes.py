"""The two networks' recipes. Nothing here is the paper's; docs/benchmarks.md says how the numbers were chosen."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from stair.models.streams import LevelledFrames, SteadyFlow
from stair.models.views import MotionClip
from stair_core.cache.source import Source
from stair_core.errors import UsageError
from stair_core.loading.views import CENTRE_CROP, View, even_starts, placed, random_start
from stair_core.models.recipe import Recipe, RgbRecipe
from stair_core.settings import within
from two_stream.views import RgbFrame, rgb_jitter

if TYPE_CHECKING:
    from stair_core.weights import Pretrained

FRAME_RATE = 15.0  # at most. Against 30 it halves the work, and doubles motion over the sensor's noise.


@dataclass(frozen=True, kw_only=True)
class FinetuneRecipe(Recipe):
    balanced: ClassVar[bool] = True

    @property
    def frame_spec(self) -> LevelledFrames:
        return LevelledFrames(self.short_side, FRAME_RATE)


@dataclass(frozen=True, kw_only=True)
class AppearanceRecipe(FinetuneRecipe, RgbRecipe):
    """An ImageNet ResNet on single frames, squeezed into a square so that nothing at the sides is lost."""

    kind: ClassVar[str] = "appearance"
    activation_bytes: ClassVar[int] = 800
    architecture: ClassVar[tuple[str, ...]] = ("depth", "shortcut", "mean", "std")

    depth: Literal[10, 18, 34, 50, 101]
    shortcut: Literal["B"] = "B"

    def __post_init__(self) -> None:
        if self.frames != 1:
            raise UsageError(f"the appearance network sees one frame, not frames={self.frames}.")

    def build(self, n_classes: int) -> Any:
        from resnet3d.model import ResNet3D

        return ResNet3D(n_classes, self.depth, self.shortcut, ndim=2)

    def load_weights(self, name_or_path: str) -> "Pretrained":
        from resnet3d.weights import load

        return load(name_or_path, ndim=2)

    @property
    def input(self) -> RgbFrame:
        return RgbFrame(self.frame_spec, 1, 1, self.mean, self.std)

    def train_view(self, source: Source, rng: np.random.Generator) -> View:
        box = placed(*rng.uniform(0.65, 1, 2), *rng.random(2))
        return View(
            random_start(source.count("frames"), 1, rng), box, rng.random() < 0.5 and self.flip, rgb_jitter(rng)
        )

    def validation_views(self, source: Source) -> list[View]:
        return [View(source.count("frames") // 2, CENTRE_CROP)]

    def test_views(self, source: Source) -> list[View]:
        starts = even_starts(source.count("frames"), 1, self.test_batch)
        return [View(start, CENTRE_CROP, flip=self.flip and i % 2 == 1) for i, start in enumerate(starts)]


@dataclass(frozen=True, kw_only=True)
class ProbeRecipe(FinetuneRecipe):
    """SigLIP on a few whole frames. Its last layer is fitted in one step, so the optimiser's fields mean nothing."""

    kind: ClassVar[str] = "siglip"
    architecture: ClassVar[tuple[str, ...]] = ()
    new_layers: ClassVar[tuple[str, ...]] = ("fc", "doubt")
    settable: ClassVar[tuple[str, ...]] = ("views", "size", "short_side", "seed", "layers")

    views: int = within(1, 64)  # frames of each video
    frames: int = 1
    flip: bool = False
    train_trunk: bool = False
    epochs: int = 1
    batch_size: int = 1
    lr: float = 1.0
    momentum: float = 0.0
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        if self.size % 16:
            raise UsageError(f"size={self.size} is not valid: SigLIP takes a multiple of 16.")

    def build(self, n_classes: int) -> Any:
        from stair.models.probe import Probe

        return Probe(n_classes, self.size)

    def load_weights(self, name_or_path: str) -> "Pretrained":
        from stair.models.probe import load_weights

        return load_weights(name_or_path)

    @property
    def input(self) -> RgbFrame:
        return RgbFrame(self.frame_spec, 1, 1, (127.5,) * 3, (127.5,) * 3)

    def train_view(self, source: Source, rng: np.random.Generator) -> View:
        return View(random_start(source.count("frames"), 1, rng))

    def validation_views(self, source: Source) -> list[View]:
        return self.test_views(source)

    def test_views(self, source: Source) -> list[View]:
        """The middle frames of equal parts of the video."""
        return [View(int((i + 0.5) / self.views * source.count("frames"))) for i in range(self.views)]


@dataclass(frozen=True, kw_only=True)
class MotionRecipe(FinetuneRecipe):
    """A small 3D network on flow. It never sees a frame, so it has little to recognise a room or a person by."""

    kind: ClassVar[str] = "motion"
    activation_bytes: ClassVar[int] = 100
    architecture: ClassVar[tuple[str, ...]] = ("width",)

    width: int = within(1, 256)  # channels of the first layer
    dropout: float = within(0, 0.99)
    one_mover: bool = False  # whether the window follows what moves most, or all that moves

    def build(self, n_classes: int) -> Any:
        from stair.models.motion_net import MotionNet

        return MotionNet(n_classes, self.size, self.width, self.dropout)

    @property
    def input(self) -> MotionClip:
        stream = SteadyFlow(frames=self.frame_spec, bound=self.short_side / 8, quality=95)
        return MotionClip(stream, self.frames, self.frame_step, self.one_mover)

    def train_view(self, source: Source, rng: np.random.Generator) -> View:
        # Sideways speed varies most: it depends on where the camera stands, which vertical speed does not.
        zoom, stretch, pace, speed, sideways = np.exp(rng.uniform(-1, 1, 5) * (0.33, 0.2, 0.2, 0.6, 1.0))
        box, (down, across) = placed(zoom * stretch, zoom / stretch), rng.uniform(-0.15, 0.15, 2)
        box = box._replace(top=box.top + down, left=box.left + across)
        # A video that is shorter than the clip lies anywhere within it.
        start = round((source.count("flow") - self.frames * pace) * rng.random())
        return View(start, box, rng.random() < 0.5 and self.flip, pace=pace, gain=(speed * sideways, speed))

    def validation_views(self, source: Source) -> list[View]:
        return [View((source.count("flow") - self.frames) // 2)]

    def test_views(self, source: Source) -> list[View]:
        """Clips that overlap by half or more, and at least two, each also in a mirror if that is allowed."""
        spare = source.count("flow") - self.frames
        starts = np.linspace(0, spare, max(2, 1 + math.ceil(2 * spare / self.frames)))
        return [View(round(start), flip=flip) for start in starts for flip in (False, True)[: 1 + self.flip]]


APPEARANCE = AppearanceRecipe(
    name="appearance",
    pretrained="timm/resnet18.a1_in1k",
    train_trunk=False,
    depth=18,
    frames=1,
    short_side=128,
    size=128,
    epochs=10,
    min_steps=200,
    lr_drops=(8,),
    batch_size=16,
    lr=0.03,
    momentum=0.9,
    weight_decay=1e-3,
)

MOTION = MotionRecipe(
    name="motion",
    width=16,
    dropout=0.3,
    one_mover=True,
    frames=32,
    short_side=128,
    size=32,
    epochs=30,
    min_steps=600,
    lr_drops=(21, 27),
    batch_size=16,
    lr=0.05,
    clip_norm=2.0,
    label_smoothing=0.1,
    momentum=0.9,
    weight_decay=1e-3,
)

SIGLIP = ProbeRecipe(name="siglip", pretrained="google/siglip-base-patch16-224", short_side=224, size=224, views=2)

# One of each kind of network that `stair finetune` trains.
PARTS = SIGLIP, APPEARANCE, MOTION
