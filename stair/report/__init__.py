"""`stair report`: the paper's figures and tables from a folder of runs, and a page with the error analysis."""

import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from matplotlib.figure import Figure

from stair.figures.comparison import confusion_matrix
from stair.figures.curves import figure6, figure7
from stair.figures.style import render
from stair.report.page import render_page
from stair.results.reading import DatasetResults, read_results
from stair.tables.errors import error_tables
from stair.tables.paper import TABLES
from stair.tables.table import Table
from stair_core.files import write_file


def write_report(runs_dir: Path, out: Path | None = None, only: Collection[str] = ()) -> str:
    """Write the parts named in `only`, or all, to `out` or runs_dir/report. Returns the tables as Markdown."""
    results, out = read_results(runs_dir), out or runs_dir / "report"
    wanted = set(only) or {"figure6", "figure7", *TABLES, "page"}
    tables = [table(results) for name, table in TABLES.items() if name in wanted]
    for table in tables:
        _write_table(out, table)
    pictures = []
    for data, folder in zip(results, _folders(out, results), strict=True):
        pngs = {}
        for name, figure in _figures(data, wanted):
            pngs[name] = render(figure, "png")
            figure.set_layout_engine(None)  # it is laid out now, and doing so again takes as long as drawing
            write_file(folder / f"{name}.png", pngs[name])
            write_file(folder / f"{name}.pdf", render(figure, "pdf"))
        pictures.append(pngs)
        for table in error_tables(data) if "page" in wanted else ():
            _write_table(folder, table)
    if "page" in wanted:
        write_file(out / "index.html", render_page(runs_dir, results, pictures).encode())
    print(f"Wrote {out / 'index.html' if 'page' in wanted else out}", file=sys.stderr)
    return "\n".join(table.markdown() for table in tables)


def _folders(out: Path, results: list[DatasetResults]) -> Iterator[Path]:
    """The first dataset's figures go to `out` itself, and each other's to a folder of its own."""
    yield out
    for number, data in enumerate(results[1:], 2):
        yield out / "-".join([str(number), *re.findall(r"\w+", data.title.lower())])


def _figures(data: DatasetResults, wanted: set[str]) -> Iterator[tuple[str, Figure]]:
    for draw in (figure6, figure7):
        if wanted & {draw.__name__, "page"}:
            yield draw.__name__, draw(data)
    if "page" in wanted and data.scored:
        yield "confusion", confusion_matrix(data)


def _write_table(folder: Path, table: Table) -> None:
    table.save_csv(folder / f"{table.name}.csv")
    write_file(folder / f"{table.name}.md", table.markdown().encode())
    write_file(folder / f"{table.name}.tex", table.latex().encode())
