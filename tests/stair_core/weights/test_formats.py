"""The readers, on small files and on damaged ones."""

import contextlib
import importlib.util

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

from stair_core.errors import StairError
from stair_core.weights import read_tensors
from tests.support.weight_files import write_caffe

WEIGHT = np.arange(120, dtype=np.float32).reshape(5, 4, 3, 2)
STATE = {"conv.weight": torch.from_numpy(WEIGHT)}
WRITERS = {
    "old.caffemodel": lambda path: write_caffe(path, {"conv": [WEIGHT]}, old=True),
    "new.caffemodel": lambda path: write_caffe(path, {"conv": [WEIGHT]}, old=False),
    "double.caffemodel": lambda path: write_caffe(path, {"conv": [WEIGHT]}, old=False, double=True),
    "zip.pth": lambda path: torch.save(STATE, path),
    "legacy.pth": lambda path: torch.save(STATE, path, _use_new_zipfile_serialization=False),
    "bfloat16.pt": lambda path: torch.save({"conv.weight": STATE["conv.weight"].bfloat16()}, path),
    "half.safetensors": lambda path: safetensors.torch.save_file({"conv.weight": STATE["conv.weight"].half()}, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_reads_float32(name, tmp_path):
    WRITERS[name](tmp_path / name)
    ((key, array),) = read_tensors(tmp_path / name).items()
    assert key == "conv.weight"
    np.testing.assert_array_equal(array, WEIGHT, strict=True)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("content", [lambda whole: whole[:-100], lambda _: b"", lambda _: b"<html>Sign in</html>"])
def test_a_bad_download_is_named(name, content, tmp_path):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(content(path.read_bytes()))
    with pytest.raises(StairError, match=f"{name} cannot be read.*download it again"):
        read_tensors(path)


@given(st.sampled_from(list(WRITERS)), st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_changed_byte_never_gives_a_traceback(tmp_path_factory, name, where, flip):
    path = tmp_path_factory.mktemp("changed") / name
    WRITERS[name](path)
    content = bytearray(path.read_bytes())
    content[int(where * len(content))] ^= flip
    path.write_bytes(content)
    with contextlib.suppress(StairError):
        assert all(array.dtype == np.float32 for array in read_tensors(path).values())


def test_a_pickle_runs_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    torch.save({"state_dict": STATE, "extra": Touch()}, tmp_path / "model.pth")
    with pytest.raises(StairError, match="could run code"):
        read_tensors(tmp_path / "model.pth")
    assert not (tmp_path / "touched").exists()


def test_a_checkpoint_of_another_kind(tmp_path):
    torch.save({"model": STATE, "epoch": 3}, tmp_path / "model.pth")
    with pytest.raises(StairError, match="neither a state dict"):
        read_tensors(tmp_path / "model.pth")


def test_without_pytorch_the_message_has_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(StairError, match=r'pip install ".\[torch\]"'):
        read_tensors(tmp_path / "model.pth")


def test_an_unknown_suffix_lists_the_known_ones(tmp_path):
    with pytest.raises(StairError, match=r"\.caffemodel, \.safetensors, \.pth"):
        read_tensors(tmp_path / "model.h5")
