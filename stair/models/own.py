"""A user's own model: the recipe that it starts from, and finding it in the user's file."""

import importlib
import importlib.util
import inspect
import sys
from dataclasses import dataclass
from pathlib import Path

from stair_core.errors import UsageError
from stair_core.models.recipe import Recipe, RgbRecipe
from stair_core.settings import within


@dataclass(frozen=True, kw_only=True)
class ClipRecipe(RgbRecipe):
    """All but `build`, for a network on RGB clips (N, 3, T, size, size)."""

    epochs: int = within(1, 10**6, default=30)
    batch_size: int = within(1, 2**16, default=16)
    lr: float = within(1e-12, 1e12, default=0.01)
    momentum: float = within(0, 0.9999, default=0.9)
    weight_decay: float = within(0, 1, default=5e-4)
    frames: int = within(1, 1024, default=16)
    size: int = within(16, 1024, default=112)


def import_recipe(text: str) -> Recipe:
    """The recipe that `FILE.py:NAME` names. The file is imported by its own name, as workers and ranks will do."""
    file, _, name = text.rpartition(":")
    path = Path(file).expanduser().absolute()
    if path.suffix != ".py":
        raise UsageError(f"{text} must name a Python file and the recipe in it, as in my_net.py:RECIPE.")
    if not path.is_file():
        raise UsageError(f"{file} does not exist. Name the file that defines the recipe {name}.")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that no file beside it hides a library
    importlib.invalidate_caches()
    found = None if "." in path.stem else importlib.util.find_spec(path.stem)
    if not (found and found.origin and Path(found.origin).resolve() == path.resolve()):
        raise UsageError(f"{file} cannot be imported: the name {path.stem!r} is taken, or has a dot. Rename the file.")
    recipes = {
        key: value for key, value in vars(importlib.import_module(path.stem)).items() if isinstance(value, Recipe)
    }
    if name not in recipes:
        has = f"It has: {', '.join(recipes)}." if recipes else f'Make one, as in {name} = MyRecipe(name="my-net").'
        raise UsageError(f"{file} has no recipe called {name}. {has}")
    _check(recipes[name])
    return recipes[name]


def _check(recipe: Recipe) -> None:
    recipe.changed({})
    kind = type(recipe)
    declared = inspect.get_annotations(kind) if "__dataclass_fields__" in vars(kind) else ()
    if ignored := [name for name in recipe.fields() if name in vars(kind) and name not in declared]:
        name = ignored[0]
        raise UsageError(f"{name} has no effect in the body of {kind.__name__}. Write {kind.__name__}({name}=...).")
