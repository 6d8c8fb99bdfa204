"""Figures of final scores: a confusion matrix, and measured beside published accuracies."""

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from stair.figures.style import COLOURS, GREY, PAGE_WIDTH, PUBLISHED, label, styled
from stair.results.experiments import Experiment
from stair.results.reading import DatasetResults
from stair_core.errors import StairError
from stair_core.runs.scores import Scores

MOST_WITH_COUNTS, MOST_WITH_NAMES = 20, 200  # classes


def confusion_matrix(data: DatasetResults, model: str | None = None) -> Figure:
    """The matrix of `model`, such as "spatial" or "resnet3d-30"; by default that of the most accurate one."""
    candidates = [experiment for experiment in data.scored if model in (None, experiment.model)]
    if not candidates:
        raise StairError(f"{data.title} has no finished run of {model or 'any model'}.")
    experiment = max(candidates, key=Experiment.percent)
    return draw_confusion(experiment.scores, f"{label(experiment.title)}\n{label(data.title)}")


@styled()
def draw_confusion(scores: Scores, title: str) -> Figure:
    counts, names = scores.confusion(), [label(name) for name in scores.classes]
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    few, named = len(names) <= MOST_WITH_COUNTS, len(names) <= MOST_WITH_NAMES
    font_size = 8 if few else 6
    # Room for one line of text in each row, and for the longest name beside them; a Japanese letter is twice as wide.
    side = max(2.0, len(names) * (0.3 if few else 0.1)) if named else PAGE_WIDTH
    margin = max(len(name) + sum(not letter.isascii() for letter in name) for name in names) * font_size / 130
    figure = Figure(figsize=(side + margin + 1.3, side + margin + 0.6))
    axes = figure.subplots()
    # The square-root scale shows the few percent off the diagonal that a linear one would leave white.
    image = axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 100), interpolation="nearest")
    bar = figure.colorbar(image, shrink=min(0.9, 3 / side), ticks=(0, 1, 5, 10, 25, 50, 100))
    bar.set_label("% of the true class's videos")
    if named:
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=font_size)
        axes.set_yticks(range(len(names)), names, fontsize=font_size)
        axes.tick_params(length=0)
    if few:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 35 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, fontsize=7)
    else:
        for edge in np.arange(10, len(names), 10) - 0.5:
            axes.axhline(edge, color=GREY, linewidth=0.3)
            axes.axvline(edge, color=GREY, linewidth=0.3)
    axes.spines[:].set_visible(True)
    axes.set(xlabel="Predicted class", ylabel="True class", title=title)
    return figure


@styled()
def accuracies(data: DatasetResults) -> Figure:
    """Each model's accuracy with its 95% interval, and the published one where the two are comparable."""
    scored = data.scored
    figure = Figure(figsize=(PAGE_WIDTH, 1.2 + 0.3 * len(scored)))
    axes = figure.subplots()
    legend = {}
    for row, experiment in enumerate(scored):
        axes.plot(experiment.percent("interval"), (row, row), color=COLOURS[0])
        (legend["measured, with 95% interval"],) = axes.plot(experiment.percent(), row, "o", color=COLOURS[0])
        if experiment.published and experiment.target is not None:
            if experiment.published.level == "clip_top1":
                (legend["measured per clip, as published"],) = axes.plot(experiment.percent("clip_top1"), row, "x")
            (legend["published"],) = axes.plot(experiment.target, row, linestyle="none", **PUBLISHED)
    names = [label(e.title) + " (not comparable)" * bool(e.published and e.not_comparable) for e in scored]
    axes.set_yticks(range(len(scored)), names)
    axes.set(ylim=(len(scored) - 0.5, -0.6), xlabel="Top-1 accuracy per video (%)")
    axes.set_title(label(data.title))
    axes.grid(axis="x")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=2)
    return figure
