"""`stair train`, as a user meets it."""

import shutil

import numpy as np
import pytest
from PIL import Image

from stair.results import objections
from stair_core.runs.folder import Run
from tests.support.commands import MOTIONS, TINY, contents, curve, make_dataset, stair, training, weights

RESNET = "resnet3d-small"


@pytest.fixture
def resnet(runs, tmp_path):
    return shutil.copytree(runs / "resnet3d", tmp_path / "resnet3d")


def test_the_resnet_learns_which_way_a_square_moves(data, tmp_path):
    stair(*training(RESNET, data, tmp_path, epochs=40, width=8, size=32, scales=1, batch_size=8, lr_drops=30))
    assert Run(tmp_path).metrics().video_top1 >= 5 / 6


@pytest.mark.parametrize("kind", ["resnet3d", "lrcn", "spatial", "temporal"])
def test_a_run_folder_has_its_log_scores_and_metrics(runs, data, kind):
    run = Run(runs / kind)
    assert [(entry["epoch"], entry["lr"] > 0) for entry in run.log()] == [(1, True), (2, True)]
    assert run.log()[0]["main/loss"] == pytest.approx(np.log(3), abs=0.5)
    assert 0 < run.log()[0]["data_wait_seconds"] < run.log()[0]["train_seconds"]
    scores, metrics = run.scores(), run.metrics()
    assert scores.ids == tuple(sorted(str(path.relative_to(data)) for path in data.glob("val/*/*")))
    assert [scores.classes[label] for label in scores.labels] == [video.split("/")[1] for video in scores.ids]
    assert scores.probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert metrics.video_top1 == (scores.probabilities.argmax(axis=1) == scores.labels).mean()
    assert (metrics.videos.scored, metrics.videos.seen_in_training) == (6, 0)
    assert "not one of the paper's recipes" in objections(run)[0]


def test_workers_and_accumulation_change_nothing(runs, data, tmp_path):
    stair(*training("lrcn-small", data, tmp_path / "workers", "--workers=2"))
    np.testing.assert_equal(weights(tmp_path / "workers"), weights(runs / "lrcn"))
    stair(*training("lrcn-small", data, tmp_path / "parts", micro_batch=3))
    for name, array in weights(runs / "lrcn").items():
        assert weights(tmp_path / "parts")[name] == pytest.approx(array, abs=1e-5)


def test_more_epochs_extend_a_finished_run_as_if_it_had_never_stopped(resnet, data, tmp_path):
    before = contents(resnet)
    assert "is finished" in stair(*training(RESNET, data, resnet)).err
    assert contents(resnet) == before
    for folder in (resnet, tmp_path / "whole"):
        stair(*training(RESNET, data, folder, epochs=4))
    np.testing.assert_equal(weights(resnet), weights(tmp_path / "whole"))
    assert curve(resnet) == curve(tmp_path / "whole")
    assert [path.name for path in resnet.glob("snapshot*")] == ["snapshot.npz"]


def test_drops_move_with_the_length_of_a_new_run_and_stay_when_it_is_extended(data, tmp_path):
    def rates(folder, *settings):
        arguments = [word for word in training("spatial-small", data, folder) if "lr_drops" not in str(word)]
        stair(*arguments, *(f"--set={setting}" for setting in settings))
        return [round(entry["lr"] / 0.01, 6) for entry in Run(folder).log()]

    moved = [1] * 7 + [0.1] * 2 + [0.01]  # the recipe drops after 70% and 90% of its epochs
    assert rates(tmp_path / "moved", "epochs=10") == moved
    assert rates(tmp_path / "moved", "epochs=12") == [*moved, 0.01, 0.01]
    assert rates(tmp_path / "given", "epochs=3", "lr_drops=1") == [1, 0.1, 0.1]


def test_the_views_that_batch_norm_saw_are_recorded_and_shown(resnet, runs, data):
    assert (Run(resnet).record().norm_views, Run(runs / "lrcn").record().norm_views) == ((4,), ())
    printed = stair(*training(RESNET, data, resnet, epochs=3, micro_batch=3)).out  # 4 views go as 2 and 2
    assert "batch norm over 2 and 4 views" in printed


def test_validation_views_that_are_kept_in_memory_change_nothing(runs, data, tmp_path, monkeypatch):
    monkeypatch.setattr("stair_core.training.schedule.KEPT_BYTES", 0)
    stair(*training(RESNET, data, tmp_path))
    assert curve(tmp_path) == curve(runs / "resnet3d")


def test_a_folder_is_never_taken_over_by_another_run(resnet, runs, data, tmp_path):
    before = contents(resnet)
    other = make_dataset(tmp_path / "other", train=1, val=1)
    for arguments, cause in [
        (training("lrcn-small", data, resnet), "a run of resnet3d-small"),
        (training(RESNET, data, resnet, seed=1), "it has seed=0"),
        (training(RESNET, data, resnet, epochs=1), "2 epochs already"),
        (training(RESNET, other, resnet), "other videos"),
        (training(RESNET, data, resnet, r"--group-pattern=\d$"), "no --group-pattern"),
        (["fuse", runs / "spatial", runs / "temporal", "--out", resnet], "holds another run"),
    ]:
        assert cause in stair(*arguments, status=1).err
    with Run(resnet).locked():
        assert "another job" in stair(*training(RESNET, data, resnet, epochs=3), status=1).err
    assert contents(resnet) == before


def test_files_that_are_not_ours_are_not_overwritten(data, tmp_path):
    (tmp_path / "log").write_text("my notes")
    assert "not a run folder" in stair(*training(RESNET, data, tmp_path), status=1).err
    assert (tmp_path / "log").read_text() == "my notes"


@pytest.mark.parametrize("text", ["[1]", "{}", '[{"epoch": 1}, {"epoch": 2}]'])
def test_a_log_of_another_shape_is_named(resnet, tmp_path, text):
    Run(resnet).log_path.write_text(text)
    assert "log was not written by" in stair("plot", resnet, "--out", tmp_path / "curves.png", status=1).err


def test_wrong_usage_has_status_2_and_makes_no_folder(runs, data, tmp_path):
    out = tmp_path / "run"
    assert "batch_size" in stair(*training(RESNET, data, out, batch=3), status=2).err
    assert "temporal-small" in stair(*training("c3d", data, out), status=2).err
    assert "inside the dataset" in stair(*training(RESNET, data, data / "run"), status=2).err
    assert "inside the" in stair("fuse", runs / "spatial", runs / "temporal", "--out", data / "run", status=2).err
    assert "spatial run, then" in stair("fuse", runs / "temporal", runs / "spatial", "--out", out, status=2).err
    assert not out.exists() and not (data / "run").exists()


def test_missing_and_unreadable_videos_are_counted_and_every_class_is_kept(data, tmp_path):
    root = tmp_path / "data"
    names = {"train": [], "test": []}
    for video in sorted(data.glob("*/*/*.mp4")):
        name = f"{video.parent.name}/{video.name}"
        names["train" if video.name.startswith("train") else "test"].append(name)
        if video.parent.name != "up":
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(video, root / name)
    (root / names["test"][0]).write_text("<html>Not found</html>")
    (root / "classInd.txt").write_text("1 down\n2 sideways\n3 up\n")
    for part, listed in names.items():
        (root / f"{part}list01.txt").write_text("\n".join(listed))
    result = stair(*training(RESNET, root, tmp_path / "run"))
    before_training = result.err.partition("training resnet3d-small")[0]
    assert names["test"][0] in before_training and "without training videos (1): up" in before_training
    assert "3 of 6 validation videos: 2 missing, 1 unreadable" in before_training
    assert "3 of 6 validation videos scored" in result.out and "Only 10 of 15 training videos" in result.out
    assert Run(tmp_path / "run").scores().classes == ("down", "sideways", "up")


def test_videos_that_the_starting_weights_were_trained_on_count_as_seen(runs, data, tmp_path):
    swapped = tmp_path / "swapped"
    shutil.copytree(data / "train", swapped / "val")
    shutil.copytree(data / "val", swapped / "train")
    for epochs in (1, 2):  # the second starts from the snapshot, and does not read the weights again
        result = stair(*training(RESNET, swapped, tmp_path / "run", "--init", runs / "resnet3d", epochs=epochs))
        assert "trained on 15 of the 15 scored videos" in result.out


def test_a_run_that_stopped_within_an_epoch_does_not_pass_for_a_shorter_one(resnet, data, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("stair_core.training.extensions.StopRequest.made", True)
        assert "after 2 epochs and 1 steps" in stair(*training(RESNET, data, resnet, epochs=5), status=1).err
    Run(resnet).metrics_path.unlink()
    assert "epochs=3 or more" in stair(*training(RESNET, data, resnet, epochs=2), status=1).err
    stair(*training(RESNET, data, resnet, epochs=3))


def test_a_schedule_that_the_user_stretched_is_a_deviation(data, tmp_path):
    assert (
        "min_steps is 5, where the recipe has 0"
        in stair(*training("temporal", data, tmp_path, **TINY["temporal-small"], min_steps=5)).out
    )


def test_what_cannot_be_trained_is_refused_before_the_cache_is_filled(data, tmp_path):
    shutil.copytree(data / "train", tmp_path / "parent/videos")
    run, cache = tmp_path / "run", f"--cache={tmp_path / 'cache'}"
    assert "one class only, videos" in stair(*training(RESNET, tmp_path / "parent", run, cache), status=1).err
    assert "needs a GPU" in stair(*training(RESNET, data, run, cache, precision="fp16"), status=2).err
    assert "leaves nothing" in stair(*training("spatial-small", data, run, cache, size=16), status=2).err
    assert not list(tmp_path.rglob("*.pack"))


def test_a_frozen_trunk_keeps_its_weights_and_statistics(runs, data, tmp_path):
    stair(*training(RESNET, data, tmp_path, "--init", runs / "resnet3d", train_trunk=False))
    source, tuned = weights(runs / "resnet3d"), weights(tmp_path)
    assert {name for name in source if (source[name] != tuned[name]).any()} == {"weights/fc/W", "weights/fc/b"}


def test_a_head_is_never_trained_on_random_features(data, tmp_path):
    assert "random features" in stair(*training("spatial-small", data, tmp_path, train_trunk=False), status=2).err
    result = stair(*training("spatial", data, tmp_path, "--init=random", size=56, width=0.05, test_positions=1))
    assert Run(tmp_path).record().recipe["train_trunk"] is True
    assert "from random weights, where the recipe has cnn-m-2048" in result.out


def test_weights_that_do_not_fit_are_refused_before_the_cache_is_filled(runs, data, tmp_path):
    options = "--cache", tmp_path / "cache", "--init"
    result = stair(*training(RESNET, data, tmp_path / "run", *options, runs / "resnet3d", width=8), status=1)
    assert "does not fit" in result.err
    assert "another kind" in stair(*training(RESNET, data, tmp_path / "run", *options, runs / "lrcn"), status=1).err
    assert not list(tmp_path.rglob("*.pack"))


def test_the_spatial_net_is_pretrained_on_images_and_then_used(data, tmp_path):
    rng = np.random.default_rng(0)
    for part, count in (("train", 8), ("val", 2)):
        for channel, name in enumerate(MOTIONS):
            (tmp_path / "images" / part / name).mkdir(parents=True)
            for i in range(count):
                pixels = rng.integers(100, size=(40, 50, 3)) + 150 * np.eye(3, dtype=int)[channel]
                Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "images" / part / name / f"{i}.JPEG")
    small = {"size": 56, "width": 0.125, "dropout": 0}
    stair(*training("spatial-pretrain", tmp_path / "images", tmp_path / "pre", epochs=6, clip_norm=1, **small))
    assert Run(tmp_path / "pre").metrics().video_top1 == 1
    stair(*training("spatial", data, tmp_path / "run", "--init", tmp_path / "pre", test_positions=1))
    assert (weights(tmp_path / "run")["weights/fc6/W"] == weights(tmp_path / "pre")["weights/fc6/W"]).all()
