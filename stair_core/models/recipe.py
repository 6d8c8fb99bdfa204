"""A recipe: every number of a training run, and the network and views that follow from them."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from stair_core.cache.source import Source
from stair_core.errors import UsageError
from stair_core.loading.views import CENTRE_CROP, Input, RgbClip, Triple, View, even_starts, random_view, strided_starts
from stair_core.settings import changed, parse, within
from stair_core.streams import FrameSpec

if TYPE_CHECKING:
    from stair_core.weights import Pretrained


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    kind: ClassVar[str]  # names the class in stored files; unless a subclass gives one, it is the subclass's name
    activation_bytes: ClassVar[int] = 400  # training memory on a CPU for each byte of input pixels, roughly
    test_batch: ClassVar[int] = 8  # views of one video that are scored together
    feeds_fusion: ClassVar[bool] = False  # whether it stores scores of training videos, for a fusion to be fitted on
    reads_images: ClassVar[bool] = False  # whether it trains on folders of images, not of videos
    balanced: ClassVar[bool] = False  # whether an epoch draws every class equally often, not every video once
    new_layers: ClassVar[tuple[str, ...]] = ("fc",)  # those that pretrained weights need not have
    architecture: ClassVar[tuple[str, ...]] = ()  # the fields that go with a set of weights
    paper_title: ClassVar[str | None] = None  # what the paper's tables call it, with {fields}; None if they lack it
    also_published: ClassVar[dict[str, tuple[Any, ...]]] = {}  # other values that the paper tried

    name: str
    epochs: int = within(1, 10**6)
    min_steps: int = within(0, 10**9, default=0)  # on few videos, the schedule is stretched to take this many
    batch_size: int = within(1, 2**16)  # over all processes
    lr: float = within(1e-12, 1e12)
    lr_drops: tuple[int, ...] = within(1, 10**6, default=())  # the rate is divided by 10 after each of these epochs,
    patience: int | None = within(0, 10**6, default=None)  # and when validation loss stalls for longer than this
    warmup: int = within(0, 10**6, default=0)  # epochs over which the rate rises to lr
    momentum: float = within(0, 0.9999)
    weight_decay: float = within(0, 1)
    clip_norm: float | None = within(1e-12, 1e12, default=None)
    label_smoothing: float = within(0, 0.99, default=0.0)  # the share of each target that is spread over all classes
    pretrained: str | None = None  # the weights that training starts from unless told otherwise
    train_trunk: bool = True  # if not, only the last layer learns
    holdout: float = within(0, 0.5, default=0.0)  # the share of training videos left out, for a fusion to be fitted on

    frames: int = within(1, 1024)  # that a clip spans
    frame_step: int = within(1, 1024, default=1)
    size: int = within(16, 1024)  # of the network's input
    short_side: int = within(16, 2160, default=256)  # of the cached frames
    flip: bool = True  # if not, no view is mirrored, so that left and right can be told apart

    seed: int = within(0, 2**32 - 1, default=0)
    layers: Literal["fast", "stock"] = "fast"
    precision: Literal["fp32", "fp16"] = "fp32"
    micro_batch: int | None = within(1, 2**16, default=None)  # views that a device holds at once; None: what fits

    def __init_subclass__(cls) -> None:
        # A subclass may build another network, so its files and results must not pass for its parent's.
        if "kind" not in vars(cls):
            cls.kind = cls.__name__
        if "paper_title" not in vars(cls):
            cls.paper_title = None

    @property
    def model(self) -> str:
        """The key of its rows in tables, and of its published results."""
        return self.kind

    @property
    def title(self) -> str:
        return self.paper_title.format(**self.fields()) if self.paper_title else self.kind

    @property
    def in_paper(self) -> bool:
        """Whether it is the paper's recipe, or was before its settings were changed."""
        return self.paper_title is not None and self.name == self.kind

    @abstractmethod
    def build(self, n_classes: int) -> Any:
        """The network: a link from float (N, C, T, H, W) or (N, C, H, W) to logits, whose last layer is called `fc`."""

    def load_weights(self, name_or_path: str) -> "Pretrained":
        """Published weights, by name or from a file."""
        raise UsageError(f"no published weights fit {self.name}. --init takes an earlier run of it, or random.")

    @property
    @abstractmethod
    def input(self) -> Input: ...

    @abstractmethod
    def train_view(self, source: Source, rng: np.random.Generator) -> View: ...

    @abstractmethod
    def validation_views(self, source: Source) -> list[View]:
        """The views scored after each epoch."""

    @abstractmethod
    def test_views(self, source: Source) -> list[View]:
        """The views whose scores are averaged into the video's."""

    @property
    def test_size(self) -> int:
        """The size at which test views are loaded. If it is over `size`, its corners and centre are cropped."""
        return self.size

    @property
    def frame_spec(self) -> FrameSpec:
        return FrameSpec(short_side=self.short_side)

    def stretched(self, n_videos: int) -> Self:
        """The recipe with as many more epochs as `min_steps` asks for, and its drops at the same share of the run."""
        factor = max(1, self.min_steps / (self.epochs * math.ceil(n_videos / self.batch_size)))
        return self.changed({"epochs": round(self.epochs * factor), "lr_drops": self._scaled_drops(factor)})

    def drops_for(self, epochs: int) -> tuple[int, ...]:
        """`lr_drops` at the same share of a run of that length."""
        return self._scaled_drops(epochs / self.epochs)

    def _scaled_drops(self, factor: float) -> tuple[int, ...]:
        return tuple(max(1, round(epoch * factor)) for epoch in self.lr_drops)

    def fields(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def differences(self, other: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
        """Each field that differs from `other`, as read from JSON: its name, our value and theirs."""
        for name, ours in self.fields().items():
            theirs = other.get(name, self.__dataclass_fields__[name].default)
            if ours != (tuple(theirs) if isinstance(theirs, list) else theirs):
                yield name, ours, theirs

    def changed(self, settings: Mapping[str, Any]) -> Self:
        """A copy with other values, given as such or as the text of `--set`."""
        return changed(self, settings, f"the {self.kind} recipe")

    @classmethod
    def from_fields(cls, values: Mapping[str, Any]) -> Self:
        return parse(cls, values, f"the {cls.kind} recipe")


@dataclass(frozen=True, kw_only=True)
class RgbRecipe(Recipe):
    """For a network on RGB clips, by default on crops of frames that have been squeezed into a square."""

    # Of RGB in 0..255. The defaults are ImageNet's; pretrained weights bring their own.
    mean: Triple = within(-255, 255, default=(123.675, 116.28, 103.53))
    std: Triple = within(1e-3, 1e3, default=(58.395, 57.12, 57.375))

    @property
    def input(self) -> Input:
        return RgbClip(self.frame_spec, self.frames, self.frame_step, self.mean, self.std)

    def train_view(self, source: Source, rng: np.random.Generator) -> View:
        return random_view(source.count("frames"), self.frames, rng, self.flip)

    def validation_views(self, source: Source) -> list[View]:
        return [View(start, CENTRE_CROP) for start in even_starts(source.count("frames"), self.frames, 1)]

    def test_views(self, source: Source) -> list[View]:
        """Clips that overlap by half, as those of Donahue's LRCN do; the paper gives no protocol for it."""
        starts = strided_starts(source.count("frames"), self.frames, stride=max(1, self.frames // 2))
        return [View(start, CENTRE_CROP) for start in starts]
