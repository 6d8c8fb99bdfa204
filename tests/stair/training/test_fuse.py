"""`stair fuse`, as a user meets it."""

import shutil

import numpy as np
import pytest

from stair.results import read_results
from stair_core.datasets import open_dataset
from stair_core.runs.folder import Run
from tests.support.commands import TINY, contents, make_dataset, stair, training


def test_the_svm_is_fitted_on_training_videos_that_neither_stream_saw(runs, data):
    held_out = open_dataset(data).holdout()
    for kind in ("spatial", "temporal"):
        assert set(Run(runs / kind).scores("holdout").ids) == held_out
        assert len(np.load(runs / kind / "model.npz")["trained_on"]) == 15 - len(held_out)
    assert len(held_out) == 3 and all(video.startswith("train/") for video in held_out)
    streams = [Run(runs / kind).scores().probabilities for kind in ("spatial", "temporal")]
    assert Run(runs / "two-stream").scores("validation-average").probabilities == pytest.approx(sum(streams) / 2)


def test_a_fusion_that_cannot_be_made_again_stays_as_it_was(runs, tmp_path):
    spatial, fused = (shutil.copytree(runs / name, tmp_path / name) for name in ("spatial", "two-stream"))
    before = contents(fused)
    Run(spatial).scores_path().unlink()
    assert "validation.npz" in stair("fuse", spatial, runs / "temporal", "--out", fused, status=1).err
    assert contents(fused) == before


def test_a_run_from_before_a_field_was_added_is_still_the_same_experiment(runs, tmp_path):
    for name in ("spatial", "temporal", "two-stream"):
        shutil.copytree(runs / name, tmp_path / "new" / name)
        old = Run(shutil.copytree(runs / name, tmp_path / "old" / name))
        record = old.record()
        for fields in (network.recipe for network in record.networks):
            del fields["label_smoothing"]
            if fields["name"] == "spatial-small":
                del fields["mean"]  # its default is a tuple, and a list in JSON
        old.write_record(record)
    (results,) = read_results(tmp_path)
    assert [experiment.model for experiment in results.experiments] == ["spatial", "temporal", "average", "svm"]
    stair("fuse", tmp_path / "new/spatial", tmp_path / "new/temporal", "--out", tmp_path / "old/two-stream")


def test_two_classes_and_fewer_videos_than_a_batch_train_and_fuse(tmp_path):
    root = make_dataset(tmp_path / "data", 3, 1, {"$5 & <b>": (2, 0), "料理": (0, 2)})
    for kind in ("spatial", "temporal"):
        stair(*training(f"{kind}-small", root, tmp_path / kind, batch_size=64))
    stair("fuse", tmp_path / "spatial", tmp_path / "temporal", "--out", tmp_path / "fused")
    metrics = Run(tmp_path / "fused").metrics()
    assert (list(metrics.per_class), metrics.video_top5) == (["$5 & <b>", "料理"], 1)


def test_a_fused_model_counts_its_svms_videos_as_seen(runs, data, tmp_path):
    for kind, seen in (("spatial", 12), ("two-stream", 15)):
        printed = stair("evaluate", runs / kind, data / "train", "--out", tmp_path / kind).out
        assert f"trained on {seen} of the 15 scored videos" in printed


def test_a_papers_stream_from_before_the_holdout_was_a_setting_goes_on_without_those_videos(data, tmp_path):
    run, tiny = Run(tmp_path), TINY["temporal-small"]
    stair(*training("temporal", data, tmp_path, **tiny, holdout=0.1, epochs=1))
    record = run.record()
    del record.recipe["holdout"]
    run.write_record(record)
    for epochs in (2, 3):
        assert "holdout is 0.1" in stair(*training("temporal", data, tmp_path, **tiny, epochs=epochs)).out
        assert len(np.load(run.model_path)["trained_on"]) == 12


def test_runs_on_other_videos_of_the_same_names_are_neither_fused_nor_pooled(runs, data, tmp_path):
    other = shutil.copytree(data, tmp_path / "other")
    first, second = other / "train/up/train020.mp4", other / "train/down/train000.mp4"
    first.write_bytes(second.read_bytes())
    for kind in ("spatial", "temporal"):
        shutil.copytree(runs / kind, tmp_path / "runs" / kind)
    stair(*training("spatial-small", other, tmp_path / "runs/other", seed=1))
    refusal = stair("fuse", tmp_path / "runs/other", runs / "temporal", "--out", tmp_path / "fused", status=1).err
    assert "different datasets" in refusal
    assert [len(data.of("spatial")[0].finished) for data in read_results(tmp_path / "runs")] == [1, 1]
