"""The solvers' loops for a CPU core.

Several iterations go down the frame together, each a row behind the one before, so a row is read from memory once
and then worked on in the cache. The result is that of doing them one after another.
"""

import numpy as np
from numpy.typing import NDArray

from flow.kernels import brox, tvl1
from flow.kernels.images import load_pair, near_pair, store_pair
from flow.kernels.pixel import LANES, Planes, column, extent, load, real, select, store
from flow.kernels.simd import load_split, store_split, total

Flags = NDArray[np.bool_]

RING_CHANNELS = 11  # flow, the four ties and the five numbers of a Solution


def tvl1_primal_row(flow: Planes, duals: Planes, terms: Planes, item: int, y: int, reach: float, theta: float) -> float:
    """Returns the summed squared change."""
    width, zero = extent(flow)[2], real(0)
    change = zero
    for x in range(0, width, LANES):
        at = (item, y, x)
        left = tvl1.select_pair(column(x) > zero, load_pair(duals, 0, (item, y, x - 1)), (zero, zero))
        up = load_pair(duals, 2, (item, y - 1, x)) if y > 0 else (zero, zero)
        old, px, py = load_pair(flow, 0, at), load_pair(duals, 0, at), load_pair(duals, 2, at)
        new = tvl1.primal(tvl1.load_term(terms, at), old, px, py, left, up, reach, theta)
        store_pair(flow, 0, at, new)
        change = change + select(column(x) < width, tvl1.squared_change(old, new), zero)
    return total(change)


def tvl1_dual_row(flow: Planes, duals: Planes, item: int, y: int, step: float) -> None:
    for x in range(0, extent(flow)[2], LANES):
        at = (item, y, x)
        here, right, down = load_pair(flow, 0, at), near_pair(flow, at, 0, 1), near_pair(flow, at, 1, 0)
        px, py = tvl1.dual(here, right, down, load_pair(duals, 0, at), load_pair(duals, 2, at), step)
        store_pair(duals, 0, at, px)
        store_pair(duals, 2, at, py)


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
                for lag in range(depth):
                    y = front - lag
                    if 0 <= y < height:
                        moved = tvl1_primal_row(flow, duals, terms, item, y, reach, theta)
                        if lag == depth - 1:
                            change += moved
                    if 0 < y <= height:
                        tvl1_dual_row(flow, duals, item, y - 1, step)
            moving[item] = change > limit


def brox_enter_row(
    ring: Planes,
    slot: int,
    flow: Planes,
    terms: Planes,
    diffusivity: Planes,
    item: int,
    y: int,
    gamma: float,
    noise: float,
) -> None:
    width, gap = extent(flow)[2], extent(ring)[2] // 2
    for x in range(0, width, LANES):
        at = (item, y, x)
        here, weights = load_pair(flow, 0, at), brox.ties(diffusivity, at)
        values = here + weights + brox.solve(terms, at, here, weights, gamma, noise)
        for channel in range(RING_CHANNELS):
            value = select(column(x) < width, values[channel], real(0))
            store_split(ring, 0, (slot, channel, LANES + (x >> 1)), gap, value)


def ring_pair(ring: Planes, slot: int, channel: int, x: int) -> tuple[float, float]:
    return load(ring, 0, (slot, channel, x)), load(ring, 0, (slot, channel + 1, x))


def brox_relax_row(ring: Planes, y: int, odd: int, width: int, omega: float) -> None:
    """The even or the odd columns of a row."""
    slots, _channels, pitch = extent(ring)
    slot, above, below = y & (slots - 1), (y - 1) & (slots - 1), (y + 1) & (slots - 1)
    own, other = LANES + odd * (pitch >> 1), LANES + (1 - odd) * (pitch >> 1) + odd
    for index in range(0, (width + 1 - odd) >> 1, LANES):
        x = own + index
        weights = ring_pair(ring, slot, 2, x) + ring_pair(ring, slot, 4, x)
        solution = ring_pair(ring, slot, 6, x) + ring_pair(ring, slot, 8, x) + (load(ring, 0, (slot, 10, x)),)
        left, right = ring_pair(ring, slot, 0, other + index - 1), ring_pair(ring, slot, 0, other + index)
        up, down = ring_pair(ring, above, 0, x), ring_pair(ring, below, 0, x)
        u, v = brox.relax(solution, weights, ring_pair(ring, slot, 0, x), left, right, up, down, omega)
        store(ring, 0, (slot, 0, x), u)
        store(ring, 0, (slot, 1, x), v)


def relax_brox(
    flow: Planes,
    ring: Planes,
    terms: Planes,
    diffusivity: Planes,
    sweeps: int,
    gamma: float,
    noise: float,
    omega: float,
) -> None:
    """Red-black sweeps, in a zeroed ring of rows: (a power of two above 2 sweeps + 1, 1, RING_CHANNELS, pitch).

    A row of the ring holds its even columns and then its odd ones, each after a vector of zeros, so that every lane
    of a vector has the same colour.
    """
    items, height, width = extent(flow)
    slots, _channels, pitch = extent(ring)
    for item in range(items):
        for front in range(height + 2 * sweeps):
            if front < height:
                brox_enter_row(ring, front & (slots - 1), flow, terms, diffusivity, item, front, gamma, noise)
            for lag in range(2 * sweeps):
                y = front - 1 - lag
                if 0 <= y < height:
                    brox_relax_row(ring, y, (y + lag) & 1, width, omega)
            y = front - 2 * sweeps
            if y >= 0:
                for x in range(0, width, LANES):
                    for channel in range(2):
                        value = load_split(ring, 0, (y & (slots - 1), channel, LANES + (x >> 1)), pitch >> 1)
                        store(flow, channel, (item, y, x), value)
