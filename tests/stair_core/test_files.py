import shutil

import pytest

from stair_core.errors import StairError
from stair_core.files import LEDGER, Outputs


def test_an_output_is_replaced_also_in_a_copy_of_its_folder(tmp_path):
    Outputs(tmp_path / "a").write(tmp_path / "a/deep/table.csv", b"first")
    copy = shutil.copytree(tmp_path / "a", tmp_path / "b")
    with Outputs(copy).open(copy / "deep/table.csv") as file:
        file.write(b"second")
        assert {path.name for path in copy.rglob("*")} == {LEDGER, "deep", "table.csv"}  # all that a kill would leave
    assert (copy / "deep/table.csv").read_bytes() == b"second"


@pytest.mark.parametrize("history", ["foreign", "edited", "renamed"])
def test_a_users_file_is_never_replaced(tmp_path, history):
    path = tmp_path / "table.csv"
    if history == "edited":
        Outputs(tmp_path).write(path, b"ours")
    if history == "renamed":
        Outputs(tmp_path).write(tmp_path / "other.csv", b"mine")
    path.write_bytes(b"mine")
    with pytest.raises(StairError, match=r"table\.csv is in the way"):
        Outputs(tmp_path).write(path, b"new")
    assert path.read_bytes() == b"mine" and not list(tmp_path.glob(".*.partial"))


def test_nor_one_that_appears_meanwhile(tmp_path):
    path = tmp_path / "video.mp4"
    with pytest.raises(StairError, match="in the way"), Outputs(tmp_path).open(path) as file:
        file.write(b"new")
        path.write_bytes(b"mine")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("video.mp4", b"mine")]
