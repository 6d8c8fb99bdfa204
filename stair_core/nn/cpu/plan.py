"""Choosing how to run a convolution: a scheme for each axis, and the size of the blocks.

The choice comes from counting operations and not from timing them, so that every run rounds alike.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from stair_core.nn.backend import Ints, Window
from stair_core.nn.cpu import winograd
from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.filters import Filtering
from stair_core.nn.cpu.matrices import Transform, kronecker, round_to_vectors
from stair_core.nn.cpu.simd import ROWS
from stair_core.nn.cpu.tiles import Tiling
from stair_core.nn.cpu.winograd import Scheme

MAX_ERROR = 40  # in multiples of the direct method's rounding error; about 4e-6 of the result in float32
BLOCK_BYTES = 3 << 20  # what one thread makes and uses up at a time
SHARED_BYTES = 16 << 20  # what is made once for all threads


class Problem(NamedTuple):
    """A convolution in three dimensions. Channels are those of one group."""

    batch: int
    size: Ints
    inputs: int
    outputs: int
    window: Window
    dtype: np.dtype[Any]


class Axis(NamedTuple):
    """One axis, without the taps that only ever meet padding, as in a clip that has shrunk to one frame."""

    first_tap: int
    ksize: int
    stride: int
    pad: int
    out_size: int


class Plan(NamedTuple):
    problem: Problem
    input: Tiling
    output: Tiling
    filter: Filtering
    tiles: int  # in one sample
    cycles: float  # a rough time for the forward pass
    by_channels: bool  # whether the filters outweigh the tiles, and so are the side to cut into small blocks
    tile_block: int
    channel_block: int


@functools.lru_cache(maxsize=512)
def best_plan(problem: Problem) -> Plan:
    candidates = itertools.product(*(winograd.schemes(a.ksize, a.stride, a.out_size) for a in _axes(problem)))
    accurate = (c for c in candidates if math.prod(winograd.matrices(scheme).error for scheme in c) <= MAX_ERROR)
    return make_plan(problem, min(accurate, key=functools.partial(_cycles, problem)))


def make_plan(problem: Problem, schemes: tuple[Scheme, ...]) -> Plan:
    axes, dtype = _axes(problem), problem.dtype
    outputs, taps, phases = zip(*schemes, strict=True)
    points = tuple(scheme.points for scheme in schemes)
    a, g, b, _ = zip(*map(winograd.matrices, schemes), strict=True)
    tiles = _tiles(axes, schemes)
    step = tuple(axis.stride * n for axis, n in zip(axes, outputs, strict=True))
    pad = tuple(axis.pad for axis in axes)

    # A tile has a row of inputs and a row of outputs at each point; the filters have one for each input and output.
    depth, point_bytes = math.prod(phases) * problem.inputs, math.prod(points) * dtype.itemsize
    by_channels = _by_channels(problem, math.prod(tiles), depth, point_bytes)
    tile_block = (SHARED_BYTES if by_channels else BLOCK_BYTES) // (point_bytes * (depth + problem.outputs))
    channel_block = BLOCK_BYTES // (point_bytes * max(depth, math.prod(phases) * problem.outputs))
    return Plan(
        problem,
        Tiling(tiles, step, pad, points, phases, *_both_ways(b, dtype)),
        Tiling(tiles, outputs, (0, 0, 0), outputs, (1, 1, 1), *_both_ways([m.T for m in a], dtype)),
        Filtering(_places(problem, schemes), *map(math.prod, (taps, phases, points)), *_both_ways(g, dtype)),
        math.prod(tiles),
        _cycles(problem, schemes),
        by_channels,
        min(max(tile_block // ROWS, 8), 512 if by_channels else 32) * ROWS,
        min(max(channel_block // 16, 1), 4) * 16,
    )


def _by_channels(problem: Problem, tiles: int, depth: int, point_bytes: int) -> bool:
    filter_bytes = point_bytes * depth * problem.outputs
    return filter_bytes > 2 * BLOCK_BYTES and min(problem.inputs, problem.outputs) >= 32


@functools.lru_cache(maxsize=1)
def _axes(problem: Problem) -> tuple[Axis, ...]:
    axes, window = [], problem.window
    for size, ksize, stride, pad, out in zip(problem.size, *window[:3], window.out_size(problem.size), strict=True):
        first = min(max(0, pad - (out - 1) * stride), ksize - 1)
        axes.append(Axis(first, max(1, min(ksize, size + pad) - first), stride, pad - first, out))
    return tuple(axes)


def _tiles(axes: tuple[Axis, ...], schemes: tuple[Scheme, ...]) -> Ints:
    return tuple(-(-axis.out_size // scheme.outputs) for axis, scheme in zip(axes, schemes, strict=True))


def _both_ways(matrices: Any, dtype: np.dtype[Any]) -> tuple[Transform, Transform]:
    return kronecker(matrices, dtype), kronecker([matrix.T for matrix in matrices], dtype)


def _places(problem: Problem, schemes: tuple[Scheme, ...]) -> Array:
    axes = _axes(problem)
    _, taps, phases = zip(*schemes, strict=True)
    index = np.indices([axis.ksize for axis in axes]).reshape(3, -1)
    tap = index + np.array([[axis.first_tap] for axis in axes])
    element, phase = np.divmod(index, np.array(phases)[:, None])
    columns = zip((tap, element, phase), (problem.window.ksize, taps, phases), strict=True)
    return np.stack([np.ravel_multi_index(tuple(where), shape) for where, shape in columns], axis=1)


def _transform_cycles(sizes: list[tuple[int, int]]) -> float:
    """For one vector of columns, from the (elements, points) on each axis."""
    count, cycles = math.prod(elements for elements, _ in sizes), 0.0
    for elements, points in sorted(sizes, key=lambda size: size[1] / size[0]):
        count = count // elements * points
        cycles += count * (elements / 2 + 1) * (points > 1)
    return cycles


def _cycles(problem: Problem, schemes: tuple[Scheme, ...]) -> float:
    """The forward pass on a core that does two vector multiply-adds a cycle. Each gradient costs about the same."""
    tiles = problem.batch * math.prod(_tiles(_axes(problem), schemes))
    points, phases = math.prod(s.points for s in schemes), math.prod(s.phases for s in schemes)
    depth, lanes = phases * problem.inputs, round_to_vectors(1, problem.dtype)
    depth_vectors, output_vectors = -(-depth // lanes), -(-problem.outputs // lanes)
    traffic = 3.0 * points  # each vector of a stack is stored and fetched again
    copying = points * (phases // schemes[2].phases * 8 + depth_vectors)
    inputs = copying + depth_vectors * (_transform_cycles([(s.points, s.points) for s in schemes]) + traffic)
    outputs = output_vectors * (_transform_cycles([(s.outputs, s.points) for s in schemes]) + traffic)
    filters = depth * output_vectors * (_transform_cycles([(s.taps, s.points) for s in schemes]) + traffic)
    products = points * output_vectors * (depth / 2 + 1)
    return tiles * (inputs + outputs + products) + filters * max(1, tiles / 200) ** 0.5
