"""What `Guided` adds to Brox's flow, at one pixel.

Its weighted median follows Sun, Roth and Black 2010, but looks along one row or column at a time, at nine pixels in
place of their 225. The damping of strong edges follows Zimmer, Bruhn and Weickert 2011.
"""

from flow.kernels.images import MARGIN, load_pair, store_pair, within
from flow.kernels.pixel import (
    At,
    Four,
    Planes,
    column,
    extent,
    load,
    minimum,
    my_columns,
    my_rows,
    near,
    real,
    select,
    sqrt,
    store,
)

# The trust in a pixel that leaves the frame, whose terms are zero and so seem to match. Also in one on the border,
# which is repeated beyond it and would outvote any correction.
DOUBT = 0.01
NEVER = 1e30

Line = tuple[Four, float, Four]  # before a pixel, at it, and after it


def damp(terms: Planes, curvature: float) -> None:
    """Scale the gradient's error down where the image curves by more than that, so that no edge outvotes the rest."""
    items, height, width = extent(terms)
    rows, columns, inverse = my_rows(), my_columns(), 1.0 / real(curvature * curvature)
    for row in range(rows[0], items * height, rows[1]):
        for x in range(columns[0], width, columns[1]):
            at = (row // height, row % height, x)
            gxx, second, error = load(terms, 3, at), load_pair(terms, 4, at), load_pair(terms, 6, at)
            gxy, gyy = second
            gain = 1.0 / sqrt(1.0 + inverse * (gxx * gxx + 2.0 * gxy * gxy + gyy * gyy))
            store(terms, 3, at, gain * gxx)
            store_pair(terms, 4, at, (gain * gxy, gain * gyy))
            store_pair(terms, 6, at, (gain * error[0], gain * error[1]))


def judge(trust: Planes, flow: Planes, terms: Planes, mismatch: float, squeeze: float) -> None:
    """Trust a pixel less if its brightness does not match, or if the flow converges on it: it may be getting hidden."""
    items, height, width = extent(flow)
    rows, columns, per_error, per_inflow = my_rows(), my_columns(), 1.0 / real(mismatch), 0.5 / real(squeeze)
    for row in range(rows[0], items * height, rows[1]):
        for x in range(columns[0], width, columns[1]):
            at = (row // height, row % height, x)
            here, gradient = load_pair(flow, 0, at), load_pair(terms, 0, at)
            error = per_error * (load(terms, 2, at) + gradient[0] * here[0] + gradient[1] * here[1])
            across, down = (
                near(flow, 0, at, 0, 1) - near(flow, 0, at, 0, -1),
                near(flow, 1, at, 1, 0) - near(flow, 1, at, -1, 0),
            )
            inflow = per_inflow * minimum(across + down, real(0))
            seen = within(column(x) + here[0], width) & within(real(at[1]) + here[1], height)
            inner = within(column(x) - 1.0, width - 2) & within(real(at[1]) - 1.0, height - 2)
            store(
                trust,
                0,
                at,
                select(seen & inner, real(1), real(DOUBT)) / ((1.0 + error * error) * (1.0 + inflow * inflow)),
            )


def side(planes: Planes, channel: int, at: At, dy: int, dx: int) -> Four:
    """Near pixels let a thin limb keep its motion; a far one moves outlines. Rows have room for a reach of 8."""
    return (
        near(planes, channel, at, dy, dx),
        near(planes, channel, at, 2 * dy, 2 * dx),
        near(planes, channel, at, 3 * dy, 3 * dx),
        near(planes, channel, at, 6 * dy, 6 * dx),
    )


def line(planes: Planes, channel: int, at: At, dy: int, dx: int) -> Line:
    return side(planes, channel, at, -dy, -dx), load(planes, channel, at), side(planes, channel, at, dy, dx)


def votes(trust: Four, brightness: Four, own: float, inverse: float) -> Four:
    """A neighbour of another brightness probably belongs to another thing."""
    a, b, c, d = brightness[0] - own, brightness[1] - own, brightness[2] - own, brightness[3] - own
    return (
        trust[0] / (1.0 + inverse * a * a),
        trust[1] / (1.0 + inverse * b * b),
        trust[2] / (1.0 + inverse * c * c),
        trust[3] / (1.0 + inverse * d * d),
    )


def add_above(limit: float, values: Four, weights: Four, start: float) -> float:
    a = select(values[0] > limit, start + weights[0], start)
    b = select(values[1] > limit, a + weights[1], a)
    c = select(values[2] > limit, b + weights[2], b)
    return select(values[3] > limit, c + weights[3], c)


def weight_above(limit: float, values: Line, weights: Line) -> float:
    own = select(values[1] > limit, weights[1], real(0))
    return add_above(limit, values[2], weights[2], add_above(limit, values[0], weights[0], own))


def if_high(value: float, values: Line, weights: Line, half: float) -> float:
    """The value, if at most half of the weight lies above it. The least such value is the median."""
    return select(weight_above(value, values, weights) > half, real(NEVER), value)


def least_high(some: Four, values: Line, weights: Line, half: float) -> float:
    a, b = if_high(some[0], values, weights, half), if_high(some[1], values, weights, half)
    c, d = if_high(some[2], values, weights, half), if_high(some[3], values, weights, half)
    return minimum(minimum(a, b), minimum(c, d))


def weighted_median(out: Planes, flow: Planes, trust: Planes, first: Planes, dy: int, dx: int, contrast: float) -> None:
    """Of both channels, over nine pixels in the direction (dy, dx), with the border repeated."""
    items, height, width = extent(flow)
    rows, columns, inverse = my_rows(), my_columns(), 1.0 / real(contrast * contrast)
    for row in range(rows[0], items * height, rows[1]):
        item, y = row // height, row % height
        for x in range(columns[0], width, columns[1]):
            at = (item, y, x)
            trusted, seen = line(trust, 0, at, dy, dx), line(first, 0, (item, y + MARGIN, x + MARGIN), dy, dx)
            before, after = votes(trusted[0], seen[0], seen[1], inverse), votes(trusted[2], seen[2], seen[1], inverse)
            weights = (before, trusted[1], after)
            half = 0.5 * (sum_of(before) + trusted[1] + sum_of(after))
            for channel in range(2):
                values = line(flow, channel, at, dy, dx)
                sides = minimum(
                    least_high(values[0], values, weights, half), least_high(values[2], values, weights, half)
                )
                store(out, channel, at, minimum(sides, if_high(values[1], values, weights, half)))


def sum_of(four: Four) -> float:
    return four[0] + four[1] + four[2] + four[3]
