"""Learning curves: the paper's Figures 6 and 7, and any runs laid over each other."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from stair.figures.style import COLOURS, GREY, PAGE_WIDTH, label, styled
from stair.results import DatasetResults, Experiment
from stair_core.errors import StairError
from stair_core.runs import find_runs

Log = Sequence[Mapping[str, float]]
BLUE, RED = COLOURS[:2]
LOSS, ACCURACY = "Cross-entropy loss", "Accuracy per clip (%)"
DROP: dict[str, Any] = {"linestyle": ":", "linewidth": 0.9}
STAR: dict[str, Any] = {"marker": "*", "markersize": 9, "linestyle": "none", "color": "black"}


@styled()
def figure6(data: DatasetResults) -> Figure:
    """Training results by epoch of (a) the spatial and (b) the temporal net."""
    figure = Figure(figsize=(PAGE_WIDTH, 4.4))
    columns = figure.subplots(2, 2, sharex="col").T
    legend = {"training": Line2D([], [], color=RED), "validation": Line2D([], [], color=BLUE)}
    for (loss, accuracy), letter, model in zip(columns, "ab", ("spatial", "temporal"), strict=True):
        experiment = next(iter(data.of(model)), None)
        logs = _logs(experiment)
        for axes, quantity in ((loss, "loss"), (accuracy, "accuracy")):
            _draw_curve(axes, logs, f"main/{quantity}", color=RED)
            _draw_curve(axes, logs, f"validation/main/{quantity}", color=BLUE)
            legend |= _mark_drops(axes, logs, numbered=axes is accuracy)
            _finish(axes, quantity, empty=not logs)
        legend |= _mark_published(accuracy, experiment, logs, "published, per video")
        loss.set_title(f"({letter}) {model.capitalize()} net\n{_caption(experiment, logs)}")
        accuracy.set_xlabel("Epoch")
    figure.align_ylabels()
    _add_legend(figure, legend, 4, label(data.title))
    return figure


@styled()
def figure7(data: DatasetResults) -> Figure:
    """Validation loss and accuracy of the 3D ResNet at 30 frames, with two y axes."""
    figure = Figure(figsize=(4.4, 3.2))
    loss = figure.subplots()
    accuracy = loss.twinx()
    experiment = next(iter(data.of("resnet3d-30")), None)
    logs = _logs(experiment)
    legend = {}
    for axes, quantity, colour, style in ((loss, "loss", RED, "--"), (accuracy, "accuracy", BLUE, "-")):
        _draw_curve(axes, logs, f"validation/main/{quantity}", color=colour, linestyle=style)
        _finish(axes, quantity, empty=not logs)
        axes.yaxis.label.set_color(colour)
        legend[f"validation {quantity}"] = Line2D([], [], color=colour, linestyle=style)
    legend |= _mark_drops(loss, logs, numbered=True) | _mark_published(accuracy, experiment, logs, "published")
    # One grid cannot fit both scales.
    loss.grid(False)
    accuracy.grid(False)
    accuracy.spines.right.set_visible(True)
    loss.set_title(f"3D ResNet, 30 frames\n{_caption(experiment, logs)}")
    loss.set_xlabel("Epoch")
    _add_legend(figure, legend, 3 if len(legend) == 3 else 2, label(data.title))
    return figure


@styled()
def overlay(folders: Sequence[Path | str]) -> Figure:
    """The curves so far of every run in or below `folders`, each in its own colour."""
    logs = _named_logs([Path(folder) for folder in folders])
    figure = Figure(figsize=(PAGE_WIDTH, 4.6 + 0.08 * len(logs)))
    grid = figure.subplots(2, 2, sharex=True, sharey="row")
    legend = {}
    looks = itertools.cycle(itertools.product(("-", "--", "-."), COLOURS))
    for (name, log), (style, colour) in zip(logs.items(), looks, strict=False):
        for row, quantity in zip(grid, ("loss", "accuracy"), strict=True):
            for axes, prefix in zip(row, ("main", "validation/main"), strict=True):
                _draw_curve(axes, [log], f"{prefix}/{quantity}", color=colour, linestyle=style)
                _mark_drops(axes, [log], colour=colour)
        legend[name if log else f"{name} (no epoch yet)"] = Line2D([], [], color=colour, linestyle=style)
    if any(map(rate_drops, logs.values())):
        legend["learning rate drops"] = Line2D([], [], color=GREY, **DROP)
    for column, title in zip(grid.T, ("Training", "Validation"), strict=True):
        for axes, quantity in zip(column, ("loss", "accuracy"), strict=True):
            _finish(axes, quantity)
            axes.label_outer()
        column[0].set_title(title)
        column[1].set_xlabel("Epoch")
    figure.align_ylabels()
    _add_legend(figure, legend, 2 if max(map(len, legend)) > 22 else 4)
    return figure


def rate_drops(log: Log) -> list[int]:
    """The epochs after which the learning rate was lowered."""
    return [int(entry["epoch"]) for entry, after in itertools.pairwise(log) if after["lr"] < 0.999 * entry["lr"]]


def _named_logs(folders: list[Path]) -> dict[str, Log]:
    runs = {}
    for folder in folders:
        # A fusion is not trained by epochs.
        found = [run for run in find_runs(folder.resolve()) if run.record()["kind"] != "two-stream"]
        if not found:
            raise StairError(f"{folder} holds no training run. Give a folder that `stair train` wrote into.")
        runs |= {run.folder: run for run in found}
    base = os.path.commonpath([folder.parent for folder in runs])
    return {str(folder.relative_to(base)): run.log() for folder, run in runs.items()}


def _logs(experiment: Experiment | None) -> list[Log]:
    """The logs of the finished runs; failing those, the longest so far."""
    if experiment is None:
        return []
    logs: list[Log] = [outcome.run.log() for outcome in experiment.finished or experiment.unfinished]
    return [log for log in (logs if experiment.finished else [max(logs, key=len)]) if log]


def _caption(experiment: Experiment | None, logs: list[Log]) -> str:
    if experiment is None:
        return "not run"
    state = "unfinished" if not experiment.finished else f"mean and range of {len(logs)} runs" if logs[1:] else ""
    return ", ".join(filter(None, (label(experiment.recipe), state)))


def _draw_curve(axes: Axes, logs: Sequence[Log], key: str, **style: Any) -> None:
    """The mean of the logs, and their range if there are several."""
    by_epoch: dict[float, list[float]] = {}
    for entry in itertools.chain(*logs):
        if entry.get(key) is not None:
            by_epoch.setdefault(entry["epoch"], []).append(entry[key] * (100 if key.endswith("accuracy") else 1))
    epochs, values = list(by_epoch), by_epoch.values()
    marker = "o" if len(epochs) == 1 else None  # a line through one point is invisible
    axes.plot(epochs, [np.mean(v) for v in values], marker=marker, markersize=3, **style)
    if len(logs) > 1:
        low, high = list(map(min, values)), list(map(max, values))
        axes.fill_between(epochs, low, high, color=style["color"], alpha=0.2, linewidth=0)


def _mark_drops(axes: Axes, logs: Sequence[Log], numbered: bool = False, colour: str = GREY) -> dict[str, Line2D]:
    drops = sorted({epoch for log in logs for epoch in rate_drops(log)})
    free_from = 0.0
    for epoch in drops:
        axes.axvline(epoch, color=colour, **DROP)
        if numbered and epoch >= free_from:
            place: dict[str, Any] = {"xycoords": axes.get_xaxis_transform(), "textcoords": "offset points"}
            axes.annotate(str(epoch), (epoch, 0), (2, 2), fontsize=6, color=colour, **place)
            free_from = epoch + 0.07 * logs[0][-1]["epoch"]  # about the width of three digits
    return {"learning rate drops": Line2D([], [], color=colour, **DROP)} if drops else {}


def _mark_published(axes: Axes, experiment: Experiment | None, logs: list[Log], name: str) -> dict[str, Line2D]:
    """Only the paper's final accuracy is known, not its curves."""
    if experiment is None or experiment.target is None or not logs:
        return {}
    return {name: axes.plot(logs[0][-1]["epoch"], experiment.target, clip_on=False, **STAR)[0]}


def _finish(axes: Axes, quantity: str, empty: bool = False) -> None:
    axes.set_ylabel(LOSS if quantity == "loss" else ACCURACY)
    axes.set_ylim(0, None if quantity == "loss" else 102)
    axes.set_xlim(0, max([2, *(1.03 * epoch for line in axes.lines for epoch in np.asarray(line.get_xdata())[-1:])]))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.grid(not empty, axis="y")
    if empty:
        axes.tick_params(bottom=False, labelbottom=False)
        axes.set_yticks([])


def _add_legend(figure: Figure, entries: dict[str, Line2D], columns: int, title: str | None = None) -> None:
    figure.legend(entries.values(), map(label, entries), loc="outside lower center", ncols=columns)
    if title:
        figure.suptitle(title)
