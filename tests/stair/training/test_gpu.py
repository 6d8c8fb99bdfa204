"""The whole path on a GPU, against the CPU's runs."""

import json
import subprocess
import sys

import numpy as np
import pytest

from stair_core.runs.folder import Run
from tests.support.commands import TINY, curve, stair, training, weights

pytestmark = pytest.mark.gpu

# One process as a job of one rank: that runs NCCL and the kernels that pack gradients, with a single GPU.
ONE_RANK = """
import stair.cli, stair_core.place, stair_core.parallel.world
stair_core.parallel.world.outer_job = lambda: stair_core.place.Place(0, 1)
stair.cli.main()
"""


def assert_close_runs(folder, reference, tolerance):
    for ours, theirs in zip(curve(folder), curve(reference), strict=True):
        for key in ("main/loss", "validation/main/loss"):
            assert ours[key] == pytest.approx(theirs[key], rel=tolerance)
    assert Run(folder).scores().probabilities == pytest.approx(Run(reference).scores().probabilities, abs=tolerance)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("recipe", TINY)
def test_a_resumed_run_follows_the_cpus_and_predicts_what_it_stored(data, tmp_path, recipe, precision):
    calm = {"lr": 0.003}  # so that rounding is not blown up into another run
    stair(*training(recipe, data, tmp_path / "cpu", **calm))
    for epochs in (1, 2):
        options = "--gpus=0", "--workers=2", "--cache", tmp_path / "cache"
        stair(*training(recipe, data, tmp_path / "gpu", *options, epochs=epochs, precision=precision, **calm))
    assert_close_runs(tmp_path / "gpu", tmp_path / "cpu", 0.03)
    scores = Run(tmp_path / "gpu").scores()
    for gpus, tolerance in (("0", 1e-3), ("none", 0.02)):
        top = json.loads(stair("predict", tmp_path / "gpu", data / scores.ids[0], "--json", "--gpus", gpus).out)["top"]
        predicted = {entry["label"]: entry["probability"] for entry in top}
        assert [predicted[name] for name in scores.classes] == pytest.approx(scores.probabilities[0], abs=tolerance)


def test_nccl_with_one_rank_changes_nothing(data, tmp_path):
    arguments = training("resnet3d-small", data, tmp_path / "nccl", "--gpus=0", "--workers=1", lr=0.003)
    result = subprocess.run([sys.executable, "-c", ONE_RANK, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    stair(*training("resnet3d-small", data, tmp_path / "plain", "--gpus=0", lr=0.003))
    assert_close_runs(tmp_path / "nccl", tmp_path / "plain", 0.01)
    np.testing.assert_allclose(*(weights(tmp_path / run)["weights/fc/W"] for run in ("nccl", "plain")), atol=1e-4)


def test_the_pinned_ring_delivers_every_batch_while_the_device_lags(data):
    import cupy

    from stair.catalogue import RECIPES
    from stair.training.data import DataChoice, make_ready
    from stair_core.cache.store import Cache
    from stair_core.loading.loader import Loader, Request
    from stair_core.parallel.devices import Resources
    from stair_core.parallel.world import World

    recipe = RECIPES["resnet3d-small"]
    prepared = make_ready(
        DataChoice(data).open(recipe.kind), recipe.kind, [recipe.input.stream], Cache(), World(Resources())
    )
    plan = [(i, [Request(video.id, 7 * i + j) for j, video in enumerate(prepared.dataset.train)]) for i in range(40)]
    with Loader(recipe, prepared.open_source, 64, 15, World(Resources(workers=0))) as loader:
        expected = [batch.pixels.copy() for _, batch in loader.load(plan)]
    ballast, copies = cupy.ones(2**28, np.float32), []
    with Loader(recipe, prepared.open_source, 64, 15, World(Resources((0,), workers=4))) as loader:
        assert loader.uploader.pinned
        for _, batch in loader.load(plan):
            for _ in range(30):
                ballast += 1
            copies.append(batch.pixels.copy())
    np.testing.assert_equal([copy.get() for copy in copies], expected)
