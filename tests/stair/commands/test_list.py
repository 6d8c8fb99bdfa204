import csv
import io
import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace

from stair_core.runs.folder import Run
from tests.support.commands import stair, training
from tests.support.fabricate import STAIR, make_run


def listed(folder, *columns):
    rows = csv.DictReader(io.StringIO(stair("list", folder, "--csv").out))
    return {row["Run"].removeprefix(f"{folder}/"): tuple(row[name] for name in columns) for row in rows}


def test_each_run_has_its_changed_settings_and_its_accuracy_beside_chance(tmp_path):
    make_run(tmp_path / "plain", "lrcn", 0.5)
    make_run(tmp_path / "deep/changed", "lrcn", 0.75, lr_drops=[5, 9], clip_norm=None, flip=False, seed=3)
    make_run(tmp_path / "fused", "two-stream", 0.6, lr=0.5)
    make_run(tmp_path / "flow", "temporal", 0.25, small=True, data=STAIR | {"flow_dir": "/flow", "flow_bound": 20})
    assert listed(tmp_path, "State", "Recipe", "Changed settings", "Top-1", "Chance") == {
        "plain": ("finished", "lrcn", "", "50.0", "25.0"),
        "deep/changed": ("finished", "lrcn", "lr_drops=5,9 clip_norm=none flip=false seed=3", "75.0", "25.0"),
        "fused": ("finished", "two-stream", "spatial.lr=0.5 temporal.lr=0.5", "60.0", "25.0"),
        "flow": ("finished", "temporal-small", "flow_dir=/flow flow_dir_bound=20.0", "25.0", "25.0"),
    }


def test_the_changed_settings_repeat_a_real_run(runs, data, tmp_path):
    (changes,) = listed(runs, "Changed settings")["resnet3d"]
    shutil.copytree(runs / "resnet3d", tmp_path / "r")
    settings = (f"--set={setting}" for setting in changes.split())
    assert "is finished" in stair("train", "resnet3d-small", data, "--out", tmp_path / "r", *settings).err


def test_runs_of_a_users_own_recipe_are_held_against_each_other(tmp_path):
    for lr in (0.1, 0.2):
        run = make_run(tmp_path / str(lr), "lrcn", lr=lr)
        run.write_record(replace(run.record(), name="mine", kind="Mine"))
    assert listed(tmp_path, "Changed settings") == {"0.1": ("lr=0.1",), "0.2": ("lr=0.2",)}


def test_a_run_is_running_only_while_a_job_holds_it(tmp_path):
    run = make_run(tmp_path / "r", "lrcn", finished=False)
    assert listed(tmp_path, "State", "Epochs", "Top-1") == {"r": ("stopped", "3 of 60", "")}
    assert not (run.folder / ".lock").exists()
    with run.locked():
        ((state, latest),) = listed(tmp_path, "State", "Latest per clip").values()
    assert (state, float(latest)) == ("running", pytest.approx(100 * run.log()[2]["validation/main/accuracy"], 1e-5))
    assert listed(tmp_path, "State") == {"r": ("stopped",)}


def test_an_extension_shows_beside_the_result_that_stands(runs, data, tmp_path, monkeypatch):
    run, seen = Run(shutil.copytree(runs / "resnet3d", tmp_path / "r")), []

    def full(*_):
        seen.append(listed(tmp_path, "State", "Epochs"))
        raise OSError("No space left on device")

    before = listed(tmp_path, "Top-1")
    monkeypatch.setattr(Run, "write_metrics", full)
    stair(*training("resnet3d-small", data, run.folder, epochs=3), status=1)
    assert seen == [{"r": ("being extended", "3 of 3")}]
    assert listed(tmp_path, "State") == {"r": ("extension stopped",)} and listed(tmp_path, "Top-1") == before


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("recipe.json", '"lr": 0.001', '"lr": "fast"'),
        ("recipe.json", '"format": 2', '"format": 99'),
        ("recipe.json", "{", "\0"),
        ("metrics.json", "video_top1", "top1"),
        ("log", '"epoch": 2', '"epoch": "two"'),
    ],
)
def test_a_damaged_run_is_named_and_hides_no_other(tmp_path, name, old, new):
    path = make_run(tmp_path / "a", "lrcn").folder / name
    path.write_text(path.read_text().replace(old, new, 1))
    make_run(tmp_path / "b", "lrcn")
    assert listed(tmp_path, "State", "Top-1") == {"a": ("damaged", ""), "b": ("finished", "50.0")}
    assert str(path) in stair("list", tmp_path).err


def test_names_stay_text_and_a_run_is_listed_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = make_run(tmp_path / "=1+1\n\x1b[31m\udcff", "lrcn")
    _, _, line = stair("list", ".", run.folder.name).out.splitlines()
    assert line.startswith(r"=1+1\n\x1b[31m\udcff  finished")
    assert list(listed(".", "State")) == [r"'=1+1\n\x1b[31m\udcff"]


def test_drops_that_moved_with_the_epochs_are_no_change(data, tmp_path):
    arguments = [
        each for each in training("lrcn-small", data, tmp_path / "run", epochs=1) if "lr_drops" not in str(each)
    ]
    stair(*arguments)
    ((changes,),) = listed(tmp_path, "Changed settings").values()
    assert "epochs=1" in changes and "lr_drops" not in changes


def test_the_folder_runs_is_the_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "'runs' does not exist" in stair("list", status=2).err
    make_run(tmp_path / "runs/first", "lrcn")
    assert "runs/first" in stair("list").out


def test_a_folder_without_runs_is_an_error(tmp_path):
    assert "holds no runs" in stair("list", tmp_path, status=1).err


def test_it_starts_without_the_heavy_libraries(tmp_path):
    make_run(tmp_path / "r", "two-stream")
    command = [sys.executable, "-X", "importtime", "-m", "stair", "list", tmp_path]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in imported and not imported & {"chainer", "numba", "matplotlib", "scipy", "av"}
