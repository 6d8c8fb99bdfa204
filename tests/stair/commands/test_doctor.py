import re
import sys

import numpy as np
import pytest

from stair import cli
from stair.commands import doctor
from stair_core.errors import StairError
from stair_core.nn import check
from stair_core.nn.backend import backend_of
from tests.support.simulated import GTX_1080_TI, needs_simulator, python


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
def test_it_checks_the_gpu_in_both_precisions_and_flow(run):
    status, out, _ = run()
    assert status == 0
    assert "cuDNN              9." in out
    assert (out.count("agree with Chainer's own"), out.count("agrees with the CPU's")) == (2, 5)


@pytest.mark.gpu
def test_it_goes_on_past_a_check_that_fails(run, monkeypatch):
    def only_fp32(device, dtype):
        if dtype is np.float16:
            raise StairError("half is wrong")

    monkeypatch.setattr(check, "check_layers", only_fp32)
    monkeypatch.setattr(check, "check_gpu", check.check_gpu.__wrapped__)
    status, out, err = run()
    assert (status, out.count("FAILED"), err) == (1, 1, "error: half is wrong\n")
    assert "fp16   FAILED" in out and "flow, brox" in out


@needs_simulator
def test_it_tries_the_exchange_between_gpus():
    assert "2 GPUs averaged a gradient" in python("-m", "stair", "doctor", "--gpus=0-1", FAKEGPU_COUNT=2).out


@needs_simulator
def test_wheels_that_cannot_run_on_the_card_are_named_with_the_way_out():
    err = python("-m", "stair", "doctor", status=1, FAKEGPU_CUDA=13050, **GTX_1080_TI).err
    assert re.search(r"GTX 1080 Ti.*too old for CUDA 13.*pip uninstall cupy-cuda13x.*\[cuda12\]", err)
