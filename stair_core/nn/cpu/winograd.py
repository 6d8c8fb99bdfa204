"""Ways to convolve along one axis: directly, or by Winograd's minimal filtering (Lavin and Gray 2016).

A tile of outputs is A ((G w) * (B x)), with one product for each row of G, called a point. With a stride, x and w are
split into phases, each of stride 1, which are summed over like channels. Direct convolution is the case of one output
and one point, where every tap is a phase of its own.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_POINTS = 10  # rounding errors grow about 1.6 times with each point


class Scheme(NamedTuple):
    """F(outputs, taps) on each of `phases`."""

    outputs: int
    taps: int
    phases: int

    @property
    def points(self) -> int:
        return self.outputs + self.taps - 1


class Matrices(NamedTuple):
    output: NDArray[np.float64]  # A: (outputs, points)
    filter: NDArray[np.float64]  # G: (points, taps)
    input: NDArray[np.float64]  # B: (points, points)
    error: float  # rounding error, as a multiple of the direct method's


def schemes(ksize: int, stride: int, out_size: int) -> list[Scheme]:
    """The direct scheme, then Winograd's with the smallest tile for each possible number of tiles."""
    taps = -(-ksize // stride)
    tiles = {-(-out_size // outputs): outputs for outputs in range(MAX_POINTS - taps + 1, 0, -1)}
    fast = [Scheme(outputs, taps, stride) for outputs in tiles.values() if outputs > 1 and taps > 1]
    return [Scheme(1, 1, ksize), *fast]


@functools.cache
def matrices(scheme: Scheme) -> Matrices:
    """Toom-Cook's polynomial multiplication, transposed: A and G evaluate at the points, and B interpolates."""
    # Points are ratios sin / cos at equal angles, infinity included, which is nearly the best choice for rounding.
    angles = np.pi * np.arange(scheme.points)[:, None] / scheme.points

    def evaluate(terms: int) -> NDArray[np.float64]:
        powers = np.arange(terms)
        return np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]

    a, g, b = evaluate(scheme.outputs).T, evaluate(scheme.taps), np.linalg.inv(evaluate(scheme.points)).T
    # Each product is rounded in proportion to its size, and those errors do not cancel as the products do.
    variance = a**2 @ ((g**2).sum(1) * (b**2).sum(1))
    return Matrices(a, g, b, float(np.sqrt(variance.mean() / scheme.taps)))
