"""The exact 5x5 median, by sorting networks that share their work down a column.

Each run of five pixels in a row is sorted once. Two outputs, one above the other, have four such runs in common, and
only the middle six of those 20 values can be either's median. That takes a third of the comparisons of a network
for 25 values. The merges are Batcher's.
"""

from flow.kernels.pixel import At, Pair, Planes, extent, maximum, minimum, my_columns, my_rows, near, store

STRIP = 16  # rows that one thread walks down; even

Sorted = tuple[float, ...]


def order(a: float, b: float) -> Pair:
    return minimum(a, b), maximum(a, b)


def sorted_run(flow: Planes, channel: int, at: At, dy: int) -> Sorted:
    a, b = order(near(flow, channel, at, dy, -2), near(flow, channel, at, dy, -1))
    c, d = order(near(flow, channel, at, dy, 0), near(flow, channel, at, dy, 1))
    a, b, c, d = merge2(a, b, c, d)
    c, e = order(c, near(flow, channel, at, dy, 2))
    a, c = order(a, c)
    b, c = order(b, c)
    d, e = order(d, e)
    return a, b, c, d, e


def merge2(a0: float, a1: float, b0: float, b1: float) -> Sorted:
    even, odd = order(a0, b0), order(a1, b1)
    m1, m2 = order(odd[0], even[1])
    return even[0], m1, m2, odd[1]


def merge5(a: Sorted, b: Sorted) -> Sorted:
    outer, inner = merge2(a[0], a[4], b[0], b[4]), order(a[2], b[2])
    e1, e2 = order(inner[0], outer[1])
    e3, e4 = order(inner[1], outer[2])
    odd = merge2(a[1], a[3], b[1], b[3])
    m1, m2 = order(odd[0], e1)
    m3, m4 = order(odd[1], e2)
    m5, m6 = order(odd[2], e3)
    m7, m8 = order(odd[3], e4)
    return outer[0], m1, m2, m3, m4, m5, m6, m7, m8, outer[3]


def middle_six(a: Sorted, b: Sorted) -> Sorted:
    """Of two sorted tens."""
    even = merge5((a[0], a[2], a[4], a[6], a[8]), (b[0], b[2], b[4], b[6], b[8]))
    odd = merge5((a[1], a[3], a[5], a[7], a[9]), (b[1], b[3], b[5], b[7], b[9]))
    m0, m1 = order(odd[3], even[4])
    m2, m3 = order(odd[4], even[5])
    m4, m5 = order(odd[5], even[6])
    return m0, m1, m2, m3, m4, m5


def middle(six: Sorted, five: Sorted) -> float:
    low = minimum(maximum(six[0], five[4]), maximum(six[1], five[3]))
    high = minimum(maximum(six[3], five[1]), maximum(six[4], five[0]))
    return minimum(minimum(low, high), minimum(maximum(six[2], five[2]), six[5]))


def median(out: Planes, flow: Planes) -> None:
    """Of both channels, with the border repeated."""
    items, height, width = extent(out)
    strips = (height + STRIP - 1) // STRIP
    rows, columns = my_rows(), my_columns()
    for row in range(rows[0], items * 2 * strips, rows[1]):
        item, channel, start = row // (2 * strips), row // strips % 2, row % strips * STRIP
        for x in range(columns[0], width, columns[1]):
            at = (item, start, x)
            above, own = sorted_run(flow, channel, at, -2), sorted_run(flow, channel, at, 0)
            upper, following = merge5(sorted_run(flow, channel, at, -1), own), sorted_run(flow, channel, at, 1)
            for y in range(start, min(start + STRIP, height), 2):
                at = (item, y, x)
                second, third = sorted_run(flow, channel, at, 2), sorted_run(flow, channel, at, 3)
                lower = merge5(following, second)
                six = middle_six(upper, lower)
                store(out, channel, at, middle(six, above))
                if y + 1 < height:
                    store(out, channel, (item, y + 1, x), middle(six, third))
                above, own, upper, following = own, second, lower, third
