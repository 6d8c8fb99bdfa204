"""The solvers' loops for a GPU.

A block of threads loads a tile, iterates on it and stores it, so several iterations cost one trip to memory. Each
thread keeps a 2x2 quad of pixels in registers,

    a b
    c d

and passes its edges to its neighbours through shared memory. With each step the tile's missing surroundings spoil one
more pixel along its rim, so tiles overlap by a halo that is not stored.
"""

import numpy as np
from cupyx import jit
from numpy.typing import NDArray

from flow.kernels.brox import relax, solve, ties
from flow.kernels.images import load_pair, store_pair
from flow.kernels.pixel import At, Pair, Planes, extent, integer, maximum, minimum, real, select
from flow.kernels.tvl1 import dual, load_term, primal, squared_change

Counters = NDArray[np.uint64]  # two axes
Shared = NDArray[np.float32]
Quad = tuple[At, At, At, At]

QUADS_X, QUADS_Y = 32, 24  # the most for which TV-L1's seven Pairs a thread fit the 48 KB that every GPU has
UNIT = 1 << 24  # changes are summed as integers in these fractions of the limit, so that the order does not matter


def thread() -> tuple[int, int]:
    return integer(jit.threadIdx.y), integer(jit.threadIdx.x)


def corner(halo: int) -> At:
    """Where this thread's pixel `a` lies, which may be outside the frame."""
    ty, tx = thread()
    y = integer(jit.blockIdx.y) * (QUADS_Y - halo) + ty
    x = integer(jit.blockIdx.x) * (QUADS_X - halo) + tx
    return integer(jit.blockIdx.z), 2 * y, 2 * x


def quad(planes: Planes, at: At) -> Quad:
    """Where to read a, b, c and d: outside the frame, at its border."""
    _items, height, width = extent(planes)
    top, bottom = minimum(at[1], height - 1), minimum(at[1] + 1, height - 1)
    left, right = minimum(at[2], width - 1), minimum(at[2] + 1, width - 1)
    return (at[0], top, left), (at[0], top, right), (at[0], bottom, left), (at[0], bottom, right)


def kept_along(position: int, offset: int, tile: int, size: int, halo: int) -> bool:
    """The frame's own border spoils nothing, so the first and the last tile keep their outer rim."""
    start = position - offset
    return position < size and (offset >= halo or start == 0) and (offset < tile - halo or start + tile >= size)


def kept(planes: Planes, at: At, dy: int, dx: int, halo: int) -> bool:
    _items, height, width = extent(planes)
    ty, tx = thread()
    along_y = kept_along(at[1] + dy, 2 * ty + dy, 2 * QUADS_Y, height, halo)
    return along_y and kept_along(at[2] + dx, 2 * tx + dx, 2 * QUADS_X, width, halo)


def keep(planes: Planes, channel: int, at: At, halo: int, a: Pair, b: Pair, c: Pair, d: Pair) -> None:
    if kept(planes, at, 0, 0, halo):
        store_pair(planes, channel, at, a)
    if kept(planes, at, 0, 1, halo):
        store_pair(planes, channel, (at[0], at[1], at[2] + 1), b)
    if kept(planes, at, 1, 0, halo):
        store_pair(planes, channel, (at[0], at[1] + 1, at[2]), c)
    if kept(planes, at, 1, 1, halo):
        store_pair(planes, channel, (at[0], at[1] + 1, at[2] + 1), d)


def select_pair(condition: bool, a: Pair, b: Pair) -> Pair:
    return select(condition, a[0], b[0]), select(condition, a[1], b[1])


def load_quad(planes: Planes, channel: int, q: Quad) -> tuple[Pair, Pair, Pair, Pair]:
    a, b = load_pair(planes, channel, q[0]), load_pair(planes, channel, q[1])
    return a, b, load_pair(planes, channel, q[2]), load_pair(planes, channel, q[3])


def post(shared: Shared, slot: int, value: Pair) -> None:
    ty, tx = thread()
    index = (2 * slot * QUADS_Y + ty) * QUADS_X + tx
    shared[index] = value[0]
    shared[index + QUADS_Y * QUADS_X] = value[1]


def fetch(shared: Shared, slot: int, dy: int, dx: int) -> Pair:
    """What a neighbouring thread posted; at the tile's edge, what this one did."""
    ty, tx = thread()
    y, x = minimum(maximum(ty + dy, 0), QUADS_Y - 1), minimum(maximum(tx + dx, 0), QUADS_X - 1)
    index = (2 * slot * QUADS_Y + y) * QUADS_X + x
    return shared[index], shared[index + QUADS_Y * QUADS_X]


def relax_brox(
    out: Planes, flow: Planes, terms: Planes, diffusivity: Planes, sweeps: int, gamma: float, noise: float, omega: float
) -> None:
    """Red-black sweeps: a and d are red. The halo is two pixels a sweep."""
    shared = jit.shared_memory(np.float32, 8 * QUADS_Y * QUADS_X)
    _items, height, width = extent(flow)
    at = corner(2 * sweeps)
    inside = at[1] < height and at[2] < width
    q = quad(flow, at)
    a, b, c, d = load_quad(flow, 0, q)
    wa, wb = ties(diffusivity, q[0]), ties(diffusivity, q[1])
    wc, wd = ties(diffusivity, q[2]), ties(diffusivity, q[3])
    sa, sb = solve(terms, q[0], a, wa, gamma, noise), solve(terms, q[1], b, wb, gamma, noise)
    sc, sd = solve(terms, q[2], c, wc, gamma, noise), solve(terms, q[3], d, wd, gamma, noise)
    for _sweep in range(sweeps):
        post(shared, 1, b)
        post(shared, 2, c)
        jit.syncthreads()
        if inside:
            a = relax(sa, wa, a, fetch(shared, 1, 0, -1), b, fetch(shared, 2, -1, 0), c, omega)
            d = relax(sd, wd, d, c, fetch(shared, 2, 0, 1), b, fetch(shared, 1, 1, 0), omega)
        post(shared, 0, a)
        post(shared, 3, d)
        jit.syncthreads()
        if inside:
            b = relax(sb, wb, b, a, fetch(shared, 0, 0, 1), fetch(shared, 3, -1, 0), d, omega)
            c = relax(sc, wc, c, fetch(shared, 3, 0, -1), d, a, fetch(shared, 0, 1, 0), omega)
    keep(out, 0, at, 2 * sweeps, a, b, c, d)


def iterate_tvl1(
    out: Planes,
    out_duals: Planes,
    flow: Planes,
    duals: Planes,
    terms: Planes,
    changes: Counters,
    turn: int,
    depth: int,
    reach: float,
    theta: float,
    step: float,
    limit: float,
) -> None:
    """One round of `depth` iterations, for the pairs whose change in the round before was over the limit.

    That change is changes[turn + 1], and this round's is added to changes[turn + 2]. A pair that has just stopped is
    copied, so that both buffers hold its result, and from then on is left alone. The halo is one pixel an iteration.
    """
    shared = jit.shared_memory(np.float32, 14 * QUADS_Y * QUADS_X)
    _items, height, width = extent(flow)
    at = corner(depth)
    if changes[turn, at[0]] <= UNIT:
        return
    moving = changes[turn + 1, at[0]] > UNIT
    inside = at[1] < height and at[2] < width
    q = quad(flow, at)
    a, b, c, d = load_quad(flow, 0, q)
    xa, xb, xc, xd = load_quad(duals, 0, q)
    ya, yb, yc, yd = load_quad(duals, 2, q)
    if moving:
        ta, tb = load_term(terms, q[0]), load_term(terms, q[1])
        tc, td = load_term(terms, q[2]), load_term(terms, q[3])
        zero = (real(0), real(0))
        old_a, old_b, old_c, old_d = a, b, c, d
        for _iteration in range(depth):
            post(shared, 3, xb)
            post(shared, 4, xd)
            post(shared, 5, yc)
            post(shared, 6, yd)
            jit.syncthreads()
            if inside:
                old_a, old_b, old_c, old_d = a, b, c, d
                left_a = select_pair(at[2] > 0, fetch(shared, 3, 0, -1), zero)
                left_c = select_pair(at[2] > 0, fetch(shared, 4, 0, -1), zero)
                up_a = select_pair(at[1] > 0, fetch(shared, 5, -1, 0), zero)
                up_b = select_pair(at[1] > 0, fetch(shared, 6, -1, 0), zero)
                a = primal(ta, a, xa, ya, left_a, up_a, reach, theta)
                b = primal(tb, b, xb, yb, xa, up_b, reach, theta)
                c = primal(tc, c, xc, yc, left_c, ya, reach, theta)
                d = primal(td, d, xd, yd, xc, yb, reach, theta)
            post(shared, 0, a)
            post(shared, 1, b)
            post(shared, 2, c)
            jit.syncthreads()
            if inside:
                right, down = at[2] + 1 < width, at[1] + 1 < height
                xa, ya = dual_within(a, right, b, down, c, xa, ya, step)
                xb, yb = dual_within(b, at[2] + 2 < width, fetch(shared, 0, 0, 1), down, d, xb, yb, step)
                xc, yc = dual_within(c, right, d, at[1] + 2 < height, fetch(shared, 0, 1, 0), xc, yc, step)
                right, down = at[2] + 2 < width, at[1] + 2 < height
                xd, yd = dual_within(d, right, fetch(shared, 2, 0, 1), down, fetch(shared, 1, 1, 0), xd, yd, step)
        change = kept_change(flow, at, 0, 0, depth, old_a, a) + kept_change(flow, at, 0, 1, depth, old_b, b)
        change += kept_change(flow, at, 1, 0, depth, old_c, c) + kept_change(flow, at, 1, 1, depth, old_d, d)
        post(shared, 3, (change / limit, zero[0]))
        jit.syncthreads()
        if thread()[0] == 0:
            summed = zero[0]
            for row in range(QUADS_Y):
                summed += fetch(shared, 3, row, 0)[0]
            jit.atomic_add(changes[turn + 2], at[0], np.uint64(minimum(summed, 2.0) * UNIT))
    keep(out, 0, at, depth, a, b, c, d)
    keep(out_duals, 0, at, depth, xa, xb, xc, xd)
    keep(out_duals, 2, at, depth, ya, yb, yc, yd)


def dual_within(
    flow: Pair, has_right: bool, right: Pair, has_down: bool, down: Pair, px: Pair, py: Pair, step: float
) -> tuple[Pair, Pair]:
    return dual(flow, select_pair(has_right, right, flow), select_pair(has_down, down, flow), px, py, step)


def kept_change(planes: Planes, at: At, dy: int, dx: int, halo: int, old: Pair, current: Pair) -> float:
    return squared_change(old, current) if kept(planes, at, dy, dx, halo) else 0.0


def my_rows() -> tuple[int, int]:
    """For the shared kernels: a warp takes a row."""
    return integer(jit.blockIdx.x * jit.blockDim.y + jit.threadIdx.y), integer(jit.gridDim.x * jit.blockDim.y)


def my_columns() -> tuple[int, int]:
    return integer(jit.blockIdx.y * jit.blockDim.x + jit.threadIdx.x), integer(jit.gridDim.y * jit.blockDim.x)
