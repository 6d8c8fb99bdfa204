"""For the packages' `__init__.py`: names that are exported lazily, and a check that nothing hides a package."""

import importlib
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any


def lazily(package: str, **modules: str) -> Callable[[str], Any]:
    """A `__getattr__` for `package`, from each name's module. A loader worker imports recipes, but never Chainer."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(modules[name]), name)

    return find


def refuse_namesake(package: str) -> None:
    """Python looks beside the running script first, so a user's file can hide one of our packages."""
    spec, ours = importlib.util.find_spec(package), Path(__file__).parents[1] / package / "__init__.py"
    if spec and spec.origin and not ours.samefile(spec.origin):
        raise ImportError(f"{spec.origin} hides the package {package} of stair-actions. Give yours another name.")
