import os
import re
import signal
from pathlib import Path

from stair_core.runs.folder import Run
from tests.support.commands import Job, training

# Holds a worker inside its imports, long before it could set a handler, until the signal has been sent.
SLOW_START = """
import os, sys, time
if "--multiprocessing-fork" in sys.orig_argv:
    open(os.path.join(os.path.dirname(__file__), "starting"), "w").close()
    while not os.path.exists(os.path.join(os.path.dirname(__file__), "signalled")):
        time.sleep(0.01)
"""


def test_ctrl_c_while_a_loader_worker_starts_saves_a_snapshot(data, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SLOW_START)
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", ".")])}
    run = Run(tmp_path / "run")
    arguments = training("lrcn-small", data, run.folder, "--workers=1", epochs=1000)
    job = Job(arguments, tmp_path / "output", env=variables, process_group=0)
    conditions = (tmp_path / "starting").exists, run.log_path.exists, lambda: handles_sigterm(job.process.pid)
    assert all(job.wait_for(condition) for condition in conditions), job.output
    os.killpg(job.process.pid, signal.SIGINT)
    (tmp_path / "signalled").touch()
    assert job.end() == 1
    assert "worker" not in job.output and run.snapshot_path.exists(), job.output


def handles_sigterm(pid):
    """The trainer does so from its first step."""
    caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1]
    return int(caught, 16) >> signal.SIGTERM - 1 & 1
