"""The LaTeX is compiled, and the text is read back from the PDF."""

import os
import re
import shutil
import subprocess

import pytest

from stair.figures.style import FONTS
from stair.results import read_results
from stair.tables.errors import error_tables
from stair.tables.paper import TABLES
from stair.tables.table import Column, Row, Table
from tests.support.fabricate import AWKWARD_CLASSES, STAIR_CLASSES, UCF101, make_paper, make_run

HOSTILE = [
    *(name for name in AWKWARD_CLASSES if name.isascii()),
    *("[1em]", "*", "(lr)", r"\input{x} \\ \par", "^^M ^^5c", "a--b---c", ',,"q" <<a>>', "!` ?`", "}{ #1 @", "café"),
]


def needs(compiler, package):
    found = all(map(shutil.which, (compiler, "pdftotext")))
    found = found and subprocess.run(["kpsewhich", package], capture_output=True).returncode == 0
    return pytest.mark.skipif(not found, reason=f"needs {compiler} with {package}, and Poppler's pdftotext")


def typeset(folder, body, compiler="pdflatex", preamble="", options=""):
    """The PDF's text. It fails if a letter is missing from the font, or a table does not fit the page."""
    head = rf"\documentclass[{options}]{{article}}\usepackage{{booktabs,graphicx}}{preamble}\tracinglostchars=3"
    (folder / "paper.tex").write_text(f"{head}\n\\begin{{document}}\n{body}\\end{{document}}", encoding="utf-8")
    run = subprocess.run(
        [compiler, "-interaction=nonstopmode", "-halt-on-error", "paper.tex"],
        cwd=folder,
        env=os.environ | {"OSFONTDIR": str(FONTS[0].parent)},
        capture_output=True,
        errors="replace",
    )
    assert run.returncode == 0 and not re.search("Overfull|Float too large|multiply defined", run.stdout), run.stdout
    return subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=folder, encoding="utf-8")


def table_of(names):
    rows = [Row([name, -1.25], [name]) for name in names]
    return Table("t", f"Table 9. {names[0]}", [Column(names[1]), Column("Change", "+.1f")], rows)


@needs("pdflatex", "booktabs.sty")
@pytest.mark.parametrize("options", ["onecolumn", "twocolumn"])
def test_every_table_of_a_report_compiles_with_only_the_packages_that_it_names(tmp_path, options):
    for seed in range(2):
        make_paper(tmp_path / str(seed), classes=[*HOSTILE, *STAIR_CLASSES], seed=seed)
    make_run(tmp_path / "ucf", "spatial", data=UCF101, lr=0.5)
    make_run(tmp_path / "own", "spatial-pretrain", data={"name": "folders", "version": "custom", "root": "/50% & $_"})
    results = read_results(tmp_path)
    tables = [*(make(results) for make in TABLES.values()), *error_tables(results[0])]
    text = typeset(tmp_path, "".join(table.latex() for table in tables), options=options)
    labels = re.findall(r"newlabel\{tab:(\w+)\}\{\{(\d+)\}", (tmp_path / "paper.aux").read_text())
    assert {name: int(number) for name, number in labels} == {t.name: n for n, t in enumerate(tables, 1)}
    assert "Table 3: Two-stream" in text and "69.0 ± 0.0" in text
    assert all(name in text for name in STAIR_CLASSES if name.isalpha())  # to the last row of a long table


@needs("pdflatex", "booktabs.sty")
def test_a_long_table_fits_its_pages_even_in_large_print(tmp_path):
    table = Table("t", "Title", [Column("Class")], [Row([f"row{n}."]) for n in range(100)], "A long caption. " * 15)
    text = typeset(tmp_path, table.latex(), options="12pt")
    assert re.findall(r"row(\d+)", text) == list(map(str, range(100)))


@needs("pdflatex", "lmodern.sty")
def test_hostile_names_are_typeset_as_they_are(tmp_path):
    # In this encoding, unlike the default, each of them can be read back as the character that it shows.
    text = typeset(tmp_path, table_of(HOSTILE).latex(), preamble=r"\usepackage[T1]{fontenc}\usepackage{lmodern}")
    assert [name for name in HOSTILE if text.count(name) < 2] == []


@needs("lualatex", "luaotfload.sty")
def test_japanese_is_typeset_with_the_preamble_that_the_file_gives(tmp_path):
    names = ["料理 & 掃除", "ダンス_1", *HOSTILE]
    body = table_of(names).latex()
    (preamble,) = re.findall(r"^% (\\usepackage.*)", body, re.MULTILINE)
    text = typeset(tmp_path, body, "lualatex", preamble)
    assert [name for name in names if text.count(name) < 2] == []
