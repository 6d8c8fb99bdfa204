"""Ways to convolve along one axis: directly, or by Winograd's minimal filtering (Lavin and Gray 2016).

A tile of outputs is A^T ((G w) * (B x)), with one product for each row of these matrices, called a point. With a
stride, x and w are split into phases of stride 1, which are summed over like channels. Direct convolution is the case
of one output and one point, where every tap is a phase of its own.
"""

import functools
from typing import NamedTuple

import numpy as np

from stair_core.nn.cpu.arrays import Array

MAX_POINTS = 10  # rounding errors grow about 1.6 times with each point


class Scheme(NamedTuple):
    """F(outputs, taps) on each of `phases`."""

    outputs: int
    taps: int
    phases: int

    @property
    def points(self) -> int:
        return self.outputs + self.taps - 1


def schemes(ksize: int, stride: int, out_size: int) -> list[Scheme]:
    """The direct scheme, then Winograd's with the smallest tile for each possible number of tiles."""
    taps = -(-ksize // stride)
    tiles = {-(-out_size // outputs): outputs for outputs in range(MAX_POINTS - taps + 1, 0, -1)}
    fast = [Scheme(outputs, taps, stride) for outputs in tiles.values() if outputs > 1 and taps > 1]
    return [Scheme(1, 1, ksize), *fast]


@functools.cache
def matrix(points: int, elements: int) -> Array:
    """A, G or B, which their shapes tell apart. As in Toom-Cook multiplication, B undoes what A and G evaluate."""
    # The points are sin / cos of evenly spaced angles, nearly the best choice for rounding. Opposite ones come first.
    steps = [sign * step for step in range(1, (points + 1) // 2) for sign in (1, -1)] + [0, points / 2]
    angles, powers = np.pi / points * np.array(steps[:points])[:, None], np.arange(elements)
    evaluation = np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]
    return evaluation if elements < points else np.linalg.inv(evaluation).T


def factors(points: int, elements: int) -> tuple[Array, Array]:
    """Two sparse matrices whose product is `matrix`: opposite points share their even and their odd terms."""
    butterflies = np.eye(points)
    for i in range(0, points - 2, 2):
        butterflies[i : i + 2, i : i + 2] = [[1, 1], [1, -1]]
    terms = np.linalg.solve(butterflies, matrix(points, elements))
    return butterflies, np.where(abs(terms) < 1e-12, 0, terms)


@functools.cache
def error(scheme: Scheme) -> float:
    """The rounding error of a tile's worst output, as a multiple of the direct method's."""
    a, g, b = (matrix(scheme.points, n) ** 2 for n in (scheme.outputs, scheme.taps, scheme.points))
    # Each product is rounded in proportion to its size, and those errors do not cancel as the products do.
    return float(np.sqrt((g.sum(1) * b.sum(1) @ a).max() / scheme.taps))
