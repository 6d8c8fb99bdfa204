"""Showing names that users chose."""

import json
import re

UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
FORMULA_STARTS = ("=", "+", "-", "@")


def printable(text: str) -> str:
    """Spell out control characters, and the surrogates that stand for a file name's non-UTF-8 bytes."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def json_line(value: object) -> str:
    """JSON in which only what `printable` spells out is escaped, so that names in any script can be read."""
    return UNPRINTABLE.sub(lambda match: json.dumps(match[0])[1:-1], json.dumps(value, ensure_ascii=False))


def csv_text(text: str) -> str:
    """`printable`, after an apostrophe if a spreadsheet would otherwise run the text as a formula."""
    return "'" * text.lstrip().startswith(FORMULA_STARTS) + printable(text)
