"""Models and snapshots that are damaged or hostile are refused; those of every released format still open."""

import io
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stair.catalogue import load_classifier
from stair_core.errors import StairError
from stair_core.models.state import state_of
from stair_core.runs.folder import Run
from tests.support.commands import stair, training


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def rewrite(path, header=None, save=np.savez, **changes):
    arrays = {name: array for name, array in (dict(np.load(path)) | changes).items() if array is not None}
    text = json.dumps(json.loads(arrays["header"].tobytes()) | (header or {}))
    save(path, **arrays | {"header": np.frombuffer(text.encode(), np.uint8)})


def declare_a_terabyte(path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (2**19, 2**19)})
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("huge.npy", header.getvalue())


DAMAGE = {
    "cut off": lambda path: path.write_bytes(path.read_bytes()[:-999]),
    "holds a pickle": lambda path: rewrite(path, **{"weights/fc/b": np.array([Trap(path.with_name("sprung"))])}),
    r"fc/b is float32 \(1,\)": lambda path: rewrite(path, **{"weights/fc/b": np.zeros(1, np.float32)}),
    "lacks 1 of": lambda path: rewrite(path, **{"weights/fc/b": None}),
    "no place for 1": lambda path: rewrite(path, **{"weights/fc9/b": np.zeros(1)}),
    "Upgrade stair-actions": lambda path: rewrite(path, {"format": 2}),
    "compressed": lambda path: rewrite(path, save=np.savez_compressed),
    "more than the file holds": declare_a_terabyte,
    "has no 'header'": lambda path: np.savez(path, W=np.zeros(3)),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_bad_model_or_snapshot_is_refused(runs, data, tmp_path, cause):
    run = Run(shutil.copytree(runs / "resnet3d", tmp_path / "run"))
    for path in (run.model_path, run.snapshot_path):
        DAMAGE[cause](path)
    with pytest.raises(StairError, match=f"model.npz.*{cause}"):
        load_classifier(run.folder)
    damaged = run.snapshot_path.read_bytes()
    assert "snapshot.npz" in stair(*training("resnet3d-small", data, run.folder, epochs=3), status=1).err
    assert run.snapshot_path.read_bytes() == damaged and len(run.log()) == 2
    assert not (run.folder / "sprung").exists()


def test_a_header_that_declares_a_huge_network_is_refused_under_a_memory_cap(runs, data, tmp_path):
    model = Path(shutil.copy(runs / "lrcn" / "model.npz", tmp_path))
    huge = Run(runs / "lrcn").record().recipe | {"width": 4, "size": 1024, "hidden": 2048}
    rewrite(model, {"recipe": huge})
    capped = (
        "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**31,) * 2); import stair.cli; stair.cli.main()"
    )
    video = next(data.glob("val/*/*.mp4"))
    result = subprocess.run([sys.executable, "-c", capped, "predict", model, video], capture_output=True, text=True)
    assert result.returncode == 1 and "not a usable model" in result.stderr


@settings(max_examples=150)
@given(st.data())
def test_a_flipped_byte_is_noticed_or_harmless(runs, tmp_path_factory, data):
    source, path = runs / "lrcn" / "model.npz", tmp_path_factory.getbasetemp() / "flipped.npz"
    content = bytearray(source.read_bytes())
    # Mostly in the zip's own records, at either end.
    content[data.draw(st.integers(-1500, 300) | st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    try:
        loaded = load_classifier(path)
    except StairError as error:
        assert "flipped.npz" in str(error)
    else:
        np.testing.assert_equal(state_of(loaded.link), state_of(load_classifier(source).link))
