"""Tiny datasets, and ways to run the command."""

import io
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from types import SimpleNamespace
from unittest import mock

import numpy as np
import psutil

from stair.cli import main
from stair_core.runs.folder import Run
from stair_core.video import write_video

MOTIONS = {"down": (2, 0), "sideways": (0, 2), "up": (-2, 0)}
# Settings that make each small recipe take milliseconds a step.
TINY = {
    "resnet3d-small": {"size": 16, "width": 4, "frames": 4, "frame_step": 1},
    "lrcn-small": {"size": 64, "width": 0.05, "hidden": 8, "frames": 3, "frame_step": 1, "dropout": "0.3,0.3"},
    "spatial-small": {"size": 56, "width": 0.05, "test_positions": 2, "dropout": 0.3},
    "temporal-small": {"size": 56, "width": 0.05, "frames": 2, "frame_step": 1, "test_positions": 2, "flow": "tvl1"},
}


def moving_square(motion, seed):
    rng = np.random.default_rng(seed)
    room = rng.integers(100, size=(8, 10, 3), dtype=np.uint8).repeat(4, 0).repeat(4, 1)
    for t in range(6):
        top, left = np.array([11, 12]) + np.multiply(motion, t)
        frame = room.copy()
        frame[top : top + 10, left : left + 10] = 255
        yield frame


def make_dataset(root, train=5, val=2, motions=MOTIONS, seed=0):
    for part, count in (("train", train), ("val", val)):
        for label, (name, motion) in enumerate(motions.items()):
            for i in range(count):
                frames = moving_square(motion, [seed, len(part), label, i])
                write_video(root / part / name / f"{part}{seed}{label}{i}.mp4", frames, 10)
    return root


def training(recipe, data, out, *options, **settings):
    """The arguments of a tiny `stair train`."""
    settings = {"short_side": 32, "epochs": 2, "lr_drops": "none", "batch_size": 4, **TINY.get(recipe, {}), **settings}
    return ["train", recipe, data, "--out", out, *(f"--set={key}={value}" for key, value in settings.items()), *options]


def stair(*arguments, status=0):
    """Run the command in this process, on the CPU and without workers unless the arguments say otherwise."""
    arguments = list(map(str, arguments))
    if arguments[0] in ("train", "evaluate"):
        arguments[1:1] = ["--gpus=none", "--workers=0"]
    out, err, code = io.StringIO(), io.StringIO(), 0
    with mock.patch("sys.argv", ["stair", *arguments]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as error:
            code = error.code
    assert code == status, err.getvalue()
    return SimpleNamespace(out=out.getvalue(), err=err.getvalue())


class Job:
    """The command in a process of its own, which remembers all its descendants."""

    def __init__(self, arguments, log, launcher=(), **options):
        self.log, self.family = log, set()
        command = [*launcher, sys.executable, "-m", "stair", arguments[0], "--gpus=none", *arguments[1:]]
        with log.open("w") as file:
            self.process = psutil.Popen(list(map(str, command)), stdout=file, stderr=subprocess.STDOUT, **options)

    @property
    def output(self):
        return self.log.read_text()

    def children(self):
        with suppress(psutil.NoSuchProcess):
            self.family |= set(self.process.children(recursive=True))
        return [process for process in self.family if alive(process)]

    def wait_for(self, condition):
        """Returns whether the job is still running."""
        deadline = time.monotonic() + 300
        while self.process.poll() is None and not condition():
            assert time.monotonic() < deadline, self.output
            time.sleep(0.002)
        self.children()
        return self.process.poll() is None

    def end(self, timeout=300):
        """The exit status, once no process of the job is left."""
        self.children()
        try:
            status = self.process.wait(timeout)
            deadline = time.monotonic() + 30
            while self.children():
                assert time.monotonic() < deadline, f"left behind: {self.children()}"
                time.sleep(0.02)
        finally:
            for process in filter(alive, [self.process, *self.family]):
                process.kill()
        assert "Traceback" not in self.output, self.output
        return status


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def weights(folder):
    with np.load(folder / "model.npz") as file:
        return {name: file[name] for name in file if name.startswith("weights/")}


def curve(folder):
    """The log without its timings."""
    timings = ("train_seconds", "data_wait_seconds", "elapsed_time")
    return [{key: value for key, value in entry.items() if key not in timings} for entry in Run(folder).log()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}
