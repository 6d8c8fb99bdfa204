"""Convolution in groups that are no wider than a vector, such as ResNeXt's. Winograd's transforms do not pay there.

Channel c meets the channels c ^ r, for each r below the width of a group. So for each r, a vector of channels is
multiplied lane by lane with a vector of weights, and only the finished sums change lanes.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from stair_core.jit import VECTOR_BYTES
from stair_core.nn.backend import Geometry, Ints
from stair_core.nn.cpu.arrays import Array, as_volume, volume_window
from stair_core.nn.cpu.lanewise import add_tap_sums, write_pixel_sums
from stair_core.nn.cpu.matrices import lanes
from stair_core.nn.cpu.simd import ROWS, VECTORS, Pointer, at, copy_run, inner_kernel, prefetch
from stair_core.nn.cpu.threads import parallel, scratch

PIXELS = 4096  # of small samples, so many are taken together
RUN = 128  # pixels that stay in the first-level cache while all the weights' gradients pass by
Y, GX, GW = range(3)


class Regions(NamedTuple):
    """The target pixels of a few samples, sorted by which taps reach them. So padding and strides cost nothing."""

    pixels: Array  # rows of a source pixel and a target pixel
    taps: Array  # rows of a distance from that source pixel, and a tap
    edges: Array  # rows of where a region starts in each of the two


def suits(x: Array, w: Array, groups: int) -> bool:
    width, unit = w.shape[1], lanes(x.dtype)
    return groups > 1 and len(w) == x.shape[-1] and len(w) % unit == unit % width == width % VECTORS == 0


def forward(x: Array, w: Array, window: Geometry) -> Array:
    y = np.empty((len(x), *window.out_size(x.shape[1:-1]), len(w)), x.dtype)
    _run(y, x, w, window, Y)
    return y


def backward(
    x: Array, w: Array, window: Geometry, gy: Array, need_x: bool, need_w: bool
) -> tuple[Array | None, Array | None]:
    gx = gw = None
    if need_x:
        _run(gx := np.empty(x.shape, x.dtype), gy, w, window, GX)
    if need_w:
        _run(gy, x, gw := np.empty(w.shape, w.dtype), window, GW)
    return gx, gw


def _run(target: Array, source: Array, w: Array, window: Geometry, result: int) -> None:
    """Write `target`, or `w` if the result is GW. Each thread takes some of the vectors of channels."""
    unit, channels = lanes(w.dtype), len(w)
    sizes = as_volume(target).shape[1:4], as_volume(source).shape[1:4]
    most = max(PIXELS // max(map(math.prod, sizes)), 1)
    samples = max(count for count in range(1, most + 1) if len(source) % count == 0)
    regions = _regions(samples, *sizes, volume_window(window), result == GX)
    targets, sources = (samples * math.prod(size) for size in sizes)
    images = target.reshape(-1, targets, channels), source.reshape(-1, sources, channels)
    order = _order(w[0, 0].size, w.shape[1], unit, result == GX)
    vectors = w.reshape(-1, order.size)

    def work(share: slice) -> None:
        space = scratch("outputs", targets * unit, w.dtype), scratch("inputs", sources * unit, w.dtype)
        if result == GW:
            sums = np.zeros((share.stop - share.start, *order.shape), w.dtype)
            _correlate(*images, sums, regions, share.start, space)
            np.take(sums.reshape(len(sums), -1), _inverse_order(*order.shape), 1, vectors[share], "clip")
        else:
            _convolve(*images, vectors[share].take(order, axis=1), regions, share.start, space)

    parallel(len(vectors), min(target.size, source.size) * w[0].size / unit, work)


@functools.cache
def _order(taps: int, width: int, unit: int, adjoint: bool) -> Array:
    """(taps, r, c): which of a vector's weights (unit, width, taps) leads from channel c to channel c ^ r."""
    tap, r, c = np.indices((taps, width, unit))
    output, source = (c, c ^ r) if adjoint else (c ^ r, c)
    return (output * width + source % width) * taps + tap


@functools.cache
def _inverse_order(taps: int, width: int, unit: int) -> Array:
    return np.argsort(_order(taps, width, unit, False), axis=None)


def _axis_regions(
    targets: int, sources: int, ksize: int, stride: int, pad: int, adjoint: bool
) -> list[tuple[Array, Array]]:
    """The pixels and taps of `Regions`, along one axis."""
    found: dict[tuple[Ints, ...], list[Ints]] = {}
    for target in range(targets):
        base, phase = divmod(target, stride) if adjoint else (target * stride, 0)
        reach = ((divmod(phase + pad - k, stride) if adjoint else (k - pad, 0), k) for k in range(ksize))
        taps = tuple((distance, k) for (distance, rest), k in reach if not rest and 0 <= base + distance < sources)
        found.setdefault(taps, []).append((base, target))
    return [(np.array(pixels), np.array(taps, np.intp).reshape(-1, 2)) for taps, pixels in found.items()]


@functools.lru_cache(maxsize=64)
def _regions(samples: int, target: Ints, source: Ints, window: Geometry, adjoint: bool) -> Regions:
    axes = [_axis_regions(*axis, adjoint) for axis in zip(target, source, *window[:3], strict=True)]
    all_pixels, all_taps = [], []
    for region in itertools.product(*axes):
        pixels, taps = np.arange(samples).repeat(2).reshape(-1, 2), np.zeros((1, 2), np.intp)
        for (along, reach), sources, targets, ksize in zip(region, source, target, window.ksize, strict=True):
            pixels = (pixels[:, None] * (sources, targets) + along).reshape(-1, 2)
            taps = (taps[:, None] * (sources, ksize) + reach).reshape(-1, 2)
        all_pixels.append(pixels)
        all_taps.append(taps)
    edges = np.cumsum([(0, 0), *zip(map(len, all_pixels), map(len, all_taps), strict=True)], axis=0)
    return Regions(np.concatenate(all_pixels), np.concatenate(all_taps), edges)


@inner_kernel
def _gather(space: Array, image: Array, part: int, vector: int) -> Pointer:
    """One vector of each pixel, side by side. Where they lie, they would all fall into a few cache sets."""
    (_, pixels, channels), unit = image.shape, VECTOR_BYTES // image.itemsize
    source = at(image, part * pixels * channels + vector * unit)
    for i in range(pixels):
        prefetch(at(source, (i + 16) * channels))
        prefetch(at(source, (i + 16) * channels + unit - 1))
        copy_run(at(space, i * unit), at(source, i * channels), unit)
    return at(space, 0)


@inner_kernel
def _convolve(target: Array, source: Array, weights: Array, regions: Regions, skip: int, space: Any) -> None:
    """`weights` are those of the vectors after the first `skip`."""
    (pixels, taps, edges), (_, count, width, unit), channels = regions, weights.shape, target.shape[2]
    for part in range(len(source)):
        for vector in range(skip, skip + len(weights)):
            values, own = _gather(space[1], source, part, vector), at(weights, (vector - skip) * count * width * unit)
            out = at(target, part * target.shape[1] * channels + vector * unit)
            for i in range(len(edges) - 1):
                reach = at(taps, 2 * edges[i, 1]), edges[i + 1, 1] - edges[i, 1]
                for first in range(edges[i, 0], edges[i + 1, 0], ROWS):
                    write_pixel_sums(
                        out, channels, values, own, width, (at(pixels, 2 * first), edges[i + 1, 0] - first), reach
                    )


@inner_kernel
def _correlate(gy: Array, x: Array, sums: Array, regions: Regions, skip: int, space: Any) -> None:
    (pixels, taps, edges), (_, count, width, unit) = regions, sums.shape
    for part in range(len(x)):
        for vector in range(skip, skip + len(sums)):
            gradients, values = _gather(space[0], gy, part, vector), _gather(space[1], x, part, vector)
            own = at(sums, (vector - skip) * count * width * unit)
            for i in range(len(edges) - 1):
                for start in range(edges[i, 0], edges[i + 1, 0], RUN):
                    run = at(pixels, 2 * start), min(RUN, edges[i + 1, 0] - start)
                    for first in range(edges[i, 1], edges[i + 1, 1], ROWS):
                        add_tap_sums(own, values, gradients, width, (at(taps, 2 * first), edges[i + 1, 1] - first), run)
