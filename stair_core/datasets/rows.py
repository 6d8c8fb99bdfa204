"""Lists as other tools and spreadsheets write them: `path label`, `path frames label`, or a table with a header."""

import csv
import itertools
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from stair_core.datasets.lines import Line, read_text
from stair_core.errors import StairError
from stair_core.listing import VIDEO_SUFFIXES
from stair_core.streams import Span
from stair_core.text import FORMULA_STARTS

# What headers call each column, in letters alone. Of two that a table has, the earlier counts.
COLUMNS = {
    "video": "videopath filepath path filename videofile file video framedir videoname clip recording youtubeid "
    "videoid clipname clipid name id",
    "label": "label labelname classname class action category activity tag labels labelid classid",
    "start": "start starttime timestart starttimestamp begin begintime from onset t0",
    "end": "end endtime timeend endtimestamp stop stoptime stoptimestamp to offset t1",
    "group": "group person subject",
    "side": "split subset set",
}
DELIMITERS = "\t;,| "
TITLE_LINES = 20  # that may stand above a header
FORMS = "expected `path label`, `path frames label`, or a header with the columns video and label (and start and end)"

_SUFFIX = "|".join(map(re.escape, VIDEO_SUFFIXES))
_HAS_SUFFIX = re.compile(rf"(?:{_SUFFIX})\b", re.IGNORECASE)
_UP_TO_SUFFIX = re.compile(rf'"(.+?)"(?:\s+(.*))?|(.+(?:{_SUFFIX}))(?:\s+([^/\\]*))?', re.IGNORECASE)
_CLOCK = re.compile(r"(?:(?:(\d{1,3}):)?(\d{1,4}):(?=[0-5]?\d\b))?(\d{0,9}[.,]?\d{1,20}(?:[eE][-+]?0?\d)?) ?(?:s|sec)?")
_LIKE_A_TIME = re.compile("^(?:start|begin|end|stop)|(?:start|end)$|(?:first|last)frame|frame(?:first|last)")
_THOUSANDS = re.compile(r"(?<=\d)[., ](?=\d{3}[.,]\d+$)")  # only before a decimal mark, where it can be nothing else


class Row(NamedTuple):
    line: Line
    video: str  # as written, with forward slashes
    label: str  # a name, or a number's digits; empty if the row has none
    span: Span | None = None
    group: str = ""
    side: str = ""  # the cell of a column such as `split`
    is_youtube_id: bool = False  # as in Kinetics, whose clips are files named after the id and the times


def read_rows(path: Path) -> list[Row]:
    texts = ["" if text.startswith("# ") else text for text in read_text(path).split("\n")]
    filled = [Line(path, number, text.strip()) for number, text in enumerate(texts, 1) if text.strip(DELIMITERS)]
    filled = [line for line in filled if line.text]
    for line, delimiter in itertools.product(filled[:TITLE_LINES], DELIMITERS):
        header = [_letters(cell) for cell in _cells(line, texts[line.number - 1], delimiter)]
        if _is_header(header, delimiter):
            rows = list(_table(line, header, texts, delimiter))
            break
    else:
        rows = _headless(filled)
    if not rows:
        raise StairError(f"{path} lists no videos.")
    return rows


def read_spans(path: Path) -> list[Row]:
    """Rows of video, start, end and label, such as `stair predict --timeline --csv` prints. Each has all four."""
    rows = read_rows(path)
    for row in rows:
        if not (row.span and row.label):
            raise row.line.error("expected a video, a start, an end and a label")
    return rows


def _letters(cell: str) -> str:
    """`Start time (s)` is `starttime`."""
    return re.sub(r"(?<=.)[\W_]+(?:in )?(?:s|secs?|seconds)\W*$|[\W_]", "", cell.lower())


def _column(header: Sequence[str], role: str) -> int | None:
    return next((header.index(name) for name in COLUMNS[role].split() if name in header), None)


def _is_header(header: Sequence[str], delimiter: str) -> bool:
    if delimiter == " " and not set(header) <= {"", "frames", *" ".join(COLUMNS.values()).split()}:
        return False  # a title such as "Label of each video"
    return _column(header, "video") is not None and {_column(header, "label"), _column(header, "start")} != {None}


def _reader(texts: Sequence[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(texts, delimiter=delimiter, skipinitialspace=True)


def _cells(line: Line, text: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(_reader([text], delimiter))]
    except csv.Error:
        raise line.error(FORMS) from None


def _table(top: Line, header: list[str], texts: Sequence[str], delimiter: str) -> Iterator[Row]:
    columns = {role: index for role in COLUMNS if (index := _column(header, role)) is not None}
    if twice := [header[index] for index in columns.values() if header.count(header[index]) > 1]:
        raise top.error(f"two columns are called {twice[0]}. Remove or rename one")
    timed = any(map(_LIKE_A_TIME.search, header))
    if ("start" in columns) != ("end" in columns) or (timed and "start" not in columns):
        raise top.error("to make clips of a recording, give both columns, start and end, in seconds")
    is_youtube_id = header[columns["video"]] == "youtubeid"
    reader = _reader([text + "\n" for text in texts[top.number :]], delimiter)
    number = top.number + 1
    try:
        for cells in reader:
            line = Line(top.path, number, texts[number - 1].strip())
            first, number = number, top.number + reader.line_num + 1  # type: ignore[attr-defined]
            if not any(map(str.strip, cells)) or list(map(_letters, cells)) == header:  # joined files repeat it
                continue
            if any(map(str.strip, cells[len(header) :])):
                raise line.error(f"it has more cells than the header. Put a cell that holds {delimiter!r} in quotes")
            if number - first > 1 and len(cells) < len(header):
                raise line.error("a quote is never closed")
            values = {role: cells[index].strip() if index < len(cells) else "" for role, index in columns.items()}
            yield _row(line, **values)._replace(is_youtube_id=is_youtube_id)
    except csv.Error:
        raise Line(top.path, number, texts[number - 1]).error("a quote is never closed") from None


def _headless(lines: Sequence[Line]) -> list[Row]:
    for delimiter in DELIMITERS.strip(" "):
        if lines and all(delimiter in line.text for line in lines):
            table = [_cells(line, line.text.rstrip(delimiter), delimiter) for line in lines]
            rows = list(map(_positional, lines, table))
            break
    else:
        # Only the whole list can tell a number of frames from the last word of a folder's name.
        counted = all(re.search(r"\s\d+\s+\S", line.text) for line in lines)
        rows = [_spaced(line, counted) for line in lines]
    unlike = [row for row in rows if "/" not in row.video and not _HAS_SUFFIX.search(row.video)]
    if unlike and 2 * len(unlike) <= len(rows):  # a title, or a header in other words
        raise unlike[0].line.error(FORMS)
    return rows


def _positional(line: Line, cells: list[str]) -> Row:
    match cells:
        case [label, video] if _HAS_SUFFIX.search(video) and not _HAS_SUFFIX.search(label):
            return _row(line, video, label)
        case [video, label]:
            return _row(line, video, label)
        case [video, frames, label] if frames.isdecimal():
            return _row(line, video, label)
        case [video, start, end, label]:
            return _row(line, video, label, start, end)
    raise line.error(FORMS)


def _spaced(line: Line, counted: bool) -> Row:
    """Both a path and a label may hold spaces."""
    if match := _UP_TO_SUFFIX.fullmatch(line.text):
        video, rest = match[1] or match[3], match[2] or match[4] or ""
    elif _HAS_SUFFIX.search(line.text):
        raise line.error(FORMS)
    elif counted and (match := re.fullmatch(r"(.+)\s+(\d+\s+\S.*)", line.text)):
        video, rest = match[1].strip(), match[2]
    elif match := re.fullmatch(r"(.+?)\s+(\d+)|(.*[/\\]\S*|\S+)\s*(.*)", line.text):
        video, rest = match[1] or match[3], match[2] or match[4]
    if counted and re.match(r"\d+\s", rest):
        rest = rest.split(None, 1)[1]
    if re.match(r"[\d.:]+(?:\s*[,;]|\s+\S)", rest):
        raise line.error(f"{FORMS}. A video has one label")
    return _row(line, video, rest.strip('"'))


def _row(
    line: Line, video: str, label: str = "", start: str = "", end: str = "", group: str = "", side: str = ""
) -> Row:
    video, label = _unguarded(video).replace("\\", "/"), " ".join(_unguarded(label).split())
    if not video:
        raise line.error("it names no video. Complete it, or remove it")
    if re.search("[\x00-\x1f]", video):
        raise line.error("the video's path has a control character")
    if number := re.fullmatch(r"\+?0*(\d+?)(?:[.,]0+)?", label):
        label = number[1]
    span = (_seconds(line, start), _seconds(line, end)) if start or end else None
    if span and span[0] >= span[1]:
        raise line.error(f"the end, {end}, is not after the start, {start}")
    return Row(line, os.fsdecode(video.encode()), label, span, group, side)


def _unguarded(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running a text as a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].lstrip().startswith(FORMULA_STARTS) else cell


def _seconds(line: Line, text: str) -> float:
    if not (match := _CLOCK.fullmatch(_THOUSANDS.sub("", unicodedata.normalize("NFKC", text)))):
        raise line.error(f"{text!r} is not a time. Write seconds, as in 75.5, or a clock, as in 1:15.5 or 0:01:15.5")
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.groups())
    return round(3600 * hours + 60 * minutes + seconds, 3)
