"""Learning curves: the paper's Figures 6 and 7, and any runs laid over each other."""

import itertools
import math
import os
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from stair.figures.style import COLOURS, GREY, PAGE_WIDTH, PUBLISHED, label, styled
from stair.results.experiments import Experiment
from stair.results.reading import DatasetResults, by_seed
from stair_core.console import say
from stair_core.errors import StairError, UsageError
from stair_core.runs.folder import ReadOnce, Run, find_runs
from stair_core.text import printable

Log = Sequence[Mapping[str, float]]
BLUE, RED = COLOURS[:2]
LINE_STYLES = "-", "--", "-."
DROP: dict[str, Any] = {"linestyle": ":", "linewidth": 0.9}
TESTED: dict[str, Any] = {"marker": "o", "markersize": 7, "color": BLUE, "markerfacecolor": "none"}


@styled()
def figure6(data: DatasetResults) -> Figure:
    """Training results by epoch of (a) the spatial and (b) the temporal net."""
    figure = Figure(figsize=(PAGE_WIDTH, 4.4))
    columns = figure.subplots(2, 2, sharex="col").T
    legend = {}
    for (loss, accuracy), (model, title) in zip(columns, data.headings("figure6").items(), strict=True):
        experiment = next(iter(data.of(model)), None)
        logs = _logs(experiment)
        for axes, quantity in ((loss, "loss"), (accuracy, "accuracy")):
            legend["training"] = _draw_curve(axes, logs, f"main/{quantity}", color=RED)
            legend["validation"] = _draw_curve(axes, logs, f"validation/main/{quantity}", color=BLUE)
            legend |= _mark_drops(axes, logs, numbered=axes is accuracy)
            _finish(axes, quantity, logs)
        legend |= _mark_final(accuracy, experiment, logs)
        _add_title(loss, title, data, experiment, logs)
        accuracy.set_xlabel("Epoch")
    figure.align_ylabels()
    _add_legend(figure, legend.items(), 5)
    return figure


@styled()
def figure7(data: DatasetResults) -> Figure:
    """Validation loss and accuracy of the 3D ResNet at 30 frames, with two y axes."""
    figure = Figure(figsize=(4.4, 3.3))
    loss = figure.subplots()
    accuracy = loss.twinx()
    ((model, title),) = data.headings("figure7").items()
    experiment = next(iter(data.of(model)), None)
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
    _add_title(loss, title, data, experiment, logs)
    loss.set_xlabel("Epoch")
    _add_legend(figure, legend.items(), 2)
    return figure


@styled()
def overlay(folders: Sequence[Path | str], smooth: float = 0, each: bool = False) -> Figure:
    """The curves so far of every run in or below `folders`.

    Runs that differ only in seed share a curve, unless `each`. `smooth` is the weight of `smoothed`.
    """
    if not 0 <= smooth < 1:
        raise UsageError(f"--smooth takes a weight from 0 to just under 1, such as 0.6, not {smooth:g}.")
    groups = _named_logs([Path(folder) for folder in folders], each)
    columns = 2 if max(len(name) for name, _ in groups) > 22 else 4
    figure = Figure(figsize=(PAGE_WIDTH, 4.7 + 0.17 * math.ceil(len(groups) / columns)))
    grid = figure.subplots(2, 2, sharex=True, sharey="row")
    legend, drops = [], False
    looks = itertools.cycle(itertools.product(LINE_STYLES, COLOURS))
    for (name, logs), (style, colour) in zip(groups, looks, strict=False):
        for row, quantity in zip(grid, ("loss", "accuracy"), strict=True):
            for axes, prefix in zip(row, ("main", "validation/main"), strict=True):
                curve = _draw_curve(axes, logs, f"{prefix}/{quantity}", smooth, color=colour, linestyle=style)
                if len(groups) <= len(COLOURS):  # or a mark's colour would not tell whose it is
                    drops |= bool(_mark_drops(axes, logs, colour=colour))
        legend.append((name, curve))
    if drops:
        legend.append(("learning rate drops", Line2D([], [], color=GREY, **DROP)))
    for column, title in zip(grid.T, ("Training", "Validation"), strict=True):
        for axes, quantity in zip(column, ("loss", "accuracy"), strict=True):
            _finish(axes, quantity, [log for _, logs in groups for log in logs])
            axes.label_outer()
        column[0].set_title(title)
        column[1].set_xlabel("Epoch")
    remarks = ["A band is the range of the seeds around their mean."] * any(len(logs) > 1 for _, logs in groups)
    remarks += [f"Smoothed with weight {smooth:g}."] * bool(smooth)
    if remarks:
        figure.suptitle(" ".join(remarks), fontsize=6.5, color=GREY)
    if len(groups) > len(LINE_STYLES) * len(COLOURS):
        say(f"Some of the {len(groups)} curves look alike. To tell them apart, name fewer runs.")
    figure.align_ylabels()
    _add_legend(figure, legend, columns)
    return figure


def smoothed(values: Sequence[float], weight: float) -> list[float]:
    """TensorBoard's smoothing: the mean so far, in which each epoch counts `weight` times as much as the next."""
    sums = itertools.accumulate(values, lambda total, value: weight * total + value) if weight else values
    return [total * (1 - weight) / (1 - weight**count) for count, total in enumerate(sums, 1)]


def rate_drops(log: Log) -> list[int]:
    """The epochs after which the learning rate was lowered."""
    return [int(entry["epoch"]) for entry, after in itertools.pairwise(log) if after["lr"] < 0.999 * entry["lr"]]


def _named_logs(folders: list[Path], each: bool) -> list[tuple[str, list[Log]]]:
    """For each curve, its name in the legend and the logs that have an epoch."""
    runs: dict[Path, Run] = {}
    for folder in folders:
        # Fusions and probes are not trained by epochs.
        found = find_runs(folder.resolve(), ReadOnce)
        found = [run for run in found if not run.record().parts and (run.log() or not run.finished)]
        if not found:
            raise StairError(f"{folder} holds no training run. Give a folder that `stair train` wrote into.")
        runs |= {run.folder: run for run in found}
    base = os.path.commonpath([folder.parent for folder in runs])
    names = {run: str(folder.relative_to(base)) for folder, run in runs.items()}
    logs = {run: run.log() for run in names}
    groups = [[run] for run in names] if each else by_seed(names)
    named: list[tuple[str, list[Log]]] = []
    for group in groups:
        begun = [run for run in group if logs[run]]
        name = label(_shared_name([names[run] for run in begun or group], set(names.values())))
        remark = " (no epoch yet)" if not begun else f" ({len(begun)} seeds)" * (len(begun) > 1)
        named.append((name + remark, [logs[run] for run in begun]))
    return named


def _shared_name(names: list[str], every: set[str]) -> str:
    """Such as "seed*/lrcn", if that fits no other run."""
    start = _shared_start(names)
    end = _shared_start([name[len(start) :][::-1] for name in names])[::-1]
    fits = {name for name in every if name.startswith(start) and name[len(start) :].endswith(end)}
    return f"{start}*{end}" if len(names) > 1 and (start or end) and fits == set(names) else ", ".join(names)


def _shared_start(texts: list[str]) -> str:
    return "".join(own[0] for own in itertools.takewhile(lambda own: len(set(own)) == 1, zip(*texts, strict=False)))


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


def _draw_curve(axes: Axes, logs: Sequence[Log], key: str, smooth: float = 0, **style: Any) -> Line2D:
    """The mean of the logs, and their range if there are several.

    The mean ends with the shortest log, or it would jump there. The others go on as thin lines.
    """
    scale = 100 if key.endswith("accuracy") else 1
    curves = [smoothed([scale * entry[key] for entry in log], smooth) for log in logs]
    shared = min(map(len, curves), default=0)
    epochs, values = np.arange(1, shared + 1), np.array([curve[:shared] for curve in curves] or [[]])
    marker = "o" if shared == 1 else None  # a line through one point is invisible
    (line,) = axes.plot(epochs, values.mean(axis=0), marker=marker, markersize=3, **style)
    if len(logs) > 1:
        axes.fill_between(epochs, values.min(axis=0), values.max(axis=0), color=style["color"], alpha=0.2, linewidth=0)
    for curve in curves:
        if len(curve) > shared:
            axes.plot(range(shared, len(curve) + 1), curve[shared - 1 :], linewidth=0.5, **style)
    return line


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
    level = "video_top1" if experiment.target is None else experiment.level  # like beside like
    name = f"final, per {level.removesuffix('_top1')}"
    marks = {name: (experiment.percent(level), TESTED), "published": (experiment.target, PUBLISHED)}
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
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1] if quantity == "loss" else 102)
    axes.set_xlim(0, max(2, 1.03 * _last_epoch(logs)))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.grid(not empty, axis="y")
    if empty:
        axes.tick_params(bottom=False, labelbottom=False)
        axes.set_yticks([])


def _add_legend(figure: Figure, entries: Iterable[tuple[str, Line2D]], columns: int) -> None:
    names, lines = zip(*entries, strict=True)
    figure.legend(lines, names, loc="outside lower center", ncols=columns, columnspacing=1.2)
