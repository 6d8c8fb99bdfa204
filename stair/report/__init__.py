"""`stair report`: the paper's figures and tables from a folder of runs, and a page with the error analysis."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from matplotlib.figure import Figure

from stair.figures.comparison import confusion_matrix
from stair.figures.curves import figure6, figure7
from stair.figures.style import render
from stair.report.page import render_page
from stair.results.reading import DatasetResults, read_results
from stair.tables.errors import ERROR_TABLES, error_tables
from stair.tables.paper import TABLES, tables_for
from stair.tables.table import Table
from stair_core.files import Outputs

FIRST_VERSIONS_HEADING = b'<h2 id="runs">Runs and deviations</h2>'
FIRST_VERSIONS_NAMES = "figure6", "figure7", "confusion", "table2", "table4", "table5", "table6"


def write_report(runs_dir: Path, out: Path | None = None, only: Collection[str] = (), frames: bool = False) -> str:
    """Write the parts named in `only`, or all, to `out` or runs_dir/report. Returns the tables as Markdown.

    With `frames`, the page shows frames of videos that the models got wrong.
    """
    wanted, out = set(only) or {"page"}, out or runs_dir / "report"
    results = [] if wanted == {"table3"} else read_results(runs_dir)
    tables = [table(results) for name, table in TABLES.items() if name in only] if only else tables_for(results)
    files = {path: content for table in tables for path, content in _table_files(out, table).items()}
    pictures = []
    for data, folder in zip(results, _folders(out, results), strict=False):
        pngs = {}
        for name, figure in _figures(data, wanted):
            files[folder / f"{name}.png"] = pngs[name] = render(figure, "png")
            figure.set_layout_engine(None)  # it is laid out now, and doing so again takes as long as drawing
            files[folder / f"{name}.pdf"] = render(figure, "pdf")
        pictures.append(pngs)
        for table in error_tables(data) if "page" in wanted else ():
            files |= _table_files(folder, table)
    page = out / "index.html"
    if "page" in wanted:
        files[page] = render_page(runs_dir, results, pictures, frames).encode()

    outputs = Outputs(out)
    if not outputs.ledger.exists() and page.is_file() and FIRST_VERSIONS_HEADING in page.read_bytes():
        # Version 0.1 wrote this report, and kept no ledger.
        names = {*FIRST_VERSIONS_NAMES, *(table.__name__ for table in ERROR_TABLES)}
        outputs.adopt(page, *(path for path in out.rglob("*") if path.stem in names))
    outputs.check(*files)
    for path, content in files.items():
        outputs.write(path, content)
    if "page" in wanted:
        _remove_outdated(outputs, files)
    return "\n".join(table.markdown() for table in tables)


def _remove_outdated(outputs: Outputs, current: Collection[Path]) -> None:
    """When a dataset has moved to another folder, its earlier figures would pass for those of the one that is there."""
    names = {"figure6", "figure7", "confusion", *(table.__name__ for table in ERROR_TABLES)}
    for path in [*outputs.folder.glob("*"), *outputs.folder.glob("[0-9]*-*/*")]:
        if path.stem in names and path not in current and outputs.wrote(path):
            path.unlink()


def _folders(out: Path, results: list[DatasetResults]) -> Iterator[Path]:
    """The first dataset's figures go to `out` itself, and each other's to a folder of its own."""
    yield out
    for number, data in enumerate(results[1:], 2):
        yield out / "-".join([str(number), *re.findall(r"\w+", data.title.lower())])


def _figures(data: DatasetResults, wanted: set[str]) -> Iterator[tuple[str, Figure]]:
    for draw in (figure6, figure7):
        if draw.__name__ in wanted or ("page" in wanted and any(map(data.of, data.headings(draw.__name__)))):
            yield draw.__name__, draw(data)
    if "page" in wanted and data.scored:
        yield "confusion", confusion_matrix(data)


def _table_files(folder: Path, table: Table) -> dict[Path, bytes]:
    contents = {"csv": table.csv_bytes(), "md": table.markdown().encode(), "tex": table.latex().encode()}
    return {folder / f"{table.name}.{suffix}": content for suffix, content in contents.items()}
