import pytest

from tests.training.helpers import TINY, make_dataset, stair, training


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Class folders with 15 training and 6 validation videos. Read only."""
    return make_dataset(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def runs(data, tmp_path_factory):
    """A finished run of each kind. Read only."""
    folder = tmp_path_factory.mktemp("runs")
    for recipe in TINY:
        stair(*training(recipe, data, folder / recipe.removesuffix("-small")))
    stair("fuse", folder / "spatial", folder / "temporal", "--out", folder / "two-stream")
    return folder
