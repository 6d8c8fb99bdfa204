import csv
import html
import io
import re
import shutil
import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from stair.tables.table import Column, Row, Table
from tests.support.fabricate import AWKWARD_CLASSES

NAMES = st.text("ab1 料_*`|\\[]()<>&$#~=+-@!\"',;%{}^", min_size=1, max_size=12).map(str.strip).filter(bool)


def table_of(*names):
    columns = [Column("Class"), Column("Change", "+.1f"), Column("Range", ".1f", interval=True)]
    return Table("t", "Title", columns, [Row([name, -1.25, (0.5, 2.0)], ["50% of a_b"]) for name in names])


@given(NAMES)
@example("$5 & <b>")
@example("&amp; ~~a~~ _b_ a\\|b")
def test_markdown_renders_a_name_as_it_is(name):
    rendered = MarkdownIt().enable(["table", "strikethrough"]).render(table_of(name).markdown())
    cells = re.findall("<td[^>]*>([^<]*)</td>", rendered)
    assert list(map(html.unescape, cells)) == [name, "-1.2", "0.5\N{EN DASH}2.0", "1"]


@given(NAMES)
@example("=1+1")
def test_csv_keeps_names_from_becoming_formulas_and_numbers_as_numbers(name):
    header, row = csv.reader(io.StringIO(table_of(name).csv()))
    assert header == ["Class", "Change", "Range low", "Range high", "Notes"]
    assert row == ["'" + name if name[0] in "=+-@" else name, "-1.25", "0.5", "2.0", "50% of a_b"]


def test_line_breaks_and_undecodable_bytes_are_spelled_out():
    table = table_of("a\nb\udcff")
    assert r"a\nb\udcff" in table.csv()
    for text in (table.markdown(), table.latex()):
        assert "udcff" in text.encode().decode()
        assert "a\n" not in text


def test_latex_escapes():
    assert r"\$5 \& \textless{}b\textgreater{} & $-$1.2 & 0.5--2.0 & 1 \\" in table_of("$5 & <b>").latex()


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and Poppler")
def test_latex_typesets_names_as_they_are(tmp_path):
    names = [name for name in AWKWARD_CLASSES if name.isascii()]
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern,booktabs,graphicx}"
    (tmp_path / "t.tex").write_text(f"{preamble}\\begin{{document}}\n{table_of(*names).latex()}\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    text = subprocess.check_output(["pdftotext", "-layout", "t.pdf", "-"], cwd=tmp_path, text=True)
    assert all(name in text for name in [*names, "50% of a_b"])
