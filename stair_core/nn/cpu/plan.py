"""Choosing how to run a convolution: a scheme for each axis, and the size of the blocks.

The choice comes from counting operations and not from timing them, so that every run rounds alike.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from stair_core.nn.backend import Geometry, Ints
from stair_core.nn.cpu import winograd
from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.filters import Filtering
from stair_core.nn.cpu.matrices import lanes
from stair_core.nn.cpu.simd import LINE
from stair_core.nn.cpu.tiles import Tiling
from stair_core.nn.cpu.transforms import Transform, make_transform
from stair_core.nn.cpu.winograd import Scheme

MAX_ERROR = 85  # in multiples of the direct method's rounding error: up to 1e-5 of the largest output, in float32
BLOCK_BYTES = 3 << 20  # what one thread makes and uses up at a time
SHARED_BYTES = 24 << 20  # what is made once for all threads


class Axis(NamedTuple):
    """One axis, without the taps that only ever meet padding, as in a clip that has shrunk to one frame."""

    first_tap: int
    ksize: int
    stride: int
    pad: int
    out_size: int


class Problem(NamedTuple):
    """A convolution in three dimensions. Channels are those of one group."""

    batch: int
    size: Ints
    inputs: int
    outputs: int
    window: Geometry
    dtype: np.dtype[Any]

    def axes(self) -> list[Axis]:
        axes, out_sizes = [], self.window.out_size(self.size)
        for size, ksize, stride, pad, out in zip(self.size, *self.window[:3], out_sizes, strict=True):
            first = min(max(0, pad - (out - 1) * stride), ksize - 1)
            axes.append(Axis(first, max(1, min(ksize, size + pad) - first), stride, pad - first, out))
        return axes


class Blocks(NamedTuple):
    by_channels: bool  # whether the filters are too large to transform all at once
    tiles: int
    channels: int


class ConvPlan(NamedTuple):
    problem: Problem
    input: Tiling
    output: Tiling
    filter: Filtering
    blocks: Blocks
    cycles: float  # a rough time for the forward pass


@functools.lru_cache(maxsize=512)
def best_plan(problem: Problem) -> ConvPlan:
    axes = problem.axes()
    candidates = itertools.product(*(winograd.schemes(axis.ksize, axis.stride, axis.out_size) for axis in axes))
    accurate = (schemes for schemes in candidates if math.prod(map(winograd.error, schemes)) <= MAX_ERROR)
    return make_plan(problem, min(accurate, key=functools.partial(_cycles, problem, axes)))


def make_plan(problem: Problem, schemes: tuple[Scheme, ...]) -> ConvPlan:
    axes = problem.axes()
    first_tap, ksize, stride, pad, _ = zip(*axes, strict=True)
    outputs, taps, phases = zip(*schemes, strict=True)
    points, tiles = tuple(scheme.points for scheme in schemes), _tiles(axes, schemes)
    step = tuple(s * n for s, n in zip(stride, outputs, strict=True))

    position, *where = _split(ksize, taps, phases)
    places = np.stack([np.ravel_multi_index(tuple((position.T + first_tap).T), problem.window.ksize), *where])
    return ConvPlan(
        problem,
        _tiling(tiles, step, pad, points, phases, points),
        _tiling(tiles, outputs, (0, 0, 0), outputs, (1, 1, 1), points),
        Filtering(places, math.prod(taps), math.prod(phases), math.prod(points), *_both_ways(points, taps)),
        _blocks(problem, problem.batch * math.prod(tiles), math.prod(points), math.prod(phases)),
        _cycles(problem, axes, schemes),
    )


def _tiles(axes: list[Axis], schemes: tuple[Scheme, ...]) -> Ints:
    return tuple(-(-axis.out_size // scheme.outputs) for axis, scheme in zip(axes, schemes, strict=True))


def _both_ways(points: Ints, elements: Ints) -> tuple[Transform, Transform]:
    shapes = list(zip(points, elements, strict=True))
    return make_transform(shapes, transposed=False), make_transform(shapes, transposed=True)


def _split(extent: Ints, elements: Ints, phases: Ints) -> tuple[Array, Array, Array]:
    """Every position (3, n) in a box, and its element and phase: on each axis, position = element * phases + phase."""
    position = np.indices(extent).reshape(3, -1)
    element, phase = np.divmod(position, np.array(phases)[:, None])
    return position, np.ravel_multi_index(tuple(element), elements), np.ravel_multi_index(tuple(phase), phases)


def _tiling(tiles: Ints, step: Ints, pad: Ints, elements: Ints, phases: Ints, points: Ints) -> Tiling:
    position, *where = _split(tuple(np.multiply(elements, phases)), elements, phases)
    pixels = np.vstack([position - np.array(pad)[:, None], *where])
    return Tiling(tiles, step, pixels, phases[2], math.prod(elements), math.prod(phases), *_both_ways(points, elements))


def _blocks(problem: Problem, tiles: int, points: int, phases: int) -> Blocks:
    # At each point, a tile has a row of inputs and a row of outputs, and the filters a matrix from one to the other.
    depth, column_bytes = phases * problem.inputs, points * problem.dtype.itemsize
    narrowest, widest = sorted((problem.inputs, problem.outputs))
    if column_bytes * depth * problem.outputs <= 2 * BLOCK_BYTES or narrowest < 2 * LINE:
        return Blocks(False, min(max(BLOCK_BYTES // (column_bytes * (depth + problem.outputs)), 36), 384), 0)
    # Every block of channels reads all the tiles again, so many tiles call for wider blocks.
    least = 2 if tiles >= 48 or lanes(problem.dtype) == LINE else 1  # and a single vector leaves multipliers idle
    units = max(BLOCK_BYTES // (column_bytes * phases * widest * LINE), least)
    return Blocks(True, max(SHARED_BYTES // (column_bytes * max(depth, problem.outputs)), 48), min(units, 4) * LINE)


def _transform_cycles(shapes: list[tuple[int, int]]) -> float:
    """For one vector of columns, from the (points, elements) of each axis, with storing and fetching the points."""
    count, cycles = math.prod(elements for _, elements in shapes), 0.0
    for points, elements in sorted(shapes, key=lambda shape: shape[0] / shape[1]):
        count = count // elements * points
        cycles += count * (2 + elements / 2) * (points > 1)
    return cycles + 2 * count


def _cycles(problem: Problem, axes: list[Axis], schemes: tuple[Scheme, ...]) -> float:
    """The forward pass on a core that does two vector multiply-adds a cycle. Each gradient costs about the same."""
    tiles = problem.batch * math.prod(_tiles(axes, schemes))
    points, phases = math.prod(s.points for s in schemes), math.prod(s.phases for s in schemes)
    depth, blocks = phases * problem.inputs, _blocks(problem, tiles, points, phases)
    inputs, outputs = (-(-n // lanes(problem.dtype)) for n in (depth, problem.outputs))  # in vectors
    copying = points * (12 * phases / schemes[2].phases + 4 * inputs)
    transforms = inputs * _transform_cycles([(s.points, s.points) for s in schemes])
    transforms += outputs * _transform_cycles([(s.points, s.outputs) for s in schemes])
    filters = depth * outputs * _transform_cycles([(s.points, s.taps) for s in schemes])
    # Fewer than five rows, or than two vectors of columns, leave the multipliers idle.
    products = max(tiles, 5) * points * outputs * ((0.58 if outputs > 1 else 0.9) * depth + 2)
    if blocks.by_channels:  # which moves tiles in shorter runs, and transforms the filters for each block of tiles
        copying, filters = 2.5 * copying, filters * -(-tiles // blocks.tiles)
    return tiles * (copying + transforms) + products + filters
