"""Any number of processes gives the result of one."""

import shutil
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from stair_core.runs.folder import Run
from tests.support.commands import Job, curve, stair, training, weights

MPIEXEC = Path(sysconfig.get_path("scripts"), "mpiexec")


def assert_same_run(folder, reference):
    for name, array in weights(reference).items():
        np.testing.assert_allclose(weights(folder)[name], array, atol=2e-6, err_msg=name)
    for ours, theirs in zip(curve(folder), curve(reference), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-5)


@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_a_net_without_batch_norm_ends_at_the_same_weights(runs, data, tmp_path, ranks):
    # Batches of 4 and 3, so that some ranks have more views than others, and some have none.
    stair(*training("lrcn-small", data, tmp_path, f"--ranks={ranks}"))
    assert_same_run(tmp_path, runs / "lrcn")
    assert np.abs(weights(tmp_path)["weights/cnn/conv1/b"]).max() > 1e-4  # they started at zero


def test_the_command_joins_an_outer_mpiexec_and_shares_the_caching(data, tmp_path):
    arguments = training("temporal-small", data, tmp_path / "run", "--cache", tmp_path / "cache")
    job = Job(arguments, tmp_path / "output", launcher=[MPIEXEC, "-n", 2])
    assert job.end() == 0, job.output
    stair(*training("temporal-small", data, tmp_path / "launched", "--ranks=2"))
    np.testing.assert_equal(weights(tmp_path / "run"), weights(tmp_path / "launched"))
    assert job.output.count("validation videos scored") == 1
    assert "11/11 videos" in job.output and "21/21" not in job.output


def test_evaluation_is_the_same_in_three_processes(runs, tmp_path):
    copy = shutil.copytree(runs / "resnet3d", tmp_path / "run")
    stair("evaluate", copy, "--ranks=3", "--out", tmp_path / "again")
    assert (Run(tmp_path / "again").scores().probabilities == Run(copy).scores().probabilities).all()
    assert Run(tmp_path / "again").metrics() == Run(copy).metrics()


def test_a_frozen_trunk_trains_the_same_and_resumes_with_another_number_of_processes(runs, data, tmp_path):
    start = "--init", runs / "resnet3d"
    stair(*training("resnet3d-small", data, tmp_path / "one", *start, train_trunk=False))
    stair(*training("resnet3d-small", data, tmp_path / "two", *start, "--ranks=2", train_trunk=False, epochs=1))
    stair(*training("resnet3d-small", data, tmp_path / "two", *start, train_trunk=False))
    assert_same_run(tmp_path / "two", tmp_path / "one")
