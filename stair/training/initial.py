"""The weights that `--init` names: published ones, a file, or an earlier run."""

from pathlib import Path

from stair.catalogue import load_classifier
from stair_core import nn
from stair_core.errors import StairError
from stair_core.models.network import Network
from stair_core.models.recipe import Recipe
from stair_core.models.state import state_of
from stair_core.weights import Pretrained


def is_run(init: str) -> bool:
    return Path(init).is_dir() or Path(init).suffix == ".npz"


def load_pretrained(recipe: Recipe, init: str) -> Pretrained:
    return _from_run(recipe, init) if is_run(init) else recipe.load_weights(init)


def check_fit(recipe: Recipe, pretrained: Pretrained | None) -> None:
    """Refuse a network that cannot be built, or weights of another shape, now and not after hours of caching."""
    with nn.skip_init():
        network = Network(recipe, ["any"])
    if pretrained:
        network.start_from(pretrained)


def _from_run(recipe: Recipe, init: str) -> Pretrained:
    for network in load_classifier(Path(init), recipe).networks:
        alike = recipe.architecture or network.recipe.kind == recipe.kind
        if alike and network.recipe.architecture == recipe.architecture:
            arrays = {name: array for name, array in state_of(network.link).items() if not name.startswith("fc/")}
            settings = {name: getattr(network.recipe, name) for name in recipe.architecture}
            return Pretrained(arrays, settings, source=init, trained_on=network.trained_on)
    raise StairError(f"{init} holds another kind of network than {recipe.name} has.")
