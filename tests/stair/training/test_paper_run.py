"""The whole way from split lists to the difference in Table 4.

Only the yardsticks are scaled down: these lists count as STAIR's, and the paper's streams are narrow and brief. Every
record is written by the commands.
"""

import csv
import shutil

import numpy as np
import pytest

from stair.catalogue import RECIPES
from stair_core.datasets import layouts, open_dataset
from stair_core.datasets.dataset import digest, entries
from stair_core.runs.folder import Run
from tests.support.commands import MOTIONS, TINY, stair

PUBLISHED = {"Spatial": 70.4, "Temporal": 54.1, "Average fusion": 73.1, "SVM fusion": 73.7}


@pytest.fixture
def official(data, tmp_path, monkeypatch):
    root = tmp_path / "STAIR_Actions_v1.0"
    for part in ("train", "val"):
        shutil.copytree(data / part, root, dirs_exist_ok=True)
        videos = [(label, video) for label, name in enumerate(MOTIONS, 1) for video in (data / part / name).iterdir()]
        lines = (f"{video.parent.name}/{video.name} {label}\n" for label, video in videos)
        (root / f"videolist_{part}.txt").write_text("".join(lines))
    listed = open_dataset(root)
    lists = digest(listed.classes, sorted(entries(listed.train)), sorted(entries(listed.val)))
    monkeypatch.setitem(layouts.OFFICIAL, ("stair", 1, lists), "v1.0")
    brief = {"short_side": 32, "epochs": 3, "lr_drops": 2, "batch_size": 4, "pretrained": None, "train_trunk": True}
    for kind in ("spatial", "temporal"):
        monkeypatch.setitem(RECIPES, kind, RECIPES[kind].changed(TINY[f"{kind}-small"] | brief))
    return root


def table4(runs):
    stair("report", runs, "--only=table4")
    with (runs / "report/table4.csv").open(encoding="utf-8-sig") as file:
        return {row["Model"]: row for row in csv.DictReader(file) if row["Data"] == "STAIR Actions v1.0"}


def test_the_papers_recipes_on_the_official_lists_get_a_difference(official, tmp_path):
    runs = tmp_path / "runs"
    for kind in ("spatial", "temporal"):
        assert "Not comparable" not in stair("train", kind, official, "--out", runs / kind).out
        assert len(np.load(runs / kind / "model.npz")["trained_on"]) == 15  # all of them
    assert "Not comparable" not in stair("fuse", runs / "spatial", runs / "temporal", "--out", runs / "fused").out
    sample = Run(runs / "spatial").scores("holdout").ids
    assert len(sample) == 3 and all("/train" in video for video in sample)

    spatial, temporal, fused = (Run(runs / name).scores() for name in ("spatial", "temporal", "fused"))
    average = (spatial.probabilities + temporal.probabilities) / 2
    labels = [list(MOTIONS).index(video.split("/")[0]) for video in fused.ids]
    table = table4(runs)
    for model, scores in zip(
        PUBLISHED, (spatial.probabilities, temporal.probabilities, average, fused.probabilities), strict=True
    ):
        measured = 100 * (scores.argmax(axis=1) == labels).mean()
        assert float(table[model]["Difference"]) == pytest.approx(measured - PUBLISHED[model], abs=1e-3)

    printed = stair("train", "temporal", official, "--out", tmp_path / "other/temporal", "--set=holdout=0.1").out
    assert "Not comparable with the paper: holdout is 0.1" in printed
    assert table4(tmp_path / "other")["Temporal"]["Difference"] == "not comparable"
