"""A table, and how it is written as Markdown, CSV and LaTeX. Text cells stay text in each."""

import csv
import io
import re
from dataclasses import dataclass, field
from pathlib import Path

from tabulate import tabulate

from stair_core.files import Outputs
from stair_core.text import csv_text, printable

Cell = str | float | tuple[float, float] | None

DASH = "\N{EN DASH}"
# An underscore inside a word means nothing in Markdown, and most of STAIR's class names have one.
MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # a row's \\ would take these as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", DASH: "--"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


@dataclass(frozen=True)
class Column:
    name: str
    number_format: str = ""  # empty in a column of text
    interval: bool = False  # its cells are (low, high), which take two columns in CSV

    def text(self, cell: Cell) -> str:
        if isinstance(cell, tuple):
            return DASH.join(map(self.text, cell))
        return "" if cell is None else printable(cell) if isinstance(cell, str) else format(cell, self.number_format)


@dataclass(frozen=True)
class Row:
    cells: list[Cell]
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    columns: list[Column]
    rows: list[Row]

    @property
    def notes(self) -> list[str]:
        """The footnotes, in the order of their numbers."""
        return list(dict.fromkeys(note for row in self.rows for note in row.notes))

    def layout(self) -> tuple[list[Column], list[list[str]]]:
        """The columns and texts that a reader sees: no empty column, and footnote numbers last."""
        notes, columns = self.notes, [*self.columns, Column("Notes")]
        marks = [", ".join(map(str, sorted(notes.index(note) + 1 for note in row.notes))) for row in self.rows]
        texts = [list(map(Column.text, columns, [*row.cells, m])) for row, m in zip(self.rows, marks, strict=True)]
        shown = [index for index in range(len(columns)) if not texts or any(row[index] for row in texts)]
        return [columns[index] for index in shown], [[row[index] for index in shown] for row in texts]

    def markdown(self) -> str:
        columns, texts = self.layout()
        grid = tabulate(
            [[_markdown(text) for text in row] for row in texts],
            [_markdown(column.name) for column in columns],
            "pipe",
            colalign=["right" if column.number_format else "left" for column in columns] if texts else None,
            disable_numparse=True,
        )
        notes = "".join(f"\n{number}. {_markdown(note)}" for number, note in enumerate(self.notes, 1))
        return f"### {_markdown(self.title)}\n\n{grid}\n{notes}".rstrip() + "\n"

    _repr_markdown_ = markdown  # for notebooks

    def csv(self) -> str:
        """Every column, numbers with more digits, and each row's notes in full."""
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        names = [c.name + end for c in self.columns for end in ((" low", " high") if c.interval else ("",))]
        writer.writerow(map(_csv, [*names, "Notes"]))
        for row in self.rows:
            cells: list[Cell] = []
            for column, cell in zip(self.columns, row.cells, strict=True):
                cells += cell if isinstance(cell, tuple) else [cell] * (1 + column.interval)
            writer.writerow(map(_csv, [*cells, " ".join(row.notes)]))
        return buffer.getvalue()

    def csv_bytes(self) -> bytes:
        # Without the byte order mark, Excel misreads text that is not ASCII.
        text = self.csv()
        return text.encode("ascii" if text.isascii() else "utf-8-sig")

    def save_csv(self, path: Path) -> None:
        Outputs(path.parent).write(path, self.csv_bytes())

    def latex(self) -> str:
        columns, texts = self.layout()
        header, *body = (" & ".join(map(_latex, row)) + r" \\" for row in [[column.name for column in columns], *texts])
        alignment = "".join("r" if column.number_format else "l" for column in columns)
        lines = [
            f"% {printable(self.title)}",
            "% Needs booktabs and graphicx. Text beyond Latin scripts needs LuaLaTeX and a font that has it.",
            r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *(rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *body),
            *(r"\bottomrule", r"\end{tabular}}\smallskip"),
            *(
                rf"\par\noindent{{\scriptsize {number}. {_latex(note)}\par}}"
                for number, note in enumerate(self.notes, 1)
            ),
        ]
        return "\n".join(lines) + "\n"


def _markdown(text: str) -> str:
    return MARKDOWN_SPECIAL.sub(r"\\\g<0>", printable(text))


def _csv(cell: Cell) -> Cell:
    if isinstance(cell, str):
        return csv_text(cell)
    return float(f"{cell:.6g}") if isinstance(cell, float) else cell


def _latex(text: str) -> str:
    signed = re.fullmatch(r"-([\d.,]+)", text)
    return f"$-${signed[1]}" if signed else printable(text).translate(LATEX_ESCAPES)
