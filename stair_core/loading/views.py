"""Views: which frames of a video a network sees, and how they are cropped."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stair_core.cache.source import Source
from stair_core.errors import UsageError
from stair_core.streams import Crop, FrameSpec, Stream

Triple = tuple[float, float, float]

SMALLEST_COMPILED = 2**15  # bytes of a resized picture. Smaller ones are not worth the start of Numba.


class Box(NamedTuple):
    """A crop, in fractions of the frame's height and width."""

    top: float = 0.0
    left: float = 0.0
    height: float = 1.0
    width: float = 1.0

    def slices(self, height: int, width: int) -> Crop:
        rows, columns = max(1, round(self.height * height)), max(1, round(self.width * width))
        top, left = min(round(self.top * height), height - rows), min(round(self.left * width), width - columns)
        return slice(top, top + rows), slice(left, left + columns)


class View(NamedTuple):
    start: int
    box: Box = Box()
    flip: bool = False
    tint: Triple = (0.0, 0.0, 0.0)  # added to R, G and B
    pace: float = 1.0  # frames of the video for each of the view's, in inputs that can vary it
    gain: tuple[float, float] = (1.0, 1.0)  # on the dx and dy of flow, likewise


def placed(height: float, width: float, down: float = 0.5, across: float = 0.5) -> Box:
    """A box of that size, `down` and `across` of the way from the top left corner to the bottom right."""
    return Box(down * (1 - height), across * (1 - width), height, width)


CROP_SHARE = 224 / 256  # of each side, for the 2D networks: "resize to 256x256, then crop 224x224"
CENTRE_CROP = placed(CROP_SHARE, CROP_SHARE)


def random_view(count: int, length: int, rng: np.random.Generator, flip: bool) -> View:
    """Any clip of `length` out of `count`, any crop of that share, and with `flip` a mirror half the time."""
    box = placed(CROP_SHARE, CROP_SHARE, *rng.random(2))
    return View(random_start(count, length, rng), box, rng.random() < 0.5 and flip)


def random_start(count: int, length: int, rng: np.random.Generator) -> int:
    return int(rng.integers(max(count - length, 0) + 1))


def even_starts(count: int, length: int, n: int) -> list[int]:
    """The starts of n clips spread from the first frame to the last; a single one is in the middle."""
    last = max(count - length, 0)
    return [last // 2] if n == 1 else [round(i * last / (n - 1)) for i in range(n)]


def strided_starts(count: int, length: int, stride: int) -> range:
    """The starts of all whole clips, `stride` apart; a video shorter than a clip has one."""
    return range(0, max(count - length, 0) + 1, stride)


def resize_into(out: NDArray[np.uint8], image: NDArray[np.uint8], flip: bool) -> None:
    """`cv2.resize` with its bilinear filter, then with `flip` a mirror."""
    if out.size >= SMALLEST_COMPILED and out.shape != image.shape:
        from stair_core.pictures import bilinear

        if bilinear.resize(out, image, flip):
            return
    cv2.resize(image, (out.shape[1], out.shape[0]), dst=out)
    if flip:
        cv2.flip(out, 1, dst=out)


class Normalisation(NamedTuple):
    """For programs that make a view themselves: what they give, and the scale and shift that the network then needs."""

    values: str
    scale: Any  # a number, or one for each channel
    shift: Any = 0.0


@dataclass(frozen=True)
class Input(ABC):
    """How a view becomes a network's input.

    The loader fills uint8 pixels, and a scale and a shift for each channel. The device then computes
    `pixels * scale + shift`, so that no floats cross to it.
    """

    stream: Stream
    frames: int
    step: int  # 1 takes every frame of the clip

    def indices(self, source: Source, view: View) -> list[int]:
        count = source.count(self.stream.name)
        return [(view.start + i) % count for i in range(0, self.frames, self.step)]  # short videos loop

    @property
    def length(self) -> int:
        return len(range(0, self.frames, self.step))

    @property
    @abstractmethod
    def mirror_signs(self) -> NDArray[np.float32]:
        """For each channel, the factor that a left-right flip puts on it."""

    @property
    def normalisation(self) -> Normalisation:
        raise UsageError(f"exporting needs {type(self).__name__} to have a `normalisation`.")

    @abstractmethod
    def shape(self, size: int) -> tuple[int, ...]:
        """The shape of one view's pixels."""

    @abstractmethod
    def read(self, source: Source, view: View, pixels: NDArray[np.uint8], affine: NDArray[np.float32]) -> None:
        """Fill `pixels`, and `affine`, which is (2, channels): the scale, then the shift."""

    def channels_last(self, pixels: Any) -> Any:
        """A batch of pixels as (N, ..., H, W, C), without a copy."""
        return pixels


@dataclass(frozen=True)
class RgbClip(Input):
    stream: FrameSpec
    mean: Triple
    std: Triple

    @property
    def mirror_signs(self) -> NDArray[np.float32]:
        return np.ones(3, np.float32)

    @property
    def normalisation(self) -> Normalisation:
        return Normalisation("RGB from 0 to 255", np.reciprocal(self.std), -np.divide(self.mean, self.std))

    def shape(self, size: int) -> tuple[int, ...]:
        return (self.length, size, size, 3)

    def read(self, source: Source, view: View, pixels: NDArray[np.uint8], affine: NDArray[np.float32]) -> None:
        height, width = source.size("frames")
        # A JPEG decodes at 1/2 or 1/4 scale for less work, and averages as it does so.
        shrink = min(view.box.height * height, view.box.width * width) / pixels.shape[1]
        reduce = 4 if shrink >= 4 else 2 if shrink >= 2 else 1
        crop = view.box.slices(-(-height // reduce), -(-width // reduce))
        # One frame at a time stays in the processor's cache, and takes no fresh pages from the system.
        for out, index in zip(pixels, self.indices(source, view), strict=True):
            resize_into(out, source.cropped_frame(index, crop, reduce), view.flip)
        affine[0] = np.reciprocal(self.std)
        affine[1] = np.subtract(view.tint, self.mean) * affine[0]
