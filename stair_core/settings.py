"""The one parser of settings, whether they come from `--set` or from a stored file."""

import dataclasses
import math
import typing
from typing import Any, Literal


def within(low: float, high: float, **options: Any) -> Any:
    """A field whose value, or each of whose values, must be in this closed range."""
    return dataclasses.field(metadata={"range": (low, high)}, **options)


def convert(value: Any, hint: Any, limits: tuple[float, float]) -> Any:
    """`value` as the type `hint`. Raises ValueError with what was wanted."""
    origin, options, text = typing.get_origin(hint), typing.get_args(hint), str(value).strip()
    if text.lower() == "none" and (type(None) in options or Ellipsis in options):
        return () if origin is tuple else None
    if type(None) in options:
        return convert(value, options[0], limits)
    if origin is tuple:
        parts = value if isinstance(value, list | tuple) else text.strip("()[]").replace(",", " ").split()
        if Ellipsis not in options and len(parts) != len(options):
            raise ValueError(f"{len(options)} numbers with commas between them")
        return tuple(convert(part, options[0], limits) for part in parts)
    if origin is Literal or hint is bool:
        choices = {str(option).lower(): option for option in options or (True, False)}
        if text.lower() not in choices:
            raise ValueError(f"one of {', '.join(map(str, choices.values()))}")
        return choices[text.lower()]
    if hint is str:
        return text
    try:
        number = hint(text)
    except ValueError:
        number = math.nan
    if not limits[0] <= number <= limits[1]:
        raise ValueError(f"a {'whole ' if hint is int else ''}number from {limits[0]:.10g} to {limits[1]:.10g}")
    return number
