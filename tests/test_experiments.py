"""The real scripts, on a tiny dataset in UCF101's layout."""

import os
import re
import shutil
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest

from stair.training import experiments
from stair.training.data import DataChoice
from stair_core.runs.folder import Run, find_runs
from tests.support.commands import Job, stair
from tests.support.simulated import needs_simulator

SCRIPTS = Path(__file__).parents[1] / "experiments"
QUICK = "epochs=1 short_side=32"


def script(name, status=0, **variables):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    variables = os.environ | {"PATH": path} | {key: str(value) for key, value in variables.items()}
    result = subprocess.run([SCRIPTS / f"{name}.sh"], env=variables, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result


def test_the_scripts_share_their_runs_and_write_their_parts(data, tmp_path):
    root, out = tmp_path / "my videos", tmp_path / "my runs"
    for folder in data.glob("*/*"):
        shutil.copytree(folder, root / folder.name, dirs_exist_ok=True)
    names = sorted(f"{video.parent.name}/{video.name}" for video in root.glob("*/*"))
    (root / "classInd.txt").write_text("1 down\n2 sideways\n3 up\n")
    (root / "testlist01.txt").write_text("\n".join(names[::3]))
    (root / "trainlist01.txt").write_text("\n".join(name for name in names if name not in names[::3]))
    variables = {"DATA": root, "OUT": out, "SMALL": 1, "GPUS": "none", "SET": f"{QUICK} flow=tvl1"}

    assert "Table 6" in script("all", **variables).stdout
    models = {run.folder.name: run.model_path.stat().st_mtime_ns for run in find_runs(out)}
    assert set(models) == {"lrcn", "spatial", "temporal", "two-stream", "resnet3d-16", "resnet3d-30", "resnet3d-60"}
    assert [run.record().recipe["frames"] for run in find_runs(out) if "resnet" in run.folder.name] == [16, 30, 60]
    for name in ("figure6", "figure7", "table4", "table5", "table6"):
        shutil.rmtree(out / "report")
        assert "training " not in script(name, **variables).stderr.replace("training videos", "")
        assert {path.stem for path in (out / "report").glob("[!.]*")} == {name}


def test_a_setting_goes_to_the_recipes_that_have_it_and_each_seed_gets_its_own_runs():
    repeats = experiments.repeats(Path("o"), DataChoice(Path("d")), [1, 2], [0, 7], {"flow": "tvl1", "epochs": "3"})
    runs = {str(run.run.folder): run for run in experiments.plan(repeats, ["figure6"], small=False)}
    folders = "split1", "split2", "split1-seed7", "split2-seed7"
    assert list(runs) == [f"o/{folder}/{name}" for name in ("temporal", "spatial") for folder in folders]
    assert runs["o/split2-seed7/temporal"].settings == {"flow": "tvl1", "epochs": "3", "seed": 7}
    assert runs["o/split2/spatial"].settings == {"epochs": "3", "seed": 0}
    assert runs["o/split2/spatial"].data.split == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--set=flwo=tvl1", "no recipe has the setting 'flwo'"),
        ("--set=flow=sideways", "flow=sideways"),
        ("--set=seed=1 --seed=2", "not both"),
        ("--only=table9", "table6; not 'table9'"),
    ],
)
def test_a_mistake_shows_before_the_first_run(data, tmp_path, options, message):
    assert message in stair("reproduce", data, "--out", tmp_path, "--gpus=none", *options.split(), status=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("cards", "extras"),
    [
        ("580.65, 6.1", "cuda12"),
        ("580.65, 9.0", "cuda13"),
        ("570.1, 9.0", "cuda12"),
        ("590.1, 12.0\n590.1, 7.0", "cuda12"),
    ],
)
def test_the_wheels_suit_the_driver_and_the_oldest_card(tmp_path, cards, extras):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{cards}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    command = f'PATH="{tmp_path}:$PATH"; source "{SCRIPTS}/setup.sh"; gpu_extras'
    assert subprocess.check_output(["bash", "-c", command], text=True) == f"{extras},mpi\n"


@needs_simulator
def test_each_free_gpu_takes_the_next_run_and_a_failure_stops_no_other(data, tmp_path):
    variables = {"DATA": data, "OUT": tmp_path, "SMALL": 1, "SET": QUICK, "GPUS": "0-2", "FAKEGPU_COUNT": 3}
    (tmp_path / "split1-seed1").mkdir()
    (tmp_path / "split1-seed1/resnet3d-30").symlink_to(os.devnull)
    output = script("figure7", status=1, SEEDS="0 1", FAKEGPU="null", **variables).stderr
    assert re.findall(r"starts on GPU ([\d, ]+)", output) == ["0, 1", "2"]
    assert "1 of 2 runs failed" in output and Run(tmp_path / "split1/resnet3d-30").finished


@needs_simulator
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill"])
def test_a_signal_ends_every_run_and_starts_no_more(data, tmp_path, number):
    settings = (f"--set={setting}" for setting in f"{QUICK} epochs=100000".split())
    arguments = [
        "reproduce",
        data,
        "--out",
        tmp_path,
        "--only=table5",
        "--small",
        "--gpus=0-1",
        "--workers=0",
        *settings,
    ]
    job = Job(arguments, tmp_path / "output", env=os.environ | {"FAKEGPU": "null", "FAKEGPU_COUNT": "2"})
    runs = [Run(tmp_path / f"split1/resnet3d-{frames}") for frames in (60, 30, 16)]
    assert job.wait_for(lambda: all(run.snapshot_path.exists() for run in runs[:2])), job.output
    job.process.send_signal(number)
    assert job.end() == (1 if number == signal.SIGINT else -number)
    assert not runs[2].folder.exists()
    if number == signal.SIGINT:
        assert all("stopped and saved" in (tmp_path / f"split1/{run.folder.name}.log").read_text() for run in runs[:2])
