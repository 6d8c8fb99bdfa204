"""The weights that `--init` names: published ones, a file, or an earlier run."""

from pathlib import Path

import lrcn.weights
import resnet3d.weights
import two_stream.weights
from lrcn.recipe import LrcnRecipe
from resnet3d.recipe import ResNetRecipe
from stair.finetuning.recipes import AppearanceRecipe
from stair.models import load_classifier
from stair_core import nn
from stair_core.classifier import Network
from stair_core.errors import StairError, UsageError
from stair_core.recipe import Recipe
from stair_core.state import state_of
from stair_core.weights import Pretrained
from two_stream.recipe import SpatialRecipe


def is_run(init: str) -> bool:
    return Path(init).is_dir() or Path(init).suffix == ".npz"


def load_pretrained(recipe: Recipe, init: str) -> Pretrained:
    if is_run(init):
        return _from_run(recipe, init)
    if isinstance(recipe, ResNetRecipe):
        return resnet3d.weights.load(init, frames=recipe.input.length)
    if isinstance(recipe, AppearanceRecipe):
        return resnet3d.weights.load(init, ndim=2)
    if isinstance(recipe, LrcnRecipe):
        return lrcn.weights.load(init)
    if isinstance(recipe, SpatialRecipe):
        return two_stream.weights.load(init)
    raise UsageError(f"no published weights fit {recipe.name}. --init takes an earlier run of it, or random.")


def check_fit(recipe: Recipe, pretrained: Pretrained | None) -> None:
    """Refuse a network that cannot be built, or weights of another shape, now and not after hours of caching."""
    with nn.skip_init():
        network = Network(recipe, ["any"])
    if pretrained:
        network.start_from(pretrained)


def _from_run(recipe: Recipe, init: str) -> Pretrained:
    for network in load_classifier(Path(init)).networks:
        if network.recipe.architecture == recipe.architecture:
            arrays = {name: array for name, array in state_of(network.link).items() if not name.startswith("fc/")}
            settings = {name: getattr(network.recipe, name) for name in recipe.architecture}
            return Pretrained(arrays, settings, source=init, trained_on=network.trained_on)
    raise StairError(f"{init} holds another kind of network than {recipe.name} has.")
