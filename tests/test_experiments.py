"""The real scripts, on a tiny dataset in UCF101's layout."""

import functools
import os
import shutil
import signal
import subprocess
import sysconfig
from pathlib import Path

from stair_core.runs.folder import find_runs

SCRIPTS = Path(__file__).parents[1] / "experiments"


def script(name, **variables):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    variables = os.environ | {"PATH": path} | {key: str(value) for key, value in variables.items()}
    result = subprocess.run([SCRIPTS / f"{name}.sh"], env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def test_the_scripts_share_their_runs_and_write_their_parts(data, tmp_path):
    root, out = tmp_path / "my videos", tmp_path / "my runs"
    for folder in data.glob("*/*"):
        shutil.copytree(folder, root / folder.name, dirs_exist_ok=True)
    names = sorted(f"{video.parent.name}/{video.name}" for video in root.glob("*/*"))
    (root / "classInd.txt").write_text("1 down\n2 sideways\n3 up\n")
    (root / "testlist01.txt").write_text("\n".join(names[::3]))
    (root / "trainlist01.txt").write_text("\n".join(name for name in names if name not in names[::3]))
    variables = {"DATA": root, "OUT": out, "SMALL": 1, "GPUS": "none", "SET": "epochs=1 short_side=32"}

    assert "Table 6" in script("all", **variables).stdout
    models = {run.folder.name: run.model_path.stat().st_mtime_ns for run in find_runs(out)}
    assert set(models) == {"lrcn", "spatial", "temporal", "two-stream", "resnet3d-16", "resnet3d-30", "resnet3d-60"}
    assert [run.record()["recipe"]["frames"] for run in find_runs(out) if "resnet" in run.folder.name] == [16, 30, 60]
    for name in ("figure6", "figure7", "table4", "table5", "table6"):
        shutil.rmtree(out / "report")
        assert "training " not in script(name, **variables).stderr.replace("training videos", "")
        assert {path.stem for path in (out / "report").iterdir()} == {name}


def test_all_gives_each_gpu_runs_of_its_own(tmp_path):
    recorder = tmp_path / "stair"
    recorder.write_text(f'#!/bin/sh\necho "$@" >> "{tmp_path}/calls"\n')
    recorder.chmod(0o755)
    script("all", PATH=f"{tmp_path}:{os.environ['PATH']}", DATA="d", OUT="o", GPUS="0-2,5", SPLITS="1 2")
    calls = [line.split() for line in (tmp_path / "calls").read_text().splitlines()]
    assert [call[0] for call in calls] == ["prepare", *["train"] * 12, "fuse", "fuse", "report"]
    assert sorted(call[-1] for call in calls[1:13]) == sorted("0125" * 3)
    assert len({call[call.index("--out") + 1] for call in calls[1:13]}) == 12


def test_ctrl_c_while_all_fills_the_cache_starts_no_training(tmp_path):
    stand_in = tmp_path / "stair"  # like the real one, it answers the terminal's signal with status 1
    stand_in.write_text(
        f'#!/bin/sh\necho "$1" >> "{tmp_path}/calls"\ntrap "exit 1" INT\n[ $1 != prepare ] || kill -INT 0\n'
    )
    stand_in.chmod(0o755)
    variables = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "DATA": "d", "SPLITS": "1"}
    default_action = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    result = subprocess.run([SCRIPTS / "all.sh"], env=variables, start_new_session=True, preexec_fn=default_action)
    assert (result.returncode, (tmp_path / "calls").read_text()) == (1, "prepare\n")
