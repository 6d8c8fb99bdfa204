"""The look of every figure. Decorate a function that draws one with `@styled()`."""

import importlib.metadata
import io
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from stair_core.errors import UsageError
from stair_core.files import Outputs
from stair_core.text import printable

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#666666"
PUBLISHED: dict[str, Any] = {"marker": "*", "markersize": 7, "color": "black"}
PAGE_WIDTH = 7.0  # inches, across both columns of a paper
LONGEST_LABEL = 48

# Located, not imported: importing the packages would change the font of the caller's own plots.
FONTS = [
    Path(str(importlib.metadata.distribution(package).locate_file(file)))
    for package, file in (
        ("matplotlib-fontja", "matplotlib_fontja/fonts/ipaexg.ttf"),
        ("koreanize-matplotlib", "koreanize_matplotlib/fonts/NanumGothic.ttf"),
    )
]
for font in FONTS:
    font_manager.fontManager.addfont(font)

STYLE: dict[Any, Any] = {
    "font.family": ["DejaVu Sans", "IPAexGothic", "NanumGothic"],
    "font.size": 8,
    "text.parse_math": False,  # "$5" in a name is not a formula
    "text.usetex": False,
    "figure.constrained_layout.use": True,
    "figure.titlesize": 9,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.titlesize": 9,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}
FORMATS = ("png", "pdf", "svg")


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE):
        yield


def label(name: str) -> str:
    """A user's name for a class or a run, short enough to leave room for the plot."""
    name, half = unicodedata.normalize("NFC", printable(name)), LONGEST_LABEL // 2
    return name if len(name) <= LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}"


@styled()
def render(figure: Figure, file_format: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, dpi=200)
    return buffer.getvalue()


def figure_format(path: Path) -> str:
    file_format = path.suffix[1:].lower()
    if file_format not in FORMATS:
        raise UsageError(f"cannot tell a figure's format from the name {path}. End it in .png, .pdf or .svg.")
    return file_format


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` in the format that the suffix of `path` names."""
    Outputs(path.parent).write(path, render(figure, figure_format(path)))
