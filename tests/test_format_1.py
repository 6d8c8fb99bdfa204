"""Files that version 0.1.0 wrote, which every later version must open. Never regenerate them.

They were trained on `make_dataset`'s videos. `predictions.json` has what each model then said of CLIP.
"""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from stair import load
from stair.catalogue import load_classifier
from stair_core.files import Outputs
from stair_core.runs.folder import Run
from stair_core.streams import stream_fields
from tests.stair.training.finetune.conftest import finetuning
from tests.support.commands import MOTIONS, curve, moving_square, stair, training

FIXTURES = Path(__file__).parent / "fixtures/format-1"
CLIP = np.stack(list(moving_square((2, 0), seed=99)))
MODELS = ("resnet3d-run/model.npz", "lrcn.npz", "two-stream.npz")
TITLES = {
    "Spatial": "spatial",
    "Temporal": "temporal",
    "SVM fusion": "two-stream",
    "finetune": "finetune",
    "motion": "finetune/motion",
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_predicts_what_it_did(name):
    model = load(FIXTURES / name)
    assert model.classes == ("down", "sideways", "up")
    then = json.loads((FIXTURES / "predictions.json").read_text())[name]
    assert np.ptp(then) > 0.1 and model.predict(CLIP).probabilities == pytest.approx(then, abs=0.01)


def test_a_model_gets_the_flow_that_it_was_trained_on():
    with np.load(FIXTURES / "two-stream.npz") as file:
        then = json.loads(file["header"].tobytes())["temporal"]["inputs"]["flow"]
    assert stream_fields(load_classifier(FIXTURES / "two-stream.npz").streams[1]) == then


def test_a_run_is_reported_and_extended(data, tmp_path):
    run = Run(shutil.copytree(FIXTURES / "resnet3d-run", tmp_path / "run"))
    before, scores = curve(run.folder), run.scores()
    assert f"{100 * scores.top(1):.1f}" in stair("report", tmp_path, "--only", "table5").out
    stair(*training("resnet3d-small", data, run.folder, width=2, lr_drops=30, epochs=len(before) + 1))
    assert curve(run.folder)[:-1] == before
    assert run.log()[-1]["iteration"] == before[-1]["iteration"] + 4
    # The rate has dropped by now, so one more epoch moves the scores only a little.
    assert run.scores().probabilities == pytest.approx(scores.probabilities, abs=0.15)


@pytest.fixture
def stored(tmp_path):
    """Whole run folders with their videos: one of `stair finetune`, two streams, and their fusion."""
    with tarfile.open(FIXTURES / "runs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_whole_runs_predict_what_they_did(stored):
    clips = [np.stack(list(moving_square(motion, seed=99))) for motion in MOTIONS.values()]
    for name, then in json.loads((stored / "predictions.json").read_text()).items():
        model = load(stored / name)
        now = [model.predict(clip, fps=10).probabilities for clip in clips]
        np.testing.assert_allclose(now, then, atol=0.01, err_msg=name)


def test_stored_streams_fuse_as_they_did(stored):
    stair("fuse", stored / "spatial", stored / "temporal", "--out", stored / "again")
    then, now = (Run(stored / name).scores() for name in ("two-stream", "again"))
    assert now.probabilities == pytest.approx(
        then.probabilities, abs=5e-3
    )  # that solver stopped further from the optimum
    assert f"{100 * then.top(1):.1f}" in stair("report", stored, "--only", "table4").out


def test_a_stored_finetune_run_is_extended(stored):
    run = stored / "finetune"
    before, weights = curve(run / "motion"), json.loads((run / "recipe.json").read_text())["init"]
    stair(*finetuning(stored / "data", run, weights, **{"motion.width": 4, "motion.epochs": len(before) + 1}))
    assert curve(run / "motion")[:-1] == before
    assert Run(run).scores().top(1) == 1
    assert all(Outputs(run).wrote(run / name) for name in ("confusion.png", "mistakes.csv"))


def test_every_stored_run_is_reported(stored):
    printed = stair("report", stored).out
    rows = [[cell.strip() for cell in line.split("|")] for line in printed.splitlines()]
    for title, folder in TITLES.items():
        then = json.loads((stored / folder / "metrics.json").read_text())["video_top1"]
        assert any(title in row and f"{100 * then:.1f}" in row for row in rows), title
        assert f"<td>{folder}</td>" in (stored / "report/index.html").read_text(encoding="utf-8")
    alone = stair("report", stored / "finetune").out
    assert "appearance + motion" in alone and "paper" not in alone


@pytest.mark.parametrize("name", ["spatial", "two-stream", "finetune"])
def test_a_stored_run_scores_its_videos_as_it_did(stored, name):
    stair("evaluate", stored / name, stored / "data", "--out", stored / "again")
    then, now = Run(stored / name), Run(stored / "again")
    assert now.scores().ids == then.scores().ids
    assert now.scores().probabilities == pytest.approx(then.scores().probabilities, abs=0.01)
    assert now.metrics().videos == then.metrics().videos


def test_stored_streams_are_extended_and_fused_again(stored):
    for kind, dropout in (("spatial", 0.3), ("temporal", 0.1)):
        run = Run(stored / kind)
        before, held_out = curve(run.folder), run.scores("holdout").ids
        arguments = training(f"{kind}-small", stored / "data", run.folder, width=0.01, dropout=dropout, epochs=5)
        stair(*(word for word in arguments if not str(word).startswith(("--set=lr_drops", "--set=frame_step"))))
        assert curve(run.folder)[:-1] == before and curve(run.folder)[-1]["lr"] == before[-1]["lr"]
        assert run.scores("holdout").ids == held_out
        assert run.log()[-1]["iteration"] == before[-1]["iteration"] + 3  # 12 videos, 4 at a time
    stair("fuse", stored / "spatial", stored / "temporal", "--out", stored / "two-stream")
    assert [network.recipe["epochs"] for network in Run(stored / "two-stream").record().networks] == [5, 5]
