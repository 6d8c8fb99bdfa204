"""The report as one HTML page that needs no other file."""

import base64
import io
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from fontTools import subset
from markupsafe import Markup

from stair.figures.style import FONTS
from stair.report.examples import examples
from stair.results.comparability import deviations
from stair.results.reading import DatasetResults, dataset_title
from stair.results.summary import norm_views_text
from stair.tables.errors import error_tables
from stair.tables.paper import tables_for
from stair_core.runs.folder import ReadOnce, Run, find_runs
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
    runs = [_described(run, runs_dir) for run in find_runs(runs_dir, ReadOnce)]
    tables = tables_for(results)
    paths = {number: runs_dir / f"census/figure{number}.png" for number in ((3, 4, 5) if frames else (4, 5))}
    census = {number: path.read_bytes() for number, path in paths.items() if path.is_file()}
    parts = {"tables": tables, "sections": sections, "census": census, "runs": runs, "frames": frames}
    body = environment.get_template("body.html").render(parts)
    return environment.get_template("page.html").render(body=Markup(body), fonts=list(_fonts_for(body)))


def _described(run: Run, runs_dir: Path) -> dict[str, Any]:
    record = run.record()
    return {
        "folder": str(run.folder.relative_to(runs_dir)),
        "record": record,
        "dataset": dataset_title(record.dataset),
        "metrics": run.metrics() if run.finished else None,
        "epochs": len(run.log()),
        "norm_views": norm_views_text(*(views for network in record.networks for views in network.norm_views)),
        "deviations": deviations(run),
        "plateau": any(network.recipe.get("patience") is not None for network in record.networks),
    }


def _base64(content: bytes) -> Markup:
    return Markup(base64.b64encode(content).decode())


def _fonts_for(text: str) -> Iterator[bytes]:
    """The Japanese and Korean letters in `text` as web fonts, for a reader whose machine has none."""
    letters = {ord(letter) for letter in unicodedata.normalize("NFC", text) if letter >= FIRST_CJK}
    options = subset.Options(flavor="woff")
    for path in FONTS if letters else ():
        with subset.load_font(path, options) as font:
            if own := letters & font.getBestCmap().keys():
                subsetter, buffer = subset.Subsetter(options), io.BytesIO()
                subsetter.populate(unicodes=own)
                subsetter.subset(font)
                subset.save_font(font, buffer, options)
                letters -= own
                yield buffer.getvalue()
