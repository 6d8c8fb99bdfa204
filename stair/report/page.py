"""The report as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from fontTools import subset
from markupsafe import Markup

from stair.figures.style import JAPANESE_FONT
from stair.report.examples import examples
from stair.results.comparability import deviations
from stair.results.reading import DatasetResults
from stair.results.summary import norm_views_text
from stair.tables.errors import error_tables
from stair.tables.paper import TABLES
from stair_core.runs.folder import Run, find_runs
from stair_core.text import printable

FIRST_CJK = "\u2e80"


def render_page(
    runs_dir: Path, results: Sequence[DatasetResults], pictures: Sequence[Mapping[str, bytes]], frames: bool
) -> str:
    """`pictures` has each dataset's figures as PNG, by name. With `frames`, the page shows frames of the videos."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["base64"] = _base64
    sections = [
        {"data": data, "pictures": figures, "examples": examples(data, frames), "tables": error_tables(data)}
        for data, figures in zip(results, pictures, strict=True)
    ]
    runs = [_described(run, runs_dir) for run in find_runs(runs_dir)]
    tables = [table(results) for table in TABLES.values()]
    body = environment.get_template("body.html").render(tables=tables, sections=sections, runs=runs, frames=frames)
    return environment.get_template("page.html").render(body=Markup(body), font=_font_for(body))


def _described(run: Run, runs_dir: Path) -> dict[str, Any]:
    record = run.record()
    return {
        "folder": str(run.folder.relative_to(runs_dir)),
        "record": record,
        "metrics": run.metrics() if run.finished else None,
        "epochs": len(run.log()),
        "norm_views": norm_views_text(*(views for network in record.networks for views in network.norm_views)),
        "deviations": deviations(run),
        "plateau": any(network.recipe.get("patience") is not None for network in record.networks),
    }


def _base64(content: bytes) -> Markup:
    return Markup(base64.b64encode(content).decode())


def _font_for(text: str) -> bytes:
    """The Japanese letters in `text` as a web font, for a reader whose machine has none."""
    letters = "".join(letter for letter in set(text) if letter >= FIRST_CJK)
    if not letters:
        return b""
    options, buffer = subset.Options(flavor="woff"), io.BytesIO()
    with subset.load_font(JAPANESE_FONT, options) as font:
        subsetter = subset.Subsetter(options)
        subsetter.populate(text=letters)
        subsetter.subset(font)
        subset.save_font(font, buffer, options)
    return buffer.getvalue()
