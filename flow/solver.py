"""Coarse-to-fine estimation for a batch of consecutive frames, on either back end."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from flow.kernels import brox, guided, images, tvl1
from flow.kernels.images import MARGIN
from flow.kernels.median import median
from flow.kernels.pixel import Planes, allocate, cleared
from flow.settings import TVL1, Brox, Guided, Settings

Size = tuple[int, int]

SHADING = 1.5  # the blur that parts shading from texture
ANTIALIAS = 0.6  # times sqrt(1 / scale^2 - 1): the blur before a level is shrunk, as in IPOL's implementations


class Backend(Protocol):
    xp: Any  # numpy or cupy
    together: int  # the number of pixels worth solving in one call

    def run(self, kernel: Callable[..., None], *args: Any) -> None:
        """Run a kernel over the pixels of its first argument."""

    def iterate_tvl1(self, flow: Planes, duals: Planes, terms: Planes, moving: Any, s: TVL1) -> tuple[Planes, Planes]:
        """One block for the pairs that are `moving`, which it updates. It may overwrite the flow and duals given."""

    def relax_brox(self, flow: Planes, terms: Planes, diffusivity: Planes, s: Brox) -> Planes:
        """One update of the data's weights and its sweeps. It may overwrite the flow given."""

    def download(self, array: Any) -> Any: ...


def estimate(backend: Backend, grey: Any, settings: Settings) -> Iterator[Planes]:
    """The flow between N frames, (N, H, W) on the device, in parts that join to (N - 1, 2, H, W)."""
    for flow in _descend(backend, _pyramid(backend, grey, settings), None, settings):
        yield flow if flow.shape[2:] == grey.shape[1:] else _enlarged(backend, flow, grey.shape[1:], settings)


def _descend(backend: Backend, pyramid: list[Planes], coarse: Planes | None, s: Settings) -> Iterator[Planes]:
    """Refine `coarse` on each level. All pairs go through the small levels together, and part as the levels grow."""
    *finer, features = pyramid
    size = (features.shape[2] - 2 * MARGIN, features.shape[3] - 2 * MARGIN)
    together = max(backend.together // math.prod(size), 1)
    for start in range(0, len(features) - 1, together):
        part = slice(start, start + together + 1)
        frames = features[part]
        if coarse is None:
            flow = cleared(allocate(backend.xp, len(frames) - 1, 2, *size))
        else:
            flow = _enlarged(backend, coarse[start : start + together], size, s)
        flow = _refine_tvl1(backend, frames, flow, s) if isinstance(s, TVL1) else _refine_brox(backend, frames, flow, s)
        yield from _descend(backend, [level[part] for level in finer], flow, s) if finer else [flow]


def _as_opencv(settings: Settings) -> bool:
    return isinstance(settings, TVL1) and settings.opencv


def _enlarged(backend: Backend, coarse: Planes, size: Size, settings: Settings) -> Planes:
    flow = allocate(backend.xp, len(coarse), 2, *size)
    step_y, step_x = coarse.shape[2] / size[0], coarse.shape[3] / size[1]
    for channel, step in enumerate((step_x, step_y)):
        gain = 1 / (settings.scale if _as_opencv(settings) else step)
        backend.run(images.resize, flow, coarse, channel, step_y, step_x, gain)
    return flow


def _like(backend: Backend, planes: Planes, channels: int) -> Planes:
    return allocate(backend.xp, len(planes), channels, *planes.shape[2:])


def _pyramid(backend: Backend, grey: Any, settings: Settings) -> list[Planes]:
    """The frames' features on each level, finest first."""
    image = allocate(backend.xp, len(grey), 1, *grey.shape[1:])
    image[:, 0] = grey
    image = _blurred(backend, image, settings.sigma)
    if isinstance(settings, Guided) and settings.resolution < 1 and _has_room(image, settings.resolution, settings):
        image = _shrunk(backend, image, settings.resolution, settings)
    pyramid = [_features(backend, image, settings)]
    antialias = 0.0 if _as_opencv(settings) else ANTIALIAS * math.sqrt(settings.scale**-2 - 1)
    while len(pyramid) < settings.levels and _has_room(image, settings.scale, settings):
        image = _shrunk(backend, _blurred(backend, image, antialias), settings.scale, settings)
        pyramid.append(_features(backend, image, settings))
    return pyramid


def _has_room(image: Planes, scale: float, settings: Settings) -> bool:
    return round(min(image.shape[2:]) * scale) >= settings.smallest


def _shrunk(backend: Backend, image: Planes, scale: float, settings: Settings) -> Planes:
    height, width = image.shape[2:]
    size = round(height * scale), round(width * scale)
    steps = (1 / scale,) * 2 if _as_opencv(settings) else (height / size[0], width / size[1])
    shrunk = allocate(backend.xp, len(image), 1, *size)
    backend.run(images.resize, shrunk, image, 0, *steps, 1.0)
    return shrunk


def _blurred(backend: Backend, image: Planes, sigma: float, own: float = 0.0, gain: float = 1.0) -> Planes:
    if sigma < 0.1:
        return image
    weights = np.exp(-0.5 * (np.arange(-2, 3) / sigma) ** 2)
    blurred = _like(backend, image, 1)
    backend.run(images.blur, blurred, image, *(weights[2:] / weights.sum()).tolist(), own, gain)
    return blurred


def _features(backend: Backend, image: Planes, settings: Settings) -> Planes:
    opencv = _as_opencv(settings)
    if isinstance(settings, TVL1) and settings.flatten:
        image = _blurred(backend, image, SHADING, 1.0, -settings.flatten)
    features = allocate(backend.xp, len(image), 3, image.shape[2] + 2 * MARGIN, image.shape[3] + 2 * MARGIN)
    derivative = (1 / 2, 0.0) if opencv else (8 / 12, -1 / 12)
    backend.run(images.differentiate, features, image, *derivative, float(not opencv))
    return features


def _median(backend: Backend, flow: Planes) -> Planes:
    filtered = _like(backend, flow, 2)
    backend.run(median, filtered, flow)
    return filtered


def _refine_tvl1(backend: Backend, frames: Planes, flow: Planes, s: TVL1) -> Planes:
    terms, duals = _like(backend, flow, tvl1.TERMS), cleared(_like(backend, flow, 4))
    for _ in range(s.warps):
        backend.run(tvl1.linearise, terms, frames[:-1], frames[1:], flow, float(s.opencv))
        moving = backend.xp.ones(len(flow), bool)
        for block in range(s.blocks):
            still_moving = backend.download(moving) if block else np.ones(1, bool)
            if not still_moving.any():
                break
            if s.median and s.opencv:
                flow, unfiltered = _median(backend, flow), flow
                if not still_moving.all():
                    backend.xp.copyto(flow, unfiltered, where=~moving[:, None, None, None])
            flow, duals = backend.iterate_tvl1(flow, duals, terms, moving, s)
        if s.median and not s.opencv:
            flow = _median(backend, flow)
    return flow


def _refine_brox(backend: Backend, frames: Planes, flow: Planes, s: Brox) -> Planes:
    terms, diffusivity = _like(backend, flow, brox.TERMS), _like(backend, flow, 1)
    for _ in range(s.warps):
        backend.run(brox.linearise, terms, frames[:-1], frames[1:], flow)
        if isinstance(s, Guided):
            backend.run(guided.damp, terms, s.curvature)
        for _ in range(s.updates):
            backend.run(brox.diffuse, diffusivity, flow, s.alpha, s.epsilon)
            flow = backend.relax_brox(flow, terms, diffusivity, s)
        if isinstance(s, Guided):
            flow = _weighted_median(backend, frames, flow, terms, s)
        if s.median:
            flow = _median(backend, flow)
    return flow


def _weighted_median(backend: Backend, frames: Planes, flow: Planes, terms: Planes, s: Guided) -> Planes:
    """Along the rows, and then down the columns. It overwrites the flow given."""
    trust, between = _like(backend, flow, 1), _like(backend, flow, 2)
    backend.run(guided.judge, trust, flow, terms, s.mismatch, s.squeeze)
    backend.run(guided.weighted_median, between, flow, trust, frames, 0, 1, s.contrast)
    backend.run(guided.weighted_median, flow, between, trust, frames, 1, 0, s.contrast)
    return flow
