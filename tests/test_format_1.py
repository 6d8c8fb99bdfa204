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
from stair_core.runs.folder import Run
from stair_core.streams import stream_fields
from tests.stair.training.finetune.conftest import finetuning
from tests.support.commands import MOTIONS, curve, moving_square, stair, training

FIXTURES = Path(__file__).parent / "fixtures/format-1"
CLIP = np.stack(list(moving_square((2, 0), seed=99)))
MODELS = ("resnet3d-run/model.npz", "lrcn.npz", "two-stream.npz")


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
