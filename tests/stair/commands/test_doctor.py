import sys

import numpy as np
import pytest

from stair import cli
from stair.commands import doctor
from stair_core.nn.backend import backend_of


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*options):
        monkeypatch.setattr(sys, "argv", ["stair", "doctor", *options])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_it_lists_versions_and_checks_the_cpu(run):
    status, out, _ = run("--gpus", "none")
    assert status == 0
    assert f"numpy {np.__version__}" in out
    assert "on the CPU" in out and "agree with Chainer's own" in out


def test_a_mismatch_fails(run, monkeypatch):
    monkeypatch.setattr(backend_of(np.empty(0)), "lrn_backward", lambda saved, gy: gy)
    status, out, err = run("--gpus", "none")
    assert status == 1
    assert "LRN disagrees" in err and "agree with" not in out


def test_a_driver_without_cupy_gets_the_install_command(run, monkeypatch):
    monkeypatch.setattr(doctor, "has_driver", lambda: True)
    monkeypatch.setitem(sys.modules, "cupy", None)
    status, out, err = run()
    assert status == 1
    assert "pip install" in err and "NVIDIA driver      found" in out


@pytest.mark.gpu
def test_it_checks_the_gpu_in_both_precisions(run):
    status, out, _ = run()
    assert status == 0
    assert "cuDNN 9." in out and "agree with Chainer's own, in fp32 and fp16" in out
