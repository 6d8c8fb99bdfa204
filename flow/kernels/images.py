"""Blurring, scaling, differentiating and sampling images."""

from flow.kernels.pixel import (
    At,
    Four,
    Pair,
    Planes,
    column,
    extent,
    floor,
    load,
    maximum,
    minimum,
    my_columns,
    my_rows,
    near,
    real,
    select,
    store,
    taps,
)

MARGIN = 4  # around a frame's features, so that sampling needs no test for the border

Patch = tuple[Four, Four, Four, Four]


def clamp(a: float, low: float, high: float) -> float:
    return minimum(maximum(a, real(low)), real(high))


def load_pair(planes: Planes, channel: int, at: At) -> Pair:
    return load(planes, channel, at), load(planes, channel + 1, at)


def near_pair(planes: Planes, at: At, dy: int, dx: int) -> Pair:
    return near(planes, 0, at, dy, dx), near(planes, 1, at, dy, dx)


def store_pair(planes: Planes, channel: int, at: At, value: Pair) -> None:
    store(planes, channel, at, value[0])
    store(planes, channel + 1, at, value[1])


def blur_row(image: Planes, at: At, dy: int, w0: float, w1: float, w2: float) -> float:
    inner = near(image, 0, at, dy, -1) + near(image, 0, at, dy, 1)
    outer = near(image, 0, at, dy, -2) + near(image, 0, at, dy, 2)
    return w0 * near(image, 0, at, dy, 0) + w1 * inner + w2 * outer


def blur(out: Planes, image: Planes, w0: float, w1: float, w2: float, own: float, gain: float) -> None:
    """`own` times the image, plus `gain` times the image filtered with (w2, w1, w0, w1, w2) in both directions."""
    items, height, width = extent(out)
    rows, columns = my_rows(), my_columns()
    for row in range(rows[0], items * height, rows[1]):
        for x in range(columns[0], width, columns[1]):
            at = (row // height, row % height, x)
            inner = blur_row(image, at, -1, w0, w1, w2) + blur_row(image, at, 1, w0, w1, w2)
            outer = blur_row(image, at, -2, w0, w1, w2) + blur_row(image, at, 2, w0, w1, w2)
            blurred = w0 * blur_row(image, at, 0, w0, w1, w2) + w1 * inner + w2 * outer
            store(out, 0, at, own * load(image, 0, at) + gain * blurred)


def resize(out: Planes, source: Planes, channel: int, step_y: float, step_x: float, gain: float) -> None:
    """One channel, bilinearly and times `gain`. A step is the size of an output pixel in source pixels."""
    items, height, width = extent(out)
    _items, source_height, source_width = extent(source)
    rows, columns = my_rows(), my_columns()
    for row in range(rows[0], items * height, rows[1]):
        item, y = row // height, row % height
        from_y = clamp((real(y) + 0.5) * step_y - 0.5, 0, source_height - 1)
        top = floor(from_y)
        bottom = minimum(top + 1.0, real(source_height - 1))
        for x in range(columns[0], width, columns[1]):
            from_x = clamp((column(x) + 0.5) * step_x - 0.5, 0, source_width - 1)
            left = floor(from_x)
            upper, lower = taps(source, item, channel, top, left, 0), taps(source, item, channel, bottom, left, 0)
            a = upper[0] + (from_y - top) * (lower[0] - upper[0])
            b = upper[1] + (from_y - top) * (lower[1] - upper[1])
            store(out, channel, (item, y, x), gain * select(from_x > left, a + (from_x - left) * (b - a), a))


def differentiate(out: Planes, image: Planes, w1: float, w2: float, beyond: float) -> None:
    """A frame's features: the image, and its x and y derivatives by the filter (-w2, -w1, 0, w1, w2).

    `out` includes the margin, where the image's border is repeated and weighed by `beyond`.
    """
    items, height, width = extent(out)
    rows, columns, m = my_rows(), my_columns(), -MARGIN
    for row in range(rows[0], items * height, rows[1]):
        item, y = row // height, row % height
        for x in range(columns[0], width, columns[1]):
            at = (item, y, x)
            weight = select(
                within(column(x) + m, width + 2 * m) & within(real(y) + m, height + 2 * m), real(1), real(beyond)
            )
            x1 = near(image, 0, at, m, m + 1) - near(image, 0, at, m, m - 1)
            x2 = near(image, 0, at, m, m + 2) - near(image, 0, at, m, m - 2)
            y1 = near(image, 0, at, m + 1, m) - near(image, 0, at, m - 1, m)
            y2 = near(image, 0, at, m + 2, m) - near(image, 0, at, m - 2, m)
            store(out, 0, at, weight * near(image, 0, at, m, m))
            store_pair(out, 1, at, (weight * (w1 * x1 + w2 * x2), weight * (w1 * y1 + w2 * y2)))


def within(position: float, size: int) -> bool:
    return (position > -0.5) & (position < real(size) - 0.5)


def cubic(t: float, a: float) -> Four:
    """Keys' weights for the pixels at -1, 0, 1 and 2, at a position t between 0 and 1."""
    s = 1.0 - t
    w0, w3 = a * t * s * s, a * s * t * t
    w1 = ((a + 2.0) * t - (a + 3.0)) * t * t + 1.0
    return w0, w1, 1.0 - w0 - w1 - w3, w3


def cubic_slope(t: float, a: float) -> Four:
    """The derivative of `cubic` by t."""
    s = 1.0 - t
    w0, w3 = a * s * (s - 2.0 * t), a * t * (2.0 * s - t)
    w1 = (3.0 * (a + 2.0) * t - 2.0 * (a + 3.0)) * t
    return w0, w1, 0.0 - w0 - w1 - w3, w3


def target(position: float, size: int) -> tuple[float, float, bool]:
    """Along one axis: the first of the four pixels to read (margin included), the fraction, and if it is in view."""
    held = clamp(position, 1 - MARGIN, size + MARGIN - 3)
    whole = floor(held)
    return whole + (MARGIN - 1.0), held - whole, within(position, size)


def patch(features: Planes, item: int, channel: int, top: float, left: float) -> Patch:
    return (
        taps(features, item, channel, top, left, 0),
        taps(features, item, channel, top, left, 1),
        taps(features, item, channel, top, left, 2),
        taps(features, item, channel, top, left, 3),
    )


def dot(a: Four, b: Four) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


def weigh(pixels: Patch, wy: Four, wx: Four) -> float:
    return dot((dot(pixels[0], wx), dot(pixels[1], wx), dot(pixels[2], wx), dot(pixels[3], wx)), wy)
