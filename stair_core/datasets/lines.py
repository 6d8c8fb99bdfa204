"""The lines of a list file, each of which can name itself in an error."""

from pathlib import Path
from typing import NamedTuple

from stair_core.errors import StairError

MAX_LIST_BYTES = 1 << 28


class Line(NamedTuple):
    path: Path
    number: int
    text: str

    def error(self, cause: str) -> StairError:
        return StairError(f"{self.path}, line {self.number}, {self.text[:200]!r}: {cause}.")


def read_text(path: Path) -> str:
    if not path.is_file():
        raise StairError(f"{path} is missing. Put it beside the other lists.")
    if path.stat().st_size > MAX_LIST_BYTES:
        raise StairError(f"{path} is over the limit of {MAX_LIST_BYTES >> 20} MiB for a list.")
    not_utf8 = StairError(f'{path} is not UTF-8 text. Save it as UTF-8, or from a spreadsheet as "CSV UTF-8".')
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise not_utf8 from None
    if "\0" in text:
        raise not_utf8
    return text.replace("\ufeff", "")  # files that were joined have a mark each


def read_lines(path: Path) -> list[Line]:
    """The lines that hold something, stripped."""
    stripped = enumerate(map(str.strip, read_text(path).split("\n")), 1)
    return [Line(path, number, text) for number, text in stripped if text]


def whole_number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None
