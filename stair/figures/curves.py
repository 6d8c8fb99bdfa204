"""Learning curves: the paper's Figures 6 and 7, and any runs laid over each other."""

import itertools
import math
import os
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from stair.figures.style import COLOURS, GREY, PAGE_WIDTH, PUBLISHED, label, styled
from stair.results.experiments import Experiment
from stair.results.reading import DatasetResults
from stair_core.errors import StairError
from stair_core.runs.folder import Run, find_runs
from stair_core.text import printable

Log = Sequence[Mapping[str, float]]
BLUE, RED = COLOURS[:2]
DROP: dict[str, Any] = {"linestyle": ":", "linewidth": 0.9}
TESTED: dict[str, Any] = {"marker": "o", "markersize": 7, "color": BLUE, "markerfacecolor": "none"}


@styled()
def figure6(data: DatasetResults) -> Figure:
    """Training results by epoch of (a) the spatial and (b) the temporal net."""
    figure = Figure(figsize=(PAGE_WIDTH, 4.4))
    columns = figure.subplots(2, 2, sharex="col").T
    legend = {}
    for (loss, accuracy), letter, model in zip(columns, "ab", ("spatial", "temporal"), strict=True):
        experiment = next(iter(data.of(model)), None)
        logs = _logs(experiment)
        for axes, quantity in ((loss, "loss"), (accuracy, "accuracy")):
            legend["training"] = _draw_curve(axes, logs, f"main/{quantity}", color=RED)
            legend["validation"] = _draw_curve(axes, logs, f"validation/main/{quantity}", color=BLUE)
            legend |= _mark_drops(axes, logs, numbered=axes is accuracy)
            _finish(axes, quantity, logs)
        legend |= _mark_final(accuracy, experiment, logs)
        _add_title(loss, f"({letter}) {model.capitalize()} net", data, experiment, logs)
        accuracy.set_xlabel("Epoch")
    figure.align_ylabels()
    _add_legend(figure, legend, 5)
    return figure


@styled()
def figure7(data: DatasetResults) -> Figure:
    """Validation loss and accuracy of the 3D ResNet at 30 frames, with two y axes."""
    figure = Figure(figsize=(4.4, 3.3))
    loss = figure.subplots()
    accuracy = loss.twinx()
    experiment = next(iter(data.of("resnet3d-30")), None)
    logs = _logs(experiment)
    legend = {}
    for axes, quantity, colour, style in ((loss, "loss", RED, "--"), (accuracy, "accuracy", BLUE, "-")):
        curve = _draw_curve(axes, logs, f"validation/main/{quantity}", color=colour, linestyle=style)
        _finish(axes, quantity, logs)
        axes.yaxis.label.set_color(colour)
        legend[f"validation {quantity}"] = curve
    legend |= _mark_drops(loss, logs, numbered=True) | _mark_final(accuracy, experiment, logs)
    # One grid cannot fit both scales.
    loss.grid(False)
    accuracy.grid(False)
    accuracy.spines.right.set_visible(True)
    _add_title(loss, "3D ResNet, 30 frames", data, experiment, logs)
    loss.set_xlabel("Epoch")
    _add_legend(figure, legend, 2)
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
                curve = _draw_curve(axes, [log], f"{prefix}/{quantity}", color=colour, linestyle=style)
                _mark_drops(axes, [log], colour=colour)
        legend[name if log else f"{name} (no epoch yet)"] = curve
    if any(map(rate_drops, logs.values())):
        legend["learning rate drops"] = Line2D([], [], color=GREY, **DROP)
    for column, title in zip(grid.T, ("Training", "Validation"), strict=True):
        for axes, quantity in zip(column, ("loss", "accuracy"), strict=True):
            _finish(axes, quantity, list(logs.values()))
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
    runs: dict[Path, Run] = {}
    for folder in folders:
        # A fusion is not trained by epochs.
        found = [run for run in find_runs(folder.resolve()) if not run.record().parts]
        if not found:
            raise StairError(f"{folder} holds no training run. Give a folder that `stair train` wrote into.")
        runs |= {run.folder: run for run in found}
    base = os.path.commonpath([folder.parent for folder in runs])
    return {str(folder.relative_to(base)): run.log() for folder, run in runs.items()}


def _logs(experiment: Experiment | None) -> list[Log]:
    """The logs of the finished runs; failing those, the longest so far."""
    if experiment is None:
        return []
    # The log of a run that is being extended is ahead of its results.
    logs: list[Log] = [o.run.log()[: o.record.recipe["epochs"]] for o in experiment.finished or experiment.unfinished]
    return [log for log in (logs if experiment.finished else [max(logs, key=len)]) if log]


def _add_title(axes: Axes, title: str, data: DatasetResults, experiment: Experiment | None, logs: list[Log]) -> None:
    """The title, and in small print what was run: a figure may be passed on without its report."""
    state = "not run" if experiment is None else f"recipe {experiment.recipe}"
    if experiment and not experiment.finished:
        state += ", unfinished"
    lines = textwrap.wrap(f"{label(data.title)}: {printable(state)}", 58, max_lines=2)
    if len(logs) > 1:
        lines.append(f"Mean and range of {len(logs)} runs")
    axes.annotate("\n".join(lines), (0, 1), (0, 4), "axes fraction", "offset points", fontsize=6.5, color=GREY)
    axes.set_title(title, loc="left", pad=7 + 8 * len(lines))


def _draw_curve(axes: Axes, logs: Sequence[Log], key: str, **style: Any) -> Line2D:
    """The mean of the logs, and their range if there are several."""
    by_epoch: dict[float, list[float]] = {}
    for entry in itertools.chain(*logs):
        if entry.get(key) is not None:
            by_epoch.setdefault(entry["epoch"], []).append(entry[key] * (100 if key.endswith("accuracy") else 1))
    epochs, values = list(by_epoch), by_epoch.values()
    marker = "o" if len(epochs) == 1 else None  # a line through one point is invisible
    (curve,) = axes.plot(epochs, [np.mean(v) for v in values], marker=marker, markersize=3, **style)
    if len(logs) > 1:
        low, high = list(map(min, values)), list(map(max, values))
        axes.fill_between(epochs, low, high, color=style["color"], alpha=0.2, linewidth=0)
    return curve


def _mark_drops(axes: Axes, logs: Sequence[Log], numbered: bool = False, colour: str = GREY) -> dict[str, Line2D]:
    drops = sorted({epoch for log in logs for epoch in rate_drops(log)})
    for epoch, following in itertools.pairwise([*drops, math.inf]):
        axes.axvline(epoch, color=colour, **DROP)
        if numbered and following - epoch > 0.07 * _last_epoch(logs):  # room for three digits
            place = axes.get_xaxis_transform()
            axes.annotate(str(epoch), (epoch, 0), (2, 2), place, "offset points", fontsize=6, color=colour)
    return {"learning rate drops": Line2D([], [], color=colour, **DROP)} if drops else {}


def _mark_final(axes: Axes, experiment: Experiment | None, logs: list[Log]) -> dict[str, Line2D]:
    """The test protocol's accuracy, and the published one if it is comparable. The paper's curves are not known."""
    if experiment is None or not experiment.finished or not logs:
        return {}
    marks = {"final, per video": (experiment.percent(), TESTED), "published": (experiment.target, PUBLISHED)}
    return {
        name: axes.plot(_last_epoch(logs), value, linestyle="none", clip_on=False, **style)[0]
        for name, (value, style) in marks.items()
        if value is not None
    }


def _last_epoch(logs: Sequence[Log]) -> float:
    return max((log[-1]["epoch"] for log in logs if log), default=0)


def _finish(axes: Axes, quantity: str, logs: Sequence[Log]) -> None:
    empty = not any(logs)
    axes.set_ylabel("Cross-entropy loss" if quantity == "loss" else "Accuracy per clip (%)")
    axes.set_ylim(0, None if quantity == "loss" else 102)
    axes.set_xlim(0, max(2, 1.03 * _last_epoch(logs)))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.grid(not empty, axis="y")
    if empty:
        axes.tick_params(bottom=False, labelbottom=False)
        axes.set_yticks([])


def _add_legend(figure: Figure, entries: dict[str, Line2D], columns: int) -> None:
    figure.legend(entries.values(), map(label, entries), loc="outside lower center", ncols=columns, columnspacing=1.2)
