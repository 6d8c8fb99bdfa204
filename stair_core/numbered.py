"""Series of numbered files, such as a video's frames or its flow."""

import re
from collections import defaultdict
from collections.abc import Iterable

FLOW_PREFIXES = (("flow_x_", "flow_y_"), ("x_", "y_"), ("flow_u_", "flow_v_"))  # as denseflow and TSN write them

_IMAGE = re.compile(r"(?!\.)(.*?)(\d+)([^\d.]*\.(?:bmp|jpe?g|png|ppm|tiff?|webp))", re.IGNORECASE)


def image_series(names: Iterable[str]) -> dict[str, dict[int, str]]:
    """Images by what precedes the last number in their names, and then in order of that number."""
    series: dict[str, dict[int, str]] = defaultdict(dict)
    for prefix, number, name in sorted((m[1], int(m[2]), m[0]) for m in map(_IMAGE.fullmatch, names) if m):
        series[prefix].setdefault(number, name)
    return dict(series)


def numbered_frames(names: Iterable[str]) -> list[str]:
    """Of a folder's names, those that are a video's frames, in order. None are if no series is most of its images."""
    series = image_series(names)
    flow = tuple(prefix for pair in FLOW_PREFIXES if all(p in series for p in pair) for prefix in pair)
    pictures = [list(files.values()) for prefix, files in series.items() if prefix not in flow]
    longest: list[str] = max(pictures, key=len, default=[])
    return longest if 2 * len(longest) > sum(map(len, pictures)) else []
