"""The one parser of settings, whether they come from `--set`, from a stored file or from a program.

Settings are the fields of a frozen dataclass. `owner` names it in messages, as in "the lrcn recipe".
"""

import dataclasses
import difflib
import functools
import math
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from stair_core.errors import UsageError

T = TypeVar("T")

ANY_NUMBER = (-1e12, 1e12)


def within(low: float, high: float, **options: Any) -> Any:
    """A field whose value, or each of whose values, must be in this closed range."""
    return dataclasses.field(metadata={"range": (low, high)}, **options)


def parse(kind: type[T], values: Mapping[str, Any], owner: str) -> T:
    """A `kind` from values or their text. A field such as `lambda_` also goes by `lambda`."""
    rules = _rules(kind)
    names = {name.rstrip("_"): name for name in rules}
    parsed = {}
    for key, value in values.items():
        if not (name := names.get(key.rstrip("_"))):
            guess = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(key, names, 1))
            valid = ", ".join(sorted(set(names) - {"name"}))
            raise UsageError(f"{owner} has no setting {key!r}.{guess} It has: {valid}.")
        try:
            parsed[name] = _convert(value, *rules[name])
        except ValueError as error:
            raise UsageError(f"{key}={value} is not valid: it takes {error}.") from None
    return kind(**parsed)


def changed(settings: T, changes: Mapping[str, Any], owner: str) -> T:
    """A copy with other values, given as such or as the text of `--set`."""
    return parse(
        type(settings), {name: getattr(settings, name) for name in _rules(type(settings))} | {**changes}, owner
    )


def restored(settings: T, stored: Mapping[str, Any]) -> T:
    """`dataclasses.asdict` undone, with the classes of `settings` and its parts. What is not stored is the default."""
    parts = {name: getattr(settings, name) for name in stored}
    values = {
        name: restored(part, stored[name]) if dataclasses.is_dataclass(part) else stored[name]
        for name, part in parts.items()
    }
    given = _rules(type(settings))
    result = type(settings)(**{name: value for name, value in values.items() if name in given})
    for name in values.keys() - given:  # derived from the others, by a rule that may have changed since
        object.__setattr__(result, name, values[name])
    return result


def check(settings: Any) -> None:
    """For `__post_init__`: refuse a value that is out of range or of another type, such as the text of a number."""
    for name, rule in _rules(type(settings)).items():
        value = getattr(settings, name)
        try:
            if (meant := _convert(value, *rule)) != value:
                raise ValueError(f"a value such as {meant!r}")
        except ValueError as error:
            raise UsageError(f"{name}={value!r} is not valid: it takes {error}.") from None


_type_hints = functools.cache(typing.get_type_hints)  # slow, and asked for at every parse


def _rules(kind: Any) -> dict[str, tuple[Any, tuple[float, float]]]:
    """The type and the range of each field."""
    hints = _type_hints(kind)
    return {f.name: (hints[f.name], f.metadata.get("range", ANY_NUMBER)) for f in dataclasses.fields(kind) if f.init}


def _convert(value: Any, hint: Any, limits: tuple[float, float]) -> Any:
    """`value` as the type `hint`. Raises ValueError with what was wanted."""
    origin, options, text = typing.get_origin(hint), typing.get_args(hint), str(value).strip()
    if text.lower() == "none" and (type(None) in options or Ellipsis in options):
        return () if origin is tuple else None
    if type(None) in options:
        return _convert(value, options[0], limits)
    if origin is tuple:
        parts = value if isinstance(value, list | tuple) else text.strip("()[]").replace(",", " ").split()
        if Ellipsis not in options and len(parts) != len(options):
            raise ValueError(f"{len(options)} numbers with commas between them")
        return tuple(_convert(part, options[0], limits) for part in parts)
    if origin is Literal or hint is bool:
        choices = {str(option).lower(): option for option in options or (True, False)}
        if text.lower() not in choices:
            raise ValueError(f"one of {', '.join(map(str, choices.values()))}")
        return choices[text.lower()]
    if hint is str:
        return text
    if hint not in (int, float):
        raise ValueError(f"a {hint}, but settings can only be numbers, text, booleans, literals and tuples")
    try:
        number = hint(text)
    except ValueError:
        number = math.nan
    if not limits[0] <= number <= limits[1]:
        raise ValueError(f"a {'whole ' if hint is int else ''}number from {limits[0]:.10g} to {limits[1]:.10g}")
    return number
