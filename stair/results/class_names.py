"""The classes that `--classes` names, and STAIR's own 100."""

import csv
import itertools
import os
import re
import unicodedata
from pathlib import Path

from stair.results.published import GROUPS
from stair_core.errors import UsageError

STAIR_CLASSES = tuple(name for group in GROUPS.values() for name in group)  # STAIR Lab, CC BY 4.0
MAX_CLASSES = 1000
MAX_NAME_LENGTH = 100
MAX_FILE_BYTES = 1 << 20
TITLE_LINES = 20  # that may stand above a header
HEADERS = ("label", "labels", "class", "classes", "classname", "labelname", "name")
TABLE_HEADERS = (*HEADERS, "english", "action", "activity", "category")  # alone on a line, these may be classes


def read_classes(option: str) -> tuple[str, ...]:
    """Names with commas between them, or a file with one on each line or row. Repeats and blanks are left out."""
    if os.path.exists(option):  # noqa: PTH110, as Path.exists raises on a list that is too long for a file's name
        origin, names = option, _listed(Path(option))
    elif "," in option:
        origin, names = "--classes", option.split(",")
    else:
        raise UsageError(f"--classes {option}: there is no such file. Give a file, or names with commas between them.")
    classes = tuple(dict.fromkeys(filter(None, (" ".join(unicodedata.normalize("NFC", n).split()) for n in names))))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise UsageError(
            f"{origin} must name 2 to {MAX_CLASSES:,} classes, not {len(classes):,}. A file has one a line."
        )
    if too_long := [name for name in classes if len(name) > MAX_NAME_LENGTH]:
        raise UsageError(
            f"{origin}: the name {too_long[0][:30]!r}... has over {MAX_NAME_LENGTH} characters. Shorten it."
        )
    return classes


def _listed(path: Path) -> list[str]:
    """The column of a table that its header names, or else whole lines, less a spreadsheet's quotes and padding."""
    lines = [line for line in _text(path).splitlines(keepends=True) if not line.startswith(("# ", "sep="))]
    try:
        for at, delimiter in itertools.product(range(min(len(lines), TITLE_LINES)), "\t;,"):
            rows = csv.reader(lines[at:], delimiter=delimiter, skipinitialspace=True)
            header = [re.sub(r"[\s_]", "", cell.lower()) for cell in next(rows)]
            names = TABLE_HEADERS if sum(map(bool, header)) > 1 else HEADERS
            if columns := [header.index(name) for name in names if name in header]:
                if header[1:]:
                    return [row[columns[0]] for row in rows if row[columns[0] :]]
                lines = lines[at + 1 :]
                break
        texts = [line.strip().rstrip(";,") for line in lines]
        return [next(csv.reader([text]))[0] if text[:1] == text[-1:] == '"' else text for text in texts]
    except csv.Error as error:
        raise UsageError(f"{path} cannot be read as a list of classes: {error}. Give one name on each line.") from None


def _text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB for a list of classes.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text (at byte {error.start}). Save it as UTF-8.") from None
