"""Brox's flow at one pixel (Brox, Bruhn, Papenberg and Weickert 2004).

Brightness and gradient constancy each have their own robust penalty, as in Bruhn and Weickert 2005.
"""

from flow.kernels.images import (
    MARGIN,
    cubic,
    cubic_slope,
    load_pair,
    near_pair,
    patch,
    store_pair,
    target,
    weigh,
)
from flow.kernels.pixel import (
    At,
    Four,
    Pair,
    Planes,
    column,
    extent,
    load,
    maximum,
    my_columns,
    my_rows,
    near,
    real,
    select,
    sqrt,
    store,
)

TERMS = 8
SHARPNESS = -0.5  # the one cubic whose slope is exact on a ramp

Solution = tuple[float, float, float, float, float]  # a symmetric 2x2 matrix (uu, uv, vv) and an offset (u, v)


def linearise(terms: Planes, first: Planes, second: Planes, flow: Planes) -> None:
    """Warp the second frame, and store the errors in brightness and gradient as linear functions of the flow.

    They are c + (gx, gy) . flow, cx + (gxx, gxy) . flow and cy + (gxy, gyy) . flow, with the slopes averaged over
    both frames, and zero where the pixel leaves the frame. The order is gx, gy, c, gxx, gxy, gyy, cx, cy.
    """
    items, height, width = extent(terms)
    rows, columns = my_rows(), my_columns()
    for row in range(rows[0], items * height, rows[1]):
        item, y = row // height, row % height
        for x in range(columns[0], width, columns[1]):
            at, home = (item, y, x), (item, y + MARGIN, x + MARGIN)
            u, v = load_pair(flow, 0, at)
            left, tx, seen_x = target(column(x) + u, width)
            top, ty, seen_y = target(real(y) + v, height)
            seen = select(seen_x & seen_y, real(1), real(0))
            wx, wy = cubic(tx, real(SHARPNESS)), cubic(ty, real(SHARPNESS))
            sx, sy = cubic_slope(tx, real(SHARPNESS)), cubic_slope(ty, real(SHARPNESS))

            change = seen * (weigh(patch(second, item, 0, top, left), wy, wx) - load(first, 0, home))
            pixels = patch(second, item, 1, top, left)
            x1, xx1, xy1 = weigh(pixels, wy, wx), weigh(pixels, wy, sx), weigh(pixels, sy, wx)
            pixels = patch(second, item, 2, top, left)
            y1, yy1 = weigh(pixels, wy, wx), weigh(pixels, sy, wx)
            x0, y0 = load_pair(first, 1, home)

            half = 0.5 * seen
            gx, gy = half * (x0 + x1), half * (y0 + y1)
            gxx = half * (xx1 + slope(first, 1, home, 0, 1))
            gxy = half * (xy1 + slope(first, 1, home, 1, 0))
            gyy = half * (yy1 + slope(first, 2, home, 1, 0))
            store_pair(terms, 0, at, (gx, gy))
            store_pair(terms, 2, at, (change - gx * u - gy * v, gxx))
            store_pair(terms, 4, at, (gxy, gyy))
            store_pair(terms, 6, at, (seen * (x1 - x0) - gxx * u - gxy * v, seen * (y1 - y0) - gxy * u - gyy * v))


def slope(features: Planes, channel: int, at: At, dy: int, dx: int) -> float:
    """A central difference. The margin spares it the test for the border."""
    ahead, behind = (at[0], at[1] + dy, at[2] + dx), (at[0], at[1] - dy, at[2] - dx)
    return 0.5 * (load(features, channel, ahead) - load(features, channel, behind))


def diffuse(diffusivity: Planes, flow: Planes, alpha: float, epsilon: float) -> None:
    """The robust weight of smoothness, which ties each pixel to its right and lower neighbours."""
    items, height, width = extent(flow)
    rows, columns = my_rows(), my_columns()
    for row in range(rows[0], items * height, rows[1]):
        for x in range(columns[0], width, columns[1]):
            at = (row // height, row % height, x)
            here, right, down = load_pair(flow, 0, at), near_pair(flow, at, 0, 1), near_pair(flow, at, 1, 0)
            ux, vx, uy, vy = right[0] - here[0], right[1] - here[1], down[0] - here[0], down[1] - here[1]
            store(diffusivity, 0, at, alpha / sqrt(ux * ux + vx * vx + uy * uy + vy * vy + epsilon * epsilon))


def ties(diffusivity: Planes, at: At) -> Four:
    """The weights of the left, right, upper and lower neighbours; none leads out of the frame."""
    _items, height, width = extent(diffusivity)
    x, y, own, zero = column(at[2]), real(at[1]), load(diffusivity, 0, at), real(0)
    return (
        select(x > zero, near(diffusivity, 0, at, 0, -1), zero),
        select(x < real(width - 1), own, zero),
        select(y > zero, near(diffusivity, 0, at, -1, 0), zero),
        select(y < real(height - 1), own, zero),
    )


def solve(terms: Planes, at: At, flow: Pair, weights: Four, gamma: float, noise: float) -> Solution:
    """Freeze the data's robust weights at `flow`, and solve this pixel's two equations for any neighbours.

    The best flow here is then offset + matrix . (weighted sum of the neighbours' flow).
    """
    u, v = flow
    gx, gy = load_pair(terms, 0, at)
    c, gxx = load_pair(terms, 2, at)
    gxy, gyy = load_pair(terms, 4, at)
    cx, cy = load_pair(terms, 6, at)
    error, error_x, error_y = c + gx * u + gy * v, cx + gxx * u + gxy * v, cy + gxy * u + gyy * v
    bright = 1.0 / sqrt(error * error + noise * noise)
    grad = gamma / sqrt(error_x * error_x + error_y * error_y + noise * noise)
    uu = bright * gx * gx + grad * (gxx * gxx + gxy * gxy)
    uv = bright * gx * gy + grad * gxy * (gxx + gyy)
    vv = bright * gy * gy + grad * (gxy * gxy + gyy * gyy)
    total = weights[0] + weights[1] + weights[2] + weights[3]
    # On a straight edge uu vv - uv^2 is all rounding error, so it is kept apart and at least zero.
    determinant = maximum(uu * vv - uv * uv, real(0)) + total * (uu + vv + total)
    scale = 1.0 / maximum(determinant, real(1e-12))
    muu, muv, mvv = (vv + total) * scale, 0.0 - uv * scale, (uu + total) * scale
    # Written as a step from `flow`, so that the matrix's rounding error does not grow with the motion.
    bu = total * u + bright * gx * error + grad * (gxx * error_x + gxy * error_y)
    bv = total * v + bright * gy * error + grad * (gxy * error_x + gyy * error_y)
    return muu, muv, mvv, u - muu * bu - muv * bv, v - muv * bu - mvv * bv


def relax(
    solution: Solution, weights: Four, flow: Pair, left: Pair, right: Pair, up: Pair, down: Pair, omega: float
) -> Pair:
    """One step of successive over-relaxation."""
    muu, muv, mvv, offset_u, offset_v = solution
    sum_u = weights[0] * left[0] + weights[1] * right[0] + weights[2] * up[0] + weights[3] * down[0]
    sum_v = weights[0] * left[1] + weights[1] * right[1] + weights[2] * up[1] + weights[3] * down[1]
    u, v = offset_u + muu * sum_u + muv * sum_v, offset_v + muv * sum_u + mvv * sum_v
    return flow[0] + omega * (u - flow[0]), flow[1] + omega * (v - flow[1])
