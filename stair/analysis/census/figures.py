"""Figures 3 to 5."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from stair.analysis.census.findings import CAUTION, FRAMES, PAPER, PUBLISHED, SHOWS, Census
from stair.figures.style import COLOURS, GREY, PAGE_WIDTH, label, styled
from stair_core.video import read_frames

EXAMPLES = 4
TONES = dict(zip(SHOWS, (*COLOURS[:4], GREY), strict=True))
SMALLEST_LABELLED = 4  # percent: a narrower part of a bar has no room for its number


def _figure(height: float) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH, height))
    figure.supxlabel(CAUTION, fontsize=7, color=GREY)
    return figure


@styled()
def figure3(censuses: Sequence[Census]) -> Figure:
    """The frames that decided, from videos spread evenly over each kind."""
    figure = _figure(1.15 * len(SHOWS))
    findings = [item for census in censuses for item in census.findings.items()]
    for shows, row in zip(SHOWS, figure.subplots(len(SHOWS), EXAMPLES), strict=True):
        for axes in row:
            axes.set(xticks=[], yticks=[], frame_on=False)
        row[0].set_ylabel(shows)
        examples = [item for item in findings if item[1].shows == shows]
        if not examples:
            row[0].text(0.5, 0.5, "no video", ha="center", color=GREY)
        for axes, (subject, finding) in zip(row, examples[:: max(len(examples) // EXAMPLES, 1)], strict=False):
            with closing(read_frames(subject.path, FRAMES, (finding.time, finding.time))) as frames:
                axes.imshow(next(frames))
            for left, top, right, bottom in finding.boxes:
                box = Rectangle((left, 1 - bottom), right - left, bottom - top, fill=False, edgecolor="yellow")
                box.set_transform(axes.transAxes)
                axes.add_patch(box)
    figure.align_ylabels()
    return figure


@styled()
def figure4(censuses: Sequence[Census]) -> Figure:
    """Each dataset's shares, with the published ones of STAIR Actions."""
    figure = _figure(0.6 + 1.4 * len(censuses))
    for census, axes in zip(censuses, figure.subplots(len(censuses), squeeze=False)[:, 0], strict=True):
        bars = axes.barh(SHOWS, census.percents(), height=0.55, color=list(TONES.values()))
        axes.bar_label(bars, fmt="%.1f", padding=3)
        rows = [SHOWS.index(shows) + 0.42 for shows in PUBLISHED]
        published = axes.barh(rows, list(PUBLISHED.values()), height=0.1, color="black")
        axes.set(title=f"{label(census.name)}: {len(census.findings):,} videos", xlim=(0, 107), ylim=(4.8, -0.6))
    axes.set_xlabel("Share of the videos (%)")
    figure.legend([published], [f"{PAPER} (OpenPose)"], loc="outside upper right")
    return figure


@styled()
def figure5(censuses: Sequence[Census]) -> Figure:
    """The datasets side by side. The gap in the published bar is its faces and hands."""
    figure = _figure(1.5 + 0.35 * len(censuses))
    axes, rows = figure.subplots(), range(len(censuses) + 1)
    shares = np.array([*(census.percents() for census in censuses), [PUBLISHED.get(shows, 0) for shows in SHOWS]])
    starts = shares.cumsum(axis=1) - shares
    starts[:, -1] = 100 - shares[:, -1]
    for shows, widths, lefts in zip(SHOWS, shares.T, starts.T, strict=True):
        bars = axes.barh(rows, widths, 0.7, lefts, color=TONES[shows], label=shows)
        texts = [f"{width:.1f}" * (width >= SMALLEST_LABELLED) for width in widths.tolist()]
        axes.bar_label(bars, texts, label_type="center", color="white", fontsize=7)
    axes.set_yticks(rows, [*(label(census.name) for census in censuses), f"{PAPER}\n(OpenPose)"])
    axes.set(xlabel="Share of the videos (%)", xlim=(0, 100), ylim=(len(censuses) + 0.6, -0.6))
    figure.legend(loc="outside upper right", ncols=len(SHOWS))
    return figure
