"""The one list of recipes and kinds of model. Nothing outside a model's package and this file tests for a kind."""

from pathlib import Path
from typing import TYPE_CHECKING

import lrcn.recipe as lrcn
import resnet3d.recipe as resnet3d
import two_stream.recipe as two_stream
from stair.models.own import import_recipe
from stair.models.recipes import PARTS
from stair_core.errors import StairError, UsageError
from stair_core.models.recipe import Recipe
from stair_core.runs.archive import open_archive
from stair_core.runs.folder import Run

if TYPE_CHECKING:
    from stair_core.models.classifier import Classifier

# A line for each model, in the order of their rows in tables.
RECIPES: dict[str, Recipe] = {
    recipe.name: recipe
    for model in [
        (two_stream.SPATIAL, two_stream.SPATIAL_SMALL, two_stream.SPATIAL_PRETRAIN),
        (two_stream.TEMPORAL, two_stream.TEMPORAL_SMALL),
        (lrcn.LRCN, lrcn.LRCN_SMALL),
        (resnet3d.RESNET3D, resnet3d.RESNET3D_SMALL),
        (resnet3d.RESNEXT3D, resnet3d.RESNEXT3D_SMALL, resnet3d.WIDE, resnet3d.WIDE_SMALL),
    ]
    for recipe in model
}
KINDS: dict[str, type[Recipe]] = {recipe.kind: type(recipe) for recipe in (*RECIPES.values(), *PARTS)}


def recipe_named(name: str) -> Recipe:
    """One of the catalogue, or with `FILE.py:NAME` one of the user's own. Only the user may say that, never a file."""
    if name in RECIPES:
        return RECIPES[name]
    if ".py" not in name:
        raise UsageError(f"there is no recipe {name!r}. Choose from: {', '.join(RECIPES)}; or give FILE.py:NAME.")
    recipe = import_recipe(name)
    if KINDS.get(recipe.kind, type(recipe)) is not type(recipe):
        raise UsageError(f"{name} has the kind {recipe.kind!r}, which is taken. Give its class another.")
    if RECIPES.get(recipe.name, recipe) != recipe:
        raise UsageError(f"{name} has the name {recipe.name!r}, which is taken. Give it another, with name=.")
    return recipe


def reads_images(kind: str) -> bool:
    return kind in KINDS and KINDS[kind].reads_images


def load_classifier(path: Path, recipe: Recipe | str | None = None) -> "Classifier":
    """`path` is a run folder or its model.npz. A model of the user's own needs its `recipe`."""
    from stair.models.vote import Vote
    from stair_core.models.network import Network
    from two_stream.fusion import TwoStream

    recipe = recipe_named(recipe) if isinstance(recipe, str) else recipe
    kinds = KINDS | ({recipe.kind: type(recipe)} if recipe else {})
    file = Run(path).model_path if path.is_dir() else path
    if not file.exists():
        raise StairError(f"{file} does not exist. Name a finished run's folder, or its model.npz.")
    with open_archive(file, "model") as (header, arrays):
        try:
            for fusion in (TwoStream, Vote):
                if header["kind"] == fusion.kind:
                    return fusion.restore(header, arrays)
            if header["kind"] not in kinds:
                raise StairError(
                    f"{file} holds a model of the kind {header['kind']!r}, which is unknown here. If it is your own, "
                    "name its recipe: --recipe FILE.py:NAME, or recipe= in Python. Otherwise upgrade stair-actions."
                )
            return Network.restore(kinds[header["kind"]], header, arrays)
        except MemoryError:
            raise ValueError("it describes a network that is larger than memory") from None
        except UsageError as error:  # here the file is at fault, not the command line
            raise ValueError(str(error).removesuffix(".")) from error
