"""The recipes by name, and how a run's recipe departs from the paper's."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from lrcn.recipe import LRCN, LRCN_SMALL
from resnet3d.recipe import RESNET3D, RESNET3D_SMALL
from stair.finetuning.recipes import ON_CPU
from stair_core.errors import UsageError
from stair_core.recipe import Recipe
from two_stream.recipe import SPATIAL, SPATIAL_PRETRAIN, SPATIAL_SMALL, TEMPORAL, TEMPORAL_SMALL

FULL = (LRCN, SPATIAL, TEMPORAL, RESNET3D, SPATIAL_PRETRAIN)
SMALL = (LRCN_SMALL, SPATIAL_SMALL, TEMPORAL_SMALL, RESNET3D_SMALL)
RECIPES: dict[str, Recipe] = {recipe.name: recipe for recipe in (*FULL, *SMALL)}
KINDS: dict[str, type[Recipe]] = {recipe.kind: type(recipe) for recipe in (*RECIPES.values(), *ON_CPU)}

# These change how a run is computed, not what it is.
NEUTRAL = ("seed", "layers", "precision", "micro_batch")


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise UsageError(f"there is no recipe {name!r}. Choose from: {', '.join(RECIPES)}.")
    return RECIPES[name]


def recorded_fields(record: Mapping[str, Any]) -> dict[str, Any]:
    """The `recipe` of a recipe.json, with the defaults of fields that were added after it was written."""

    def completed(kind: str, fields: dict[str, Any]) -> dict[str, Any]:
        defaults = {f.name: f.default for f in dataclasses.fields(KINDS[kind]) if f.default is not dataclasses.MISSING}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in defaults.items()} | fields

    if record["kind"] in KINDS:
        return completed(record["kind"], record["recipe"])
    # A fusion has each stream's recipe under the stream's kind.
    return {name: completed(name, value) if name in KINDS else value for name, value in record["recipe"].items()}


def deviations(recipe: Recipe, preset: Recipe) -> Iterator[str]:
    """`preset` is the named recipe as it is with its usual weights, before the user's changes."""
    if recipe.name not in (full.name for full in FULL):
        yield f"{recipe.name} is not one of the paper's recipes."
    for name, ours, usual in recipe.differences(preset.fields()):
        if name not in NEUTRAL and ours not in recipe.also_published.get(name, ()):
            yield f"{name} is {ours}, where the recipe has {usual}."
