"""Under Slurm, which is played by its variables and a stand-in for srun."""

import os
import sysconfig
from pathlib import Path

import pytest

from stair_core.errors import StairError
from stair_core.parallel import devices
from stair_core.parallel.devices import Resources
from stair_core.parallel.launch import take_share
from stair_core.place import on_machine, outer_job
from tests.support.commands import Job, training
from tests.support.simulated import needs_simulator, python, reports

MPIEXEC = Path(sysconfig.get_path("scripts"), "mpiexec")


def srun(rank, size, local=None, counts=None, machine=0):
    names = "PROCID", "STEP_NUM_TASKS", "LOCALID", "STEP_TASKS_PER_NODE", "NODEID"
    values = rank, size, rank if local is None else local, counts or size, machine
    return {f"SLURM_{name}": str(value) for name, value in zip(names, values, strict=True)}


@pytest.fixture
def variables(monkeypatch):
    return lambda values: monkeypatch.setattr(os, "environ", os.environ | values)


@pytest.mark.parametrize(
    ("values", "job", "local"),
    [
        ({}, None, (0, 1)),
        (srun(9, 20, 1, "8(x2),4", machine=1), (9, 20), (1, 8)),
        (srun(19, 20, 3, "8(x2),4", machine=2), (19, 20), (3, 4)),
        (srun(0, 4) | {"SLURM_PTY_PORT": "1"}, None, (0, 4)),
        (srun(0, 4) | {"SLURM_PTY_PORT": "1", "PMI_RANK": "1", "PMI_SIZE": "2"}, (1, 2), (0, 4)),
        (
            srun(0, 4) | {"PMI_RANK": "1", "PMI_SIZE": "2", "MPI_LOCALRANKID": "1", "MPI_LOCALNRANKS": "2"},
            (1, 2),
            (1, 2),
        ),
    ],
)
def test_a_process_finds_its_place(variables, monkeypatch, values, job, local):
    variables(values)
    monkeypatch.setattr(os, "isatty", lambda _: False)
    assert (outer_job(), on_machine()) == (job, local)


def test_a_command_typed_into_a_shell_of_srun_does_all_its_work(variables, monkeypatch):
    variables(srun(0, 4) | {"SLURM_PTY_PORT": "1", "PMI_RANK": "0", "PMI_SIZE": "4"})
    monkeypatch.setattr(os, "isatty", lambda _: True)
    assert take_share(range(10), Resources((0,))) == (range(10), Resources((0,)))


def test_each_task_takes_its_own_videos_and_gpu_and_says_so(variables, monkeypatch, capsys):
    variables(srun(5, 8, 1, "4(x2)", machine=1))
    videos, resources = take_share(range(20), Resources((2, 3, 4, 5)))
    assert (list(videos), resources.gpus) == ([5, 13], (3,))
    assert capsys.readouterr().err == "Task 5 of 8 takes 2 of 20 videos, on GPU 3.\n"
    monkeypatch.setattr(devices, "gpu_count", lambda: 4)
    with pytest.raises(StairError, match="--gpus 0-3"):
        take_share(range(20), Resources((0,)))


def test_ranks_start_on_this_machine_whatever_the_allocation(data, tmp_path):
    (tmp_path / "srun").write_text(f'#!/bin/sh\ntouch "{tmp_path}/called"\nexit 1\n')
    (tmp_path / "srun").chmod(0o755)
    allocation = {"SLURM_JOBID": "1", "SLURM_NODELIST": "localhost", "SLURM_NNODES": "1", "SLURM_TASKS_PER_NODE": "1"}
    variables = os.environ | allocation | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    arguments = training("lrcn-small", data, tmp_path / "run", "--ranks=2", "--workers=0", epochs=1)
    job = Job(arguments, tmp_path / "output", env=variables)
    assert job.end() == 0, job.output
    assert not (tmp_path / "called").exists()


@needs_simulator
@pytest.mark.parametrize("command", ["prepare --flow=tvl1 --cache", "flow --out"])
def test_the_second_task_computes_flow_on_the_second_gpu(data, tmp_path, command):
    arguments = "-m", "stair", *command.split(), tmp_path / "out", data, "--gpus=0-1", "--workers=1"
    err = python(*arguments, FAKEGPU="null", FAKEGPU_COUNT=2, FAKEGPU_REPORT=tmp_path, **srun(1, 2)).err
    assert "takes 10 of 21 videos, on GPU 1" in err
    assert [gpu for report in reports(tmp_path) for gpu, peak in report["peak bytes"].items() if peak] == ["1"]


@needs_simulator
def test_two_ranks_cannot_share_a_gpu(data, tmp_path):
    arguments = training("lrcn-small", data, tmp_path / "run", "--gpus=0")
    err = python("-m", "stair", *arguments, launcher=[MPIEXEC, "-n", 2], status=1, FAKEGPU_COUNT=1).err
    assert err.count("2 processes on this machine share a GPU") == 1
    assert not (tmp_path / "run").exists()


@pytest.mark.gpu
@pytest.mark.parametrize("fault", ["raises", "adds nothing"])
def test_an_exchange_that_fails_is_named(fault):
    script = f"""
import chainermn.communicators.pure_nccl_communicator as nccl, stair_core.errors, stair_core.parallel.exchange
from mpi4py import MPI
def exchange(self, link):
    link.b.grad[...] = 0
    if {fault == "raises"}:
        raise RuntimeError("NCCL_ERROR_SYSTEM_ERROR")
nccl.PureNcclCommunicator.multi_node_mean_grad = exchange
with stair_core.errors.exit_on_error():
    stair_core.parallel.exchange.connect_gpus(MPI.COMM_WORLD)
"""
    message = "NCCL_ERROR_SYSTEM_ERROR" if fault == "raises" else "exchange wrong gradients"
    assert message in python("-c", script, status=1).err
