import pytest

from tests.support.commands import TINY, make_dataset, stair, training

MOTIONS = {"=1+1": (2, 0), "料理 $5 & <b>": (0, 2), 'a,"b"\x1b[31m': (-2, 0)}


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A square that moves down, sideways or up, in classes with awkward names. Read only."""
    return make_dataset(tmp_path_factory.mktemp("data"), motions=MOTIONS)


@pytest.fixture(scope="session")
def runs(data, tmp_path_factory):
    """A finished run of each kind. Only `temporal` has trained for long enough to know its classes."""
    folder = tmp_path_factory.mktemp("runs")
    for recipe in TINY:
        epochs = 25 if recipe == "temporal-small" else 1
        stair(*training(recipe, data, folder / recipe.removesuffix("-small"), epochs=epochs))
    stair("fuse", folder / "spatial", folder / "temporal", "--out", folder / "two-stream")
    return folder


@pytest.fixture(scope="session")
def video(data):
    return next((data / "val").rglob("*.mp4"))
