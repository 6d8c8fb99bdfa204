"""Each fault ends the job at once, names its cause, leaves no process, and spares the last snapshot."""

import os
import resource
import shutil
import signal

import numpy as np
import pytest

from stair_core.runs.archive import open_archive
from stair_core.runs.folder import Run
from tests.support.commands import Job, curve, stair, training, weights

RESNET = "resnet3d-small"


def start(data, tmp_path, *options, epochs=10**5, **popen):
    """A job that has saved a snapshot, and is far from its end."""
    run = Run(tmp_path / "run")
    job = Job(training(RESNET, data, run.folder, *options, epochs=epochs), tmp_path / "output", **popen)
    assert job.wait_for(run.snapshot_path.exists), job.output
    return job, run


def saved_position(run):
    with open_archive(run.snapshot_path, "snapshot") as (header, arrays):
        assert all(np.isfinite(array).all() for array in arrays.values())
        return header["position"]


def started_with(job, text):
    return [child for child in job.children() if "python" in child.name() and text in " ".join(child.cmdline())]


@pytest.mark.parametrize(
    ("ranks", "number", "whole_group"),
    [(1, signal.SIGINT, True), (1, signal.SIGTERM, True), (2, signal.SIGINT, True), (2, signal.SIGTERM, False)],
)
def test_a_stop_signal_saves_the_very_step(data, tmp_path, ranks, number, whole_group):
    job, run = start(data, tmp_path, f"--ranks={ranks}", start_new_session=True)
    (os.killpg if whole_group else os.kill)(job.process.pid, number)
    assert job.end(30) == 1
    position = saved_position(run)
    assert job.output.count(f"stopped and saved after {len(position['log'])} epochs and {position['step']} steps") == 1
    for folder in (run.folder, tmp_path / "whole"):
        stair(*training(RESNET, data, folder, f"--ranks={ranks}", epochs=len(position["log"]) + 2))
    np.testing.assert_equal(weights(run.folder), weights(tmp_path / "whole"))
    assert curve(run.folder)[-2] == pytest.approx(curve(tmp_path / "whole")[-2], rel=1e-12)


@pytest.mark.parametrize(
    ("ranks", "victim", "cause"),
    [
        (1, "spawn_main", "a loader worker was killed"),
        (2, "spawn_main", "a loader worker was killed"),
        (2, "stair_core.parallel.launch", "a process of the job died"),
    ],
)
def test_a_dead_worker_or_rank(data, tmp_path, ranks, victim, cause):
    job, run = start(data, tmp_path, f"--ranks={ranks}", "--workers=1")
    max(started_with(job, victim), key=lambda process: process.pid).kill()
    assert job.end(30) == 1
    assert cause in job.output
    assert saved_position(run)["log"]


def test_a_rank_that_raises(data, tmp_path):
    job, run = start(data, tmp_path, "--ranks=2", "--cache", tmp_path / "cache")
    next((tmp_path / "cache").rglob("*.pack")).unlink()
    assert job.end(30) == 1
    assert "the video or the cache changed" in job.output
    assert saved_position(run)["log"]


def test_a_loss_that_is_not_finite(data, tmp_path):
    settings = {"lr": 1e12, "clip_norm": "none", "warmup": 0}
    assert "NaN or infinite in epoch 1" in stair(*training("lrcn-small", data, tmp_path, **settings), status=1).err
    assert not Run(tmp_path).snapshot_path.exists() and not Run(tmp_path).model_path.exists()
    stair(*training("lrcn-small", data, tmp_path))  # there was nothing to lose, so the folder is free


def test_weights_that_go_bad_later_leave_the_last_snapshot(runs, data, tmp_path, monkeypatch):
    run = Run(shutil.copytree(runs / "lrcn", tmp_path / "run"))
    before = run.snapshot_path.read_bytes()
    monkeypatch.setattr("stair_core.training.updater.learning_rate", lambda *_: np.inf)
    assert "in epoch 3" in stair(*training("lrcn-small", data, run.folder, epochs=5), status=1).err
    assert run.snapshot_path.read_bytes() == before


def test_a_disk_that_takes_no_more(runs, data, tmp_path):
    run = Run(shutil.copytree(runs / "resnet3d", tmp_path / "run"))
    before = run.snapshot_path.read_bytes()

    def limit():  # write() fails part of the way through the snapshot, as on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2,) * 2)

    job = Job(training(RESNET, data, run.folder, "--workers=0", epochs=5), tmp_path / "output", preexec_fn=limit)
    assert job.end() == 1
    assert "File too large" in job.output and "snapshot.npz" in job.output
    assert run.snapshot_path.read_bytes() == before and not list(run.folder.glob("*.partial"))


def test_lack_of_memory(data, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31,) * 2)

    huge = {"size": 512, "frames": 32, "width": 64, "batch_size": 15, "micro_batch": 15}
    job = Job(training(RESNET, data, tmp_path / "run", "--workers=0", **huge), tmp_path / "output", preexec_fn=limit)
    assert job.end() == 1
    assert "out of memory" in job.output and "micro_batch" in job.output
