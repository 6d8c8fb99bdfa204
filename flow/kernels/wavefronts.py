"""The solvers' loops for a CPU core.

Several iterations go down the frame together, each a row behind the one before, so a row is read from memory once
and then worked on in the cache. The result is that of doing them one after another.
"""

import numpy as np
from numpy.typing import NDArray

from flow.kernels import brox, tvl1
from flow.kernels.images import load_pair, store_pair
from flow.kernels.pixel import LANES, Planes, allocate, cleared, column, extent, load, real, select
from flow.kernels.simd import load_split, store_split, total

Flags = NDArray[np.bool_]

FROZEN = 9  # numbers that Brox's sweeps need for a pixel: its four ties and a Solution


def tvl1_row(
    flow: Planes,
    duals: Planes,
    terms: Planes,
    item: int,
    y: int,
    reach: float,
    theta: float,
    step: float,
    measure: bool,
) -> float:
    """The flow of row y and the duals of row y - 1, where they exist. Returns the summed squared change, if asked.

    Two things in the room around the rows stand in for tests of the border: left of the duals it is zero, and right
    of the flow it repeats the last pixel.
    """
    _items, height, width = extent(flow)
    zero = change = real(0)
    for x in range(0, width, LANES):
        at, above = (item, y, x), (item, y - 1, x)
        up = load_pair(duals, 2, above) if y > 0 else (zero, zero)
        if y < height:
            old, px, py = load_pair(flow, 0, at), load_pair(duals, 0, at), load_pair(duals, 2, at)
            left = load_pair(duals, 0, (item, y, x - 1))
            down = tvl1.primal(tvl1.load_term(terms, at), old, px, py, left, up, reach, theta)
            store_pair(flow, 0, at, down)
            if measure:
                change = change + select(column(x) < width, tvl1.squared_change(old, down), zero)
        else:
            down = load_pair(flow, 0, above)
        if y > 0:
            here, right = load_pair(flow, 0, above), load_pair(flow, 0, (item, y - 1, x + 1))
            px, py = tvl1.dual(here, right, down, load_pair(duals, 0, above), up, step)
            store_pair(duals, 0, above, px)
            store_pair(duals, 2, above, py)
    if y < height:
        for channel in range(2):
            flow[item, channel, y, width] = flow[item, channel, y, width - 1]
    return total(change)


def iterate_tvl1(
    flow: Planes,
    duals: Planes,
    terms: Planes,
    moving: Flags,
    rounds: int,
    depth: int,
    reach: float,
    theta: float,
    step: float,
    limit: float,
) -> None:
    """Up to `rounds` times `depth` iterations. A pair stops `moving` once a round's last change is within `limit`."""
    items, height, _width = extent(flow)
    for item in range(items):
        for _round in range(rounds):
            if not moving[item]:
                break
            change = 0.0
            for front in range(height + depth):
                for lag in range(max(front - height, 0), min(front + 1, depth)):
                    change += tvl1_row(flow, duals, terms, item, front - lag, reach, theta, step, lag == depth - 1)
            moving[item] = change > limit


def brox_enter_row(
    ring: Planes,
    frozen: Planes,
    flow: Planes,
    terms: Planes,
    diffusivity: Planes,
    item: int,
    y: int,
    gamma: float,
    noise: float,
) -> None:
    width, zero = extent(flow)[2], real(0)
    slots = extent(ring)[0]
    for x in range(0, width, LANES):
        at, inside, index = (item, y, x), column(x) < width, x >> 1
        here, weights = load_pair(flow, 0, at), brox.ties(diffusivity, at)
        for channel in range(2):
            store_split(ring, channel, (y & (slots - 1), 0, LANES + index), select(inside, here[channel], zero))
        values = weights + brox.solve(terms, at, here, weights, gamma, noise)
        start = FROZEN * (index & -LANES) + (index & (LANES - 1))
        for number in range(FROZEN):
            store_split(frozen, 0, (y & (slots - 1), 0, start + number * LANES), select(inside, values[number], zero))


def frozen_at(frozen: Planes, slot: int, odd: int, index: int, number: int) -> float:
    return load(frozen, 0, (slot, odd, FROZEN * index + number * LANES))


def brox_relax_row(ring: Planes, frozen: Planes, y: int, odd: int, width: int, omega: float) -> None:
    """The even or the odd columns of a row."""
    last = extent(ring)[0] - 1
    slot, above, below = y & last, (y - 1) & last, (y + 1) & last
    for i in range(0, (width + 1 - odd) >> 1, LANES):
        f0, f1, f2 = (
            frozen_at(frozen, slot, odd, i, 0),
            frozen_at(frozen, slot, odd, i, 1),
            frozen_at(frozen, slot, odd, i, 2),
        )
        f3, f4, f5 = (
            frozen_at(frozen, slot, odd, i, 3),
            frozen_at(frozen, slot, odd, i, 4),
            frozen_at(frozen, slot, odd, i, 5),
        )
        f6, f7, f8 = (
            frozen_at(frozen, slot, odd, i, 6),
            frozen_at(frozen, slot, odd, i, 7),
            frozen_at(frozen, slot, odd, i, 8),
        )
        x = LANES + i
        left, right = load_pair(ring, 0, (slot, 1 - odd, x + odd - 1)), load_pair(ring, 0, (slot, 1 - odd, x + odd))
        up, down = load_pair(ring, 0, (above, odd, x)), load_pair(ring, 0, (below, odd, x))
        here = load_pair(ring, 0, (slot, odd, x))
        store_pair(
            ring,
            0,
            (slot, odd, x),
            brox.relax((f4, f5, f6, f7, f8), (f0, f1, f2, f3), here, left, right, up, down, omega),
        )


def relax_brox(
    flow: Planes,
    ring: Planes,
    frozen: Planes,
    terms: Planes,
    diffusivity: Planes,
    sweeps: int,
    gamma: float,
    noise: float,
    omega: float,
) -> None:
    """Red-black sweeps, in the buffers of `brox_rings`."""
    items, height, width = extent(flow)
    last = extent(ring)[0] - 1
    for item in range(items):
        for front in range(height + 2 * sweeps):
            if front < height:
                brox_enter_row(ring, frozen, flow, terms, diffusivity, item, front, gamma, noise)
            for lag in range(max(front - height, 0), min(front, 2 * sweeps)):
                brox_relax_row(ring, frozen, front - 1 - lag, (front - 1) & 1, width, omega)
            y = front - 2 * sweeps
            if y >= 0:
                for x in range(0, width, LANES):
                    at = (y & last, 0, LANES + (x >> 1))
                    store_pair(flow, 0, (item, y, x), (load_split(ring, 0, at), load_split(ring, 1, at)))


def brox_rings(width: int, sweeps: int) -> tuple[Planes, Planes]:
    """Room for the flow and the frozen numbers of the rows under way, a power of two of them.

    Their even and odd columns are kept apart, as rows 0 and 1, so that all lanes of a vector have one colour. The flow
    starts after a vector of zeros. The frozen numbers take turns vector by vector, so one pointer reaches them all.
    """
    slots, half = 1 << (2 * sweeps + 1).bit_length(), (width // (2 * LANES) + 1) * LANES
    return cleared(allocate(np, slots, 2, 2, LANES + half)), cleared(allocate(np, slots, 1, 2, FROZEN * half))
