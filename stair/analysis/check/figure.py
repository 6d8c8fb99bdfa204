"""A dataset's statistics: videos per class, durations and frame sizes."""

from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stair.analysis.check.survey import Survey
from stair.figures.style import PAGE_WIDTH, label, styled

ROW_INCHES = 0.12
NAMED_CLASSES = 200  # more than these would be too small to read
NAMED_SIZES = 6


@styled()
def draw_statistics(survey: Survey) -> Figure:
    rows = len(survey.dataset.classes)
    columns = 1 if rows <= 25 or rows > NAMED_CLASSES else 2
    height = 0.8 + ROW_INCHES * (max(-(-rows // columns), 8) if rows <= NAMED_CLASSES else 25)
    figure = Figure(figsize=(PAGE_WIDTH, height + 2))
    top, bottom = figure.subfigures(2, squeeze=False, height_ratios=(height, 2)).flat
    top.suptitle("Usable videos per class")
    _classes(list(top.subplots(1, columns, sharex=True, squeeze=False).flat), survey)
    durations, sizes = bottom.subplots(1, 2, squeeze=False).flat
    _durations(durations, survey)
    _sizes(sizes, survey)
    return figure


def _classes(columns: list[Axes], survey: Survey) -> None:
    dataset = survey.dataset
    train, val = np.array(survey.per_class(dataset.train)), np.array(survey.per_class(dataset.val))
    order = np.argsort(-(train + val), kind="stable")
    for axes, labels in zip(columns, np.array_split(order, len(columns)), strict=True):
        rows = np.arange(len(labels))
        axes.barh(rows, train[labels], label="training")
        axes.barh(rows, val[labels], left=train[labels], label="validation")
        axes.set_ylim(len(labels) - 0.4, -0.6)
        if len(order) <= NAMED_CLASSES:
            axes.set_yticks(rows, [label(dataset.classes[i]) for i in labels], fontsize=7)
        else:
            axes.set_ylabel("Class, by rank")
        axes.tick_params(axis="y", length=0)
        _count_on_x(axes)
    columns[-1].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)


def _durations(axes: Axes, survey: Survey) -> None:
    seconds = [info.seconds for info in survey.readable.values() if info.seconds]
    axes.hist(seconds, bins=30, range=(0, 1.05 * max(seconds, default=1)))
    axes.set(title="Duration", xlabel="Seconds", ylabel="Videos")
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True))


def _sizes(axes: Axes, survey: Survey) -> None:
    counts = Counter(f"{info.width}x{info.height}" for info in survey.readable.values())
    shown = dict(counts.most_common(NAMED_SIZES))
    if len(counts) > len(shown):
        shown["other"] = counts.total() - sum(shown.values())
    axes.barh(list(shown), list(shown.values()))
    axes.set(title="Frame size", ylim=(max(len(shown), 4) - 0.4, -0.6))
    _count_on_x(axes)


def _count_on_x(axes: Axes) -> None:
    axes.set_xlabel("Videos")
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.grid(axis="x")
