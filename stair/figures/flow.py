"""The flow of several methods side by side."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from flow.colours import colour, common_scale, wheel
from stair.figures.style import PAGE_WIDTH, styled


@styled()
def flow_grid(frames: Sequence[NDArray[np.uint8]], fields: Mapping[str, NDArray[np.float32]]) -> Figure:
    """A row of frames, and below it a row for each method's fields, all on one colour scale."""
    scale = common_scale(field for stack in fields.values() for field in stack)
    rows = {"frames": frames[:-1]} | {name: [colour(field, scale) for field in fields[name]] for name in fields}
    height, width = frames[0].shape[:2]
    figure = Figure(figsize=(PAGE_WIDTH, 0.2 + len(rows) * PAGE_WIDTH / len(frames) * height / width))
    grid = figure.subplots(len(rows), len(frames), subplot_kw={"xticks": [], "yticks": [], "frame_on": False})
    for row, (name, images) in zip(grid, rows.items(), strict=True):
        row[0].set_ylabel(name)
        for axes, image in zip(row[:-1], images, strict=True):
            axes.imshow(image)
    # N frames have N - 1 fields, which leaves the last column for the key.
    grid[1, -1].imshow(wheel(96))
    grid[1, -1].set_title(f"rim: {scale:.1f} pixels", fontsize=7).set_in_layout(False)
    return figure
