"""TV-L1 at one pixel (Zach, Pock and Bischof 2007).

A Pair holds something for u and for v. The dual variables are two Pairs: `px` along x and `py` along y.
"""

from flow.kernels.images import MARGIN, cubic, load_pair, patch, store_pair, target, weigh
from flow.kernels.pixel import (
    At,
    Four,
    Pair,
    Planes,
    column,
    extent,
    load,
    maximum,
    minimum,
    my_columns,
    my_rows,
    real,
    select,
    sqrt,
    store,
)

TERMS = 4
SHARPNESS = -0.75  # OpenCV's cubic


def linearise(terms: Planes, first: Planes, second: Planes, flow: Planes, beyond: float) -> None:
    """Warp the second frame, and store the brightness error as c + g . flow: gx, gy, c and 1 / |g|^2.

    `beyond` weighs pixels that leave the frame.
    """
    items, height, width = extent(terms)
    rows, columns = my_rows(), my_columns()
    for row in range(rows[0], items * height, rows[1]):
        item, y = row // height, row % height
        for x in range(columns[0], width, columns[1]):
            at = (item, y, x)
            u, v = load_pair(flow, 0, at)
            left, tx, seen_x = target(column(x) + u, width)
            top, ty, seen_y = target(real(y) + v, height)
            wx, wy = cubic(tx, real(SHARPNESS)), cubic(ty, real(SHARPNESS))
            weight = select(seen_x & seen_y, real(1), real(beyond))
            change = weigh(patch(second, item, 0, top, left), wy, wx) - load(first, 0, (item, y + MARGIN, x + MARGIN))
            gx = weight * weigh(patch(second, item, 1, top, left), wy, wx)
            gy = weight * weigh(patch(second, item, 2, top, left), wy, wx)
            store_pair(terms, 0, at, (gx, gy))
            store(terms, 2, at, change - gx * u - gy * v)
            store(terms, 3, at, 1.0 / maximum(gx * gx + gy * gy, real(1e-7)))


def load_term(terms: Planes, at: At) -> Four:
    return load(terms, 0, at), load(terms, 1, at), load(terms, 2, at), load(terms, 3, at)


def primal(term: Four, flow: Pair, px: Pair, py: Pair, left: Pair, up: Pair, reach: float, theta: float) -> Pair:
    """The next flow. `left` is that neighbour's px and `up` that one's py; `reach` is lambda theta."""
    gx, gy, c, inverse = term
    pull = minimum(maximum((c + gx * flow[0] + gy * flow[1]) * inverse, real(-reach)), real(reach))
    u = flow[0] - pull * gx + theta * (px[0] - left[0] + (py[0] - up[0]))
    v = flow[1] - pull * gy + theta * (px[1] - left[1] + (py[1] - up[1]))
    return u, v


def dual(flow: Pair, right: Pair, down: Pair, px: Pair, py: Pair, step: float) -> tuple[Pair, Pair]:
    """The next px and py, from the flow here and at two neighbours. `step` is tau / theta."""
    ux, uy = right[0] - flow[0], down[0] - flow[0]
    vx, vy = right[1] - flow[1], down[1] - flow[1]
    norm_u, norm_v = 1.0 + step * sqrt(ux * ux + uy * uy), 1.0 + step * sqrt(vx * vx + vy * vy)
    both = 1.0 / (norm_u * norm_v)  # one division in place of four
    for_u, for_v = norm_v * both, norm_u * both
    new_px = ((px[0] + step * ux) * for_u, (px[1] + step * vx) * for_v)
    new_py = ((py[0] + step * uy) * for_u, (py[1] + step * vy) * for_v)
    return new_px, new_py


def squared_change(old: Pair, current: Pair) -> float:
    du, dv = current[0] - old[0], current[1] - old[1]
    return du * du + dv * dv
