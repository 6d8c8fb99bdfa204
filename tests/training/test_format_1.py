"""Files that version 0.1.0 wrote, which every later version must open. Never regenerate them.

They were trained on `make_dataset`'s videos. `predictions.json` has what each model then said of CLIP.
"""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from stair import load
from stair.models import load_classifier
from stair_core.runs import Run
from tests.training.helpers import curve, moving_square, stair, training

FIXTURES = Path(__file__).with_name("format-1")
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
    assert dataclasses.asdict(load_classifier(FIXTURES / "two-stream.npz").streams[1]) == then


def test_a_run_is_reported_and_extended(data, tmp_path):
    run = Run(shutil.copytree(FIXTURES / "resnet3d-run", tmp_path / "run"))
    before, scores = curve(run.folder), run.scores()
    assert f"{100 * scores.top(1):.1f}" in stair("report", tmp_path, "--only", "table5").out
    stair(*training("resnet3d-small", data, run.folder, width=2, lr_drops=30, epochs=len(before) + 1))
    assert curve(run.folder)[:-1] == before
    assert run.log()[-1]["iteration"] == before[-1]["iteration"] + 4
    # The rate has dropped by now, so one more epoch moves the scores only a little.
    assert run.scores().probabilities == pytest.approx(scores.probabilities, abs=0.15)
