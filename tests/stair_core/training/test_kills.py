"""kill -9 at any moment loses nothing: the same command ends where an unbroken run does."""

import itertools
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

from stair_core.runs.folder import Run
from tests.support.commands import Job, curve, make_dataset, training, weights
from tests.support.events import assert_events_are_the_log

KILLS = 20
# With batch norm, a rate drop, and a plateau rule that is quick to act.
SETTINGS = {"epochs": 40, "lr_drops": 2, "patience": 3, "lr": 0.05}


def moments(run, cache):
    """Conditions to wait for, in the order in which a run meets them. A random delay follows some."""

    def writing(size):
        def met():
            try:
                return any(path.stat().st_size > size for path in run.folder.glob(".*.partial") if path not in stale)
            except FileNotFoundError:
                return False

        stale = set(run.folder.glob(".*.partial"))
        return met

    def caching():
        before = len(list(cache.rglob("*.pack")))
        return lambda: len(list(cache.rglob("*.pack"))) > before

    def new_epoch():
        before = run.log_path.exists() and run.log_path.stat().st_mtime_ns
        done = len(run.log())
        return lambda: run.log_path.exists() and run.log_path.stat().st_mtime_ns != before and len(run.log()) > done

    for _ in range(3):
        yield "caching", caching(), 0.01
    for _ in range((KILLS - 4) // 2):
        yield "in a step or a validation", new_epoch(), 0.05
        yield "saving", writing(30_000), 0
    yield "testing", run.model_path.exists, 0


@pytest.mark.parametrize("ranks", [1, 2])
def test_twenty_kills_change_no_bit(tmp_path, ranks):
    data, rng = make_dataset(tmp_path / "data", train=4, val=8), np.random.default_rng(ranks)

    def start(name):
        options = "--cache", tmp_path / f"{name}-cache", f"--ranks={ranks}", "--workers=0"
        return Job(training("resnet3d-small", data, tmp_path / name, *options, **SETTINGS), tmp_path / "output")

    assert start("whole").end() == 0
    run = Run(tmp_path / "killed")
    for moment, condition, delay in moments(run, tmp_path / "killed-cache"):
        job = start("killed")
        assert job.wait_for(condition), f"it ended before it could be killed {moment}: {job.output}"
        time.sleep(rng.uniform(0, delay))
        # Half the time the whole job dies at once, as in a power cut; otherwise only the process that the user started.
        for process in [job.process, *(job.children() if rng.random() < 0.5 else ())]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert job.end() != 0
    assert start("killed").end() == 0

    np.testing.assert_equal(weights(run.folder), weights(tmp_path / "whole"))
    for ours, theirs in zip(curve(run.folder), curve(tmp_path / "whole"), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-12)
    assert run.metrics() == Run(tmp_path / "whole").metrics()
    assert_events_are_the_log(run)
    drops = [b["epoch"] for a, b in itertools.pairwise(run.log()) if b["lr"] < a["lr"]]
    assert drops[0] == 3 and len(drops) > 1
    assert not list(run.folder.rglob("*.partial"))
