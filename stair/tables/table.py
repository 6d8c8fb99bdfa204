"""A table, and how it is written as text, Markdown, CSV and LaTeX. Text cells stay text in each."""

import csv
import io
import itertools
import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from stair.tables.latex import Entry, floats
from stair_core.files import Outputs
from stair_core.text import csv_text, printable

Value = str | float | tuple[float, float | None] | None

# An underscore inside a word means nothing in Markdown, and most of STAIR's class names have one.
MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class Noted:
    """A cell with footnotes."""

    value: Value
    notes: Sequence[str]


Cell = Value | Noted


class Pair(NamedTuple):
    """How a cell of two numbers is written."""

    between: str
    csv_endings: tuple[str, str]  # of the names of its two columns


INTERVAL = Pair("\N{EN DASH}", (" low", " high"))
MEAN_AND_SD = Pair(" \N{PLUS-MINUS SIGN} ", ("", " SD"))


@dataclass(frozen=True)
class Column:
    name: str
    number_format: str = ""  # empty in a column of text
    pair: Pair | None = None

    def text(self, value: Value) -> str:
        if isinstance(value, tuple) and self.pair:
            return self.pair.between.join(filter(None, map(self.text, value)))
        if isinstance(value, str):
            return printable(value)
        return "" if value is None else format(value, self.number_format)


@dataclass(frozen=True)
class Row:
    cells: list[Cell]
    notes: list[str] = field(default_factory=list)  # marked at its first cell

    def noted(self) -> Iterator[tuple[Value, list[str]]]:
        for index, cell in enumerate(self.cells):
            value, notes = (cell.value, cell.notes) if isinstance(cell, Noted) else (cell, ())
            yield value, [*(() if index else self.notes), *notes]


class Layout(NamedTuple):
    """What a reader sees."""

    columns: list[Column]
    rows: list[list[Entry]]
    notes: dict[str, str]  # by their marks


@dataclass(frozen=True)
class Table:
    name: str  # of its files, and its label in LaTeX
    title: str
    columns: list[Column]
    rows: list[Row]
    caption: str = ""  # what holds for the whole table
    grouped: bool = False  # whether a first cell is left out when the row above has the same
    long_form: "Table | None" = None  # with a row for each result, for CSV

    def layout(self) -> Layout:
        """Empty columns are left out. Notes that stand at the same cells become one."""
        cells = [list(row.noted()) for row in self.rows]
        marks, notes = _footnotes(cells)
        rows = [
            [
                (column.text(value), ",".join(sorted({marks[note] for note in own}, key=list(notes).index)))
                for column, (value, own) in zip(self.columns, row, strict=True)
            ]
            for row in cells
        ]
        for above, row in reversed(list(itertools.pairwise(rows))):
            if self.grouped and row[0] == above[0]:
                row[0] = "", ""
        shown = [index for index in range(len(self.columns)) if not rows or any(row[index][0] for row in rows)]
        return Layout(
            [self.columns[index] for index in shown], [[row[index] for index in shown] for row in rows], notes
        )

    def text(self) -> str:
        """The rows alone, for a terminal."""
        columns, rows, _ = self.layout()
        return _grid(columns, [[column.name for column in columns], *([text for text, _ in row] for row in rows)])

    def markdown(self) -> str:
        columns, rows, notes = self.layout()
        texts = [[_markdown(text) + f" ({marks})" * bool(marks) for text, marks in row] for row in rows]
        parts = [
            f"### {_markdown(self.title)}",
            _markdown(self.caption),
            _grid(columns, [[_markdown(column.name) for column in columns], *texts], "pipe"),
            "\n".join(f"- ({mark}) {_markdown(note)}" for mark, note in notes.items()),
        ]
        return "\n\n".join(filter(None, parts)) + "\n"

    _repr_markdown_ = markdown  # for notebooks

    def csv(self) -> str:
        """Every column, numbers with more digits, and each row's notes in full."""
        if self.long_form:
            return self.long_form.csv()
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        names = [c.name + ending for c in self.columns for ending in (c.pair.csv_endings if c.pair else ("",))]
        writer.writerow(map(_csv, [*names, "Notes"]))
        for row in self.rows:
            values: list[Value] = []
            notes: list[str] = []
            for column, (value, own) in zip(self.columns, row.noted(), strict=True):
                values += value if isinstance(value, tuple) else [value, None] if column.pair else [value]
                notes += own
            writer.writerow(map(_csv, [*values, " ".join(notes)]))
        return buffer.getvalue()

    def csv_bytes(self) -> bytes:
        # Without the byte order mark, Excel misreads text that is not ASCII.
        text = self.csv()
        return text.encode("ascii" if text.isascii() else "utf-8-sig")

    def save_csv(self, path: Path) -> None:
        Outputs(path.parent).write(path, self.csv_bytes())

    def latex(self) -> str:
        columns, rows, notes = self.layout()
        title = re.sub(r"^Table \d+\. ", "", self.title)  # LaTeX gives the number
        alignment = "".join("r" if column.number_format else "l" for column in columns)
        header = [column.name for column in columns]
        return floats(self.name, f"{title}. {self.caption}".rstrip(), alignment, header, rows, notes)


def _footnotes(cells: list[list[tuple[Value, list[str]]]]) -> tuple[dict[str, str], dict[str, str]]:
    """The mark of each note, and the text of each mark."""
    places: dict[str, set[int]] = {}
    for place, (_, notes) in enumerate(itertools.chain(*cells)):
        for note in notes:
            places.setdefault(note, set()).add(place)
    joined: dict[frozenset[int], list[str]] = {}
    for note, own in places.items():
        joined.setdefault(frozenset(own), []).append(note)
    letters = (
        "".join(word) for n in itertools.count(1) for word in itertools.product(string.ascii_lowercase, repeat=n)
    )
    marked = dict(zip(letters, joined.values(), strict=False))
    return {note: m for m, notes in marked.items() for note in notes}, {m: " ".join(own) for m, own in marked.items()}


def _grid(columns: list[Column], texts: list[list[str]], style: str = "simple") -> str:
    header, *rows = texts
    alignment = ["right" if column.number_format else "left" for column in columns] if rows else None
    return tabulate(rows, header, style, colalign=alignment, disable_numparse=True)


def _markdown(text: str) -> str:
    return MARKDOWN_SPECIAL.sub(r"\\\g<0>", printable(text))


def _csv(value: Value) -> Value:
    if isinstance(value, str):
        return csv_text(value)
    return float(f"{value:.6g}") if isinstance(value, float) else value
