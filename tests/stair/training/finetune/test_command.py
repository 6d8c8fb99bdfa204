import csv
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stair as library
from stair.catalogue import load_classifier
from stair.report.review import review, write_review
from stair.training import probing
from stair.training.data import DataChoice
from stair.training.finetune import plan_parts
from stair_core import nn
from stair_core.models.network import Network
from stair_core.runs.folder import Run
from stair_core.runs.scores import Scores
from stair_core.training.schedule import balanced_draw
from stair_core.training.updater import Updater
from tests.stair.training.finetune.conftest import TINY, finetuning
from tests.support.commands import contents, make_dataset, stair, training
from tests.support.commands import weights as weights_of


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "run")


def test_it_learns_what_neither_network_can_alone(finished):
    folder, printed = finished
    metrics = Run(folder).metrics()
    assert metrics.video_top1 == 1
    assert max(metrics.alternatives[part].video_top1 for part in ("motion", "appearance")) < 1
    assert load_classifier(folder).networks[1].recipe.flip
    assert "9 of 9 validation videos are right." in printed
    assert "\x1b" not in printed
    assert (folder / "confusion.png").read_bytes().startswith(b"\x89PNG")


def test_the_model_file_alone_predicts_what_was_scored(finished, data, tmp_path):
    recogniser, stored = library.load(shutil.copy(finished[0] / "model.npz", tmp_path)), Run(finished[0]).scores()
    ours = [recogniser.predict(data / video).probabilities for video in stored.ids]
    np.testing.assert_allclose(ours, stored.probabilities, rtol=1e-5)
    (segment,) = recogniser.timeline(data / stored.ids[0])
    assert segment.probability == pytest.approx(stored.probabilities[0].max(), rel=1e-5)


def test_evaluate_gives_the_same_scores(finished, copy):
    stair("evaluate", copy)
    np.testing.assert_allclose(Run(copy).scores().probabilities, Run(finished[0]).scores().probabilities, rtol=1e-6)


def test_the_appearance_network_is_the_pretrained_one(finished, weights):
    import torch
    from safetensors.torch import load_file
    from torch.nn import functional as F

    tensors, link = load_file(weights), load_classifier(finished[0]).networks[0].link

    def unit(x, conv, norm, stride=1):
        kernel = tensors[f"{conv}.weight"]
        statistics = (tensors[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2), *statistics)

    x = np.random.default_rng(0).standard_normal((2, 40, 40, 3), np.float32)
    h = F.max_pool2d(unit(torch.from_numpy(x).permute(0, 3, 1, 2), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage, stride in enumerate((1, 2, 2, 2), 1):
        at = f"layer{stage}.0."
        around = unit(h, f"{at}downsample.0", f"{at}downsample.1", 2) if stage > 1 else h
        h = (unit(unit(h, f"{at}conv1", f"{at}bn1", stride).relu(), f"{at}conv2", f"{at}bn2") + around).relu()
    nn.freeze(link)
    expected = h.mean((2, 3)).numpy() @ link.fc.W.array.T + link.fc.b.array
    np.testing.assert_allclose(link(x.transpose(0, 3, 1, 2)).array, expected, atol=1e-3)


def test_a_broken_off_run_resumes_to_the_same_model(finished, data, weights, tmp_path, monkeypatch):
    update = Updater.update

    def failing(updater):
        if updater.network.recipe.kind == "motion" and updater.iteration == 10:
            raise OSError(28, "No space left on device")
        update(updater)

    with monkeypatch.context() as patch:
        patch.setattr(Updater, "update", failing)
        stair(*finetuning(data, tmp_path, weights), status=1)
    assert "Resuming" in stair(*finetuning(data, tmp_path, weights)).err
    np.testing.assert_equal(weights_of(tmp_path / "motion"), weights_of(finished[0] / "motion"))
    np.testing.assert_array_equal(Run(tmp_path).scores().probabilities, Run(finished[0]).scores().probabilities)


@pytest.mark.parametrize("weight", [0, 2])
def test_another_weight_needs_no_training(copy, data, weights, weight):
    before = contents(copy / "motion") | contents(copy / "appearance")
    stair(*finetuning(data, copy, weights, f"--appearance-weight={weight}"))
    assert contents(copy / "motion") | contents(copy / "appearance") == before
    appearance, motion = (Run(copy / kind).scores().probabilities for kind in ("appearance", "motion"))
    votes = motion * (0.8 * appearance + 0.2 / 3) ** weight
    np.testing.assert_allclose(Run(copy).scores().probabilities, votes / votes.sum(1, keepdims=True), rtol=1e-5)
    assert load_classifier(copy).appearance_weight == weight


def test_siglip_is_the_default_and_what_only_a_resnet_has_chooses_one(finished, data, weights, tmp_path):
    def kind(folder=tmp_path, init=None, **settings):
        return plan_parts(DataChoice(data), Run(folder), init and str(init), settings)[0].preset.kind

    assert kind() == kind(epochs="3", **{"appearance.size": "160"}) == "siglip"
    assert kind(init=weights) == kind(init="timm/resnet50.a1_in1k") == kind(init=finished[0]) == "appearance"
    assert kind(**{"appearance.lr": "0.1"}) == kind(train_trunk="true") == kind(finished[0]) == "appearance"


def test_left_is_told_from_right(weights, tmp_path):
    data = make_dataset(tmp_path / "data", train=6, motions={"left": (0, -2), "right": (0, 2), "down": (2, 0)})
    printed = stair(*finetuning(data, tmp_path / "run", weights))
    assert "A mirror turns left into right" in printed.err
    assert Run(tmp_path / "run").scores().top(1) == 1
    stair(*finetuning(data, tmp_path / "run", weights, **{"motion.epochs": 31}))
    assert not load_classifier(tmp_path / "run").networks[1].recipe.flip


def test_siglip_tells_colours_and_computes_each_feature_once(downloads, data, tmp_path, monkeypatch):
    settings = {key: value for key, value in TINY.items() if not key.startswith("appearance.")}
    arguments = ["finetune", data, "--out", tmp_path, "--gpus=none", "--workers=0", "--set=appearance.size=32"]
    arguments += [f"--set={key}={value}" for key, value in settings.items()]
    calls, compute = [], Network.batch_features

    def counted(network, batch):
        calls.append(len(batch.pixels))
        if len(calls) == 2:
            raise OSError(5, "Input/output error")
        return compute(network, batch)

    monkeypatch.setattr(Network, "batch_features", counted)
    monkeypatch.setattr(probing, "SAVE_SECONDS", 0)
    stair(*arguments, status=1)
    stair(*arguments)
    assert sum(calls) == calls[1] + 2 * len(list((data / "train").rglob("*.mp4")))
    stored, appearance, motion = (Run(tmp_path / part).scores() for part in ("", "appearance", "motion"))
    is_blue = stored.labels == 2
    np.testing.assert_array_equal(appearance.probabilities.argmax(axis=1) == 2, is_blue)
    assert (stored.probabilities[is_blue, 2] > motion.probabilities[is_blue, 2]).all()
    ours = library.load(tmp_path / "model.npz").predict(data / stored.ids[0]).probabilities
    np.testing.assert_allclose(ours, stored.probabilities[0], rtol=1e-4)


@pytest.mark.gpu
def test_it_runs_on_a_gpu(data, weights, tmp_path):
    stair(*finetuning(data, tmp_path, weights, "--gpus=0"))
    stored = Run(tmp_path).scores()
    on_cpu = library.load(tmp_path).predict(data / stored.ids[0])
    np.testing.assert_allclose(on_cpu.probabilities, stored.probabilities[0], atol=0.03)


@pytest.mark.gpu
def test_siglip_is_fitted_on_a_gpu(downloads, tmp_path):
    data = make_dataset(tmp_path / "data", train=2, val=1)
    settings = ["short_side=32", "min_steps=0", "epochs=1", "size=16", "appearance.views=1", "motion.width=8"]
    stair("finetune", data, "--out", tmp_path / "run", "--gpus=0", "--workers=0", *(f"--set={s}" for s in settings))
    stored = Run(tmp_path / "run").scores()
    on_cpu = library.load(tmp_path / "run").predict(data / stored.ids[0])
    np.testing.assert_allclose(on_cpu.probabilities, stored.probabilities[0], atol=0.03)


def test_it_splits_plain_folders_and_starts_from_an_earlier_run(finished, data, tmp_path):
    result = stair(*finetuning(data / "train", tmp_path, finished[0], epochs=1, **{"motion.lr": 1e-9}))
    assert result.err.count(DataChoice(data / "train").open("finetune").note) == 1
    name = "weights/conv2/conv/W"
    np.testing.assert_allclose(weights_of(tmp_path / "motion")[name], weights_of(finished[0] / "motion")[name], 0, 1e-6)


@pytest.mark.parametrize(
    "option",
    ["--set=motion.widht=3", "--set=flow.lr=1", "--set=motion.name=x", "--set=dropout=0", "--appearance-weight=nan"],
)
def test_a_wrong_option_stops_it_before_any_work(data, weights, tmp_path, option):
    stair(*finetuning(data, tmp_path / "run", weights, option), status=2)
    assert not (tmp_path / "run").exists()


def test_other_runs_are_left_alone(copy, data, weights, tmp_path):
    stair(*training("resnet3d-small", data, tmp_path / "other", epochs=1))
    before = contents(tmp_path)
    for arguments in (finetuning(data, tmp_path / "other", weights), finetuning(data, copy, weights, seed=1)):
        assert "holds another run" in stair(*arguments, status=1).err
    assert contents(tmp_path) == before


def test_the_review_has_the_matrix_and_the_surest_mistake_first(copy):
    probabilities = np.array([[0.4, 0.6], [0.8, 0.2], [0.9, 0.1], [0.7, 0.3]], np.float32)
    Scores(("=a", "007"), ("w", "x", "y", "z"), np.array([0, 0, 1, 1]), probabilities).save(Run(copy).scores_path())
    write_review(Run(copy))
    lines = [line.split() for line in review(Run(copy)).splitlines()]
    assert lines[lines.index(["1", "2", "Precision", "Recall"]) + 1][:4] == ["1", "=a", "1", "1"]
    assert lines.index(["y", "007", "=a", "0.90"]) < lines.index(["w", "=a", "007", "0.60"])
    rows = list(csv.reader((copy / "mistakes.csv").read_text().splitlines()))
    assert [row[:3] for row in rows[1:]] == [["y", "007", "'=a"], ["z", "007", "'=a"], ["w", "'=a", "007"]]


@given(st.lists(st.integers(0, 5), min_size=1, max_size=60), st.integers(0, 2**32))
def test_an_epoch_draws_the_classes_equally(labels, seed):
    labels = np.array(labels)
    drawn = balanced_draw(labels, np.random.default_rng(seed))
    assert len(drawn) == len(labels)
    classes, times = Counter(labels[drawn]), np.bincount(drawn, minlength=len(labels))
    assert np.ptp([classes[label] for label in set(labels)]) <= 1
    assert all(np.ptp(times[labels == label]) <= 1 for label in set(labels))
