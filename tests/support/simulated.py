"""For tests that need the simulated GPU, and not just any: to describe a machine, or to break it."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

SIMULATED = bool(os.environ.get("FAKEGPU"))
GTX_1080_TI, A100, H100 = ({"FAKEGPU_CC": cc, "FAKEGPU_GB": gb} for cc, gb in ((61, 11), (80, 80), (90, 80)))


def needs_simulator(test):
    return pytest.mark.gpu(pytest.mark.skipif(not SIMULATED, reason="needs tests/simulated_gpu/run")(test))


def python(*arguments, status=0, launcher=(), **variables):
    """Run Python on the machine that the variables describe."""
    command = [str(part) for part in (*launcher, sys.executable, *arguments)]
    variables = os.environ | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return SimpleNamespace(out=result.stdout, err=result.stderr)


def call(function, *arguments, **variables):
    """The result of a test module's function on that machine. Arguments and result go through JSON."""
    script = "import json, runpy, sys; f = runpy.run_path(sys.argv[1])[sys.argv[2]]; "
    script += "print(json.dumps(f(*json.loads(sys.argv[3]))))"
    where = function.__code__.co_filename, function.__name__
    return json.loads(python("-c", script, *where, json.dumps(arguments), **variables).out.splitlines()[-1])


def reports(folder):
    """What the processes left in FAKEGPU_REPORT."""
    return [json.loads(path.read_text()) for path in folder.glob("*.json")]
