import csv
import html
import io
import re

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from stair.tables.table import INTERVAL, Column, Noted, Row, Table

NAMES = st.text("ab1 料_*`|\\[]()<>&$#~=+-@!\"',;%{}^", min_size=1, max_size=12).map(str.strip).filter(bool)


def table_of(*names):
    columns = [Column("Class"), Column("Change", "+.1f"), Column("Range", ".1f", INTERVAL)]
    return Table("t", "Title", columns, [Row([name, -1.25, (0.5, 2.0)], ["50% of a_b"]) for name in names])


@given(NAMES)
@example("$5 & <b>")
@example("[a]")
@example("&amp; ~~a~~ _b_ a\\|b")
def test_markdown_renders_a_name_as_it_is(name):
    rendered = MarkdownIt().enable(["table", "strikethrough"]).render(table_of(name).markdown())
    cells = re.findall("<td[^>]*>([^<]*)</td>", rendered)
    assert list(map(html.unescape, cells)) == [f"{name} (a)", "-1.2", "0.5\N{EN DASH}2.0"]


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


def test_notes_that_stand_at_the_same_cells_are_one_and_none_is_repeated():
    cells = [Noted(1.0, ["A.", "B.", "C."]), Noted(2.0, ["B.", "A."]), Noted(3.0, ["C."])]
    _, rows, notes = Table("t", "Title", [Column("x", ".0f")], [Row([cell]) for cell in cells]).layout()
    assert rows == [[("1", "a,b")], [("2", "a")], [("3", "b")]]
    assert notes == {"a": "A. B.", "b": "C."}


def test_marks_do_not_run_out():
    table = Table("t", "Title", [Column("x")], [Row(["row"], [str(number)]) for number in range(60)])
    _, rows, notes = table.layout()
    assert [notes[mark] for ((_, mark),) in rows] == list(map(str, range(60)))
