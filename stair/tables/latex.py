"""A table as LaTeX floats that need only booktabs and graphicx."""

import re
from collections.abc import Iterator, Mapping, Sequence

from stair_core.text import printable

Entry = tuple[str, str]  # a cell's text, and the marks of its notes

PAGE_ROWS = 30  # a float cannot break, and what does not fit its page is lost
ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # a row's \\ would take these as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {'"': r"\texttt{\char34}"}  # the default encoding has a straight quote only in this font
    | {"\N{EN DASH}": "--", "\N{PLUS-MINUS SIGN}": r"$\pm$"}
)
LIGATURE = re.compile(r"(?<=([-',<>]))(?=\1)")  # between two characters that TeX would join
BEYOND_LATIN = (
    "% Text that is not Latin needs LuaLaTeX or XeLaTeX, and a font that has it. For Japanese, for instance:\n"
    "% \\usepackage{fontspec} \\setmainfont{IPAexGothic}\n"
)


def floats(
    name: str, caption: str, alignment: str, header: Sequence[str], rows: list[list[Entry]], notes: Mapping[str, str]
) -> str:
    """A row with an empty first cell belongs to the row above. A long table goes on in further floats."""
    lines = []
    for start in range(0, len(rows) or 1, PAGE_ROWS):
        page = rows[start : start + PAGE_ROWS]
        used = {mark for row in page for _, marks in row for mark in marks.split(",")}
        lines += [
            r"\begin{table}[htbp]",
            r"\centering",
            r"\addtocounter{table}{-1}\caption[]{Continued.}" if start else rf"\caption{{{escaped(caption)}}}",
            *([] if start else [rf"\label{{tab:{name}}}"]),
            r"\smallskip\small\setlength{\tabcolsep}{4pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *(rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", _line([(text, "") for text in header])),
            *_body(page, ruled=any(not row[0][0] for row in rows)),
            *(r"\bottomrule", r"\end{tabular}}\par\smallskip"),
            *(rf"{{\raggedright\scriptsize{_marks(m)}{escaped(note)}\par}}" for m, note in notes.items() if m in used),
            r"\end{table}",
        ]
    text = "\n".join(lines) + "\n"
    return "% Needs \\usepackage{booktabs,graphicx}\n" + BEYOND_LATIN * (not text.isascii()) + text


def escaped(text: str) -> str:
    if signed := re.fullmatch(r"([-+])([\d.,]+)", text):
        return f"${signed[1]}${signed[2]}"
    return r"\kern0pt{}".join(part.translate(ESCAPES) for part in LIGATURE.split(printable(text))[::2])


def _body(rows: list[list[Entry]], ruled: bool) -> Iterator[str]:
    for number, row in enumerate(rows):
        if not number or (ruled and row[0][0]):
            yield r"\midrule"
        yield _line(row)


def _line(row: list[Entry]) -> str:
    return " & ".join(escaped(text) + _marks(marks) for text, marks in row) + r" \\"


def _marks(marks: str) -> str:
    return rf"\textsuperscript{{{marks}}}" if marks else ""
