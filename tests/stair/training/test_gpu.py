"""The whole path on a GPU, against the CPU's runs."""

import ctypes
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

import stair as library
from stair_core.errors import StairError
from stair_core.parallel.devices import gpu_count
from stair_core.runs.folder import Run
from tests.support.commands import TINY, curve, stair, training
from tests.support.simulated import SIMULATED, needs_simulator, python, reports

pytestmark = pytest.mark.gpu

CALM = {"lr": 0.003}  # so that rounding is not blown up into another run
# At 16 pixels the last batch norm would see only three or four values, which blows rounding up at any rate.
RESNET = {"size": 40, "frames": 2, "frame_step": 1, "batch_size": 5}
RECIPES = {recipe: {} for recipe in TINY} | {f"{name}3d-small": RESNET for name in ("resnet", "resnext", "wide-resnet")}


def assert_close_runs(folder, reference, tolerance):
    for ours, theirs in zip(curve(folder), curve(reference), strict=True):
        for key in ("main/loss", "validation/main/loss"):
            assert ours[key] == pytest.approx(theirs[key], rel=tolerance)
    assert Run(folder).scores().probabilities == pytest.approx(Run(reference).scores().probabilities, abs=tolerance)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_resumed_run_follows_the_cpus_and_predicts_what_it_stored(data, tmp_path, recipe):
    settings = CALM | RECIPES[recipe]
    stair(*training(recipe, data, tmp_path / "cpu", **settings))
    for precision in ("fp32", "fp16"):
        run, options = tmp_path / precision, ("--gpus=0", "--cache", tmp_path / "cache")
        for epochs in (1, 2):
            stair(*training(recipe, data, run, *options, epochs=epochs, precision=precision, **settings))
        assert_close_runs(run, tmp_path / "cpu", 0.03)
        scores = Run(run).scores()
        for gpus, tolerance in (("0", 1e-3), ("none", 0.02)):
            top = json.loads(stair("predict", run, data / scores.ids[0], "--json", "--gpus", gpus).out)["top"]
            predicted = {entry["label"]: entry["probability"] for entry in top}
            assert [predicted[name] for name in scores.classes] == pytest.approx(scores.probabilities[0], abs=tolerance)


def test_a_fault_in_fp16_stops_only_fp16_and_before_the_cache_is_filled(data, tmp_path, monkeypatch):
    from stair_core.nn import check

    def only_fp32(device, dtype):
        if dtype is np.float16:
            raise StairError("half is wrong")

    monkeypatch.setattr(check, "check_layers", only_fp32)
    check.check_gpu.cache_clear()

    def train(name, status=0, **settings):
        options = "--gpus=0", "--cache", tmp_path / "cache"
        return stair(*training("lrcn-small", data, tmp_path / name, *options, epochs=1, **settings), status=status)

    assert "half is wrong" in train("half", 1, precision="fp16").err
    assert not (tmp_path / "cache").exists()
    train("single")
    check.check_gpu.cache_clear()
    check.check_gpu(0, "stock", "fp16")


def test_stock_layers_train_without_cudnn(data, tmp_path, monkeypatch):
    monkeypatch.setattr("stair_core.nn.gpu.cudnn.library", None)
    for gpus in ("0", "none"):
        settings = CALM | RESNET | {"epochs": 1, "layers": "stock"}
        stair(*training("resnet3d-small", data, tmp_path / gpus, "--gpus", gpus, **settings))
    assert_close_runs(tmp_path / "0", tmp_path / "none", 0.01)


@pytest.fixture
def two_gpus():
    if gpu_count() < 2:
        pytest.skip("needs two GPUs")


def test_two_gpus_train_as_two_cpu_processes_do(data, tmp_path, two_gpus):
    stair(*training("resnet3d-small", data, tmp_path / "cpu", "--ranks=2", **CALM, **RESNET))
    stair(*training("resnet3d-small", data, tmp_path / "gpu", "--gpus=0-1", **CALM, **RESNET))
    assert_close_runs(tmp_path / "gpu", tmp_path / "cpu", 0.01)


@needs_simulator
def test_each_rank_holds_its_own_gpu_and_the_parent_none(data, tmp_path):
    arguments = training("lrcn-small", data, tmp_path / "run", "--gpus=1,2", "--workers=0", epochs=1)
    python("-m", "stair", *arguments, FAKEGPU="null", FAKEGPU_COUNT=3, FAKEGPU_REPORT=tmp_path)
    held = sorted((list(report["peak bytes"]), report.get("all-reduces", 0)) for report in reports(tmp_path))
    # Each GPU has a process that tries the exchange before the cache is filled, and one that then takes four steps.
    assert held == [([], 0), (["1"], 1), (["1"], 5), (["2"], 1), (["2"], 5)]


def test_a_model_on_the_second_gpu_runs_from_any_thread(data, runs, two_gpus):
    import cupy

    video = data / Run(runs / "lrcn").scores().ids[0]
    on_gpu, on_cpu = library.load(runs / "lrcn", gpu=1), library.load(runs / "lrcn")
    assert (cupy.cuda.Device().id, on_gpu.link.device.name) == (0, "@cupy:1")
    with ThreadPoolExecutor(1) as pool:
        predicted = pool.submit(on_gpu.predict, video).result()
    assert predicted.probabilities == pytest.approx(on_cpu.predict(video).probabilities, abs=1e-3)


def test_a_gpu_that_is_not_there_is_named(runs):
    with pytest.raises(StairError, match="no GPU 99"):
        library.load(runs / "lrcn", gpu=99)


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
    plan = [(i, [Request(video.id, 7 * i + j) for j, video in enumerate(prepared.dataset.train)]) for i in range(16)]
    with Loader(recipe, prepared.open_source, 64, 15, World(Resources(workers=0))) as loader:
        expected = [batch.pixels.copy() for _, batch in loader.load(plan)]
    ballast, copies = cupy.ones(1 if SIMULATED else 2**28, np.float32), []
    with Loader(recipe, prepared.open_source, 64, 15, World(Resources((0,), workers=2))) as loader:
        assert loader.uploader.pinned
        for _, batch in loader.load(plan):
            for _ in range(30):
                ballast += 1
            copies.append(batch.pixels.copy())
    np.testing.assert_equal([copy.get() for copy in copies], expected)


def test_buffers_that_cannot_be_pinned_are_still_copied(monkeypatch, capsys):
    import cupy

    from stair_core.loading.transfer import Uploader

    def refuse(*_):
        raise cupy.cuda.runtime.CUDARuntimeError(1)

    monkeypatch.setattr(cupy.cuda.runtime, "hostRegister", refuse)
    memory = (ctypes.c_uint8 * 4)(3, 1, 4, 1)
    with closing(Uploader(memory)) as uploader:
        assert uploader.upload(0, [np.frombuffer(memory, np.uint8)])[0].tolist() == [3, 1, 4, 1]
    assert "--shm-size" in capsys.readouterr().err
