"""What the two streams see: one frame, or a stack of flow fields."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from flow.spec import FlowSpec
from stair_core.cache.source import Source
from stair_core.loading.views import Input, Normalisation, RgbClip, Triple, View, resize_into

# The principal components of ImageNet's colours (columns), and their standard deviations for RGB in 0..1.
COLOUR_AXES = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]])
COLOUR_SPREADS = np.array([0.2175, 0.0188, 0.0045])


def rgb_jitter(rng: np.random.Generator) -> Triple:
    """A change of lighting (Krizhevsky et al. 2012), for RGB in 0..255."""
    red, green, blue = 255 * COLOUR_AXES @ (COLOUR_SPREADS * rng.normal(0, 0.1, 3))
    return red, green, blue


@dataclass(frozen=True)
class RgbFrame(RgbClip):
    def channels_last(self, pixels: Any) -> Any:
        return pixels[:, 0]


@dataclass(frozen=True)
class FlowStack(Input):
    """Flow fields as channels, dx and dy in turn, each minus its mean over the whole frame."""

    stream: FlowSpec
    gain: float  # the input's value for a motion of one of its own pixels

    @property
    def mirror_signs(self) -> NDArray[np.float32]:
        return np.tile(np.array([-1, 1], np.float32), self.length)

    @property
    def normalisation(self) -> Normalisation:
        values = "dx and dy of each field in turn, in pixels of the view, each minus its mean over the whole frame"
        return Normalisation(values, self.gain)

    def shape(self, size: int) -> tuple[int, ...]:
        return (2 * self.length, size, size)

    def read(self, source: Source, view: View, pixels: NDArray[np.uint8], affine: NDArray[np.float32]) -> None:
        height, width = source.size("flow")
        crop = view.box.slices(height, width)
        planes = (plane for index in self.indices(source, view) for plane in source.flow([index])[0])
        for channel, plane in enumerate(planes):
            resize_into(pixels[channel], plane[crop], view.flip)
            affine[1, channel] = -cv2.sumElems(plane)[0] / plane.size  # cv2.mean is slow where rows have gaps
        # A vector is stretched as its picture is, and a mirror turns dx round.
        stretch = pixels.shape[2] / (view.box.width * width), pixels.shape[1] / (view.box.height * height)
        affine[0] = np.tile(stretch, self.length) * (self.gain * self.stream.bound / 127)
        if view.flip:
            affine[0] *= self.mirror_signs
        affine[1] *= affine[0]

    def channels_last(self, pixels: Any) -> Any:
        return pixels.transpose(0, 2, 3, 1)
