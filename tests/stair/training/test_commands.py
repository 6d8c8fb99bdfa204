"""train, evaluate and fuse, as a user meets them."""

import shutil

import numpy as np
import pytest
from PIL import Image

from stair.results import objections, read_results
from stair_core.datasets import open_dataset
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


def test_the_svm_is_fitted_on_training_videos_that_neither_stream_saw(runs, data):
    held_out = open_dataset(data).holdout()
    for kind in ("spatial", "temporal"):
        assert set(Run(runs / kind).scores("holdout").ids) == held_out
        assert len(np.load(runs / kind / "model.npz")["trained_on"]) == 15 - len(held_out)
    assert len(held_out) == 3 and all(video.startswith("train/") for video in held_out)
    streams = [Run(runs / kind).scores().probabilities for kind in ("spatial", "temporal")]
    assert Run(runs / "two-stream").scores("validation-average").probabilities == pytest.approx(sum(streams) / 2)


@pytest.mark.parametrize("kind", ["resnet3d", "lrcn", "two-stream"])
def test_evaluating_again_with_workers_gives_the_same_bits(runs, tmp_path, kind):
    copy = shutil.copytree(runs / kind, tmp_path / kind)
    stair("evaluate", copy, "--workers=2")
    (results,) = map(Run, (copy / "evaluations").iterdir())
    assert (results.scores().probabilities == Run(copy).scores().probabilities).all()
    assert results.metrics() == Run(copy).metrics()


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


def test_two_classes_and_fewer_videos_than_a_batch_train_and_fuse(tmp_path):
    root = make_dataset(tmp_path / "data", 3, 1, {"$5 & <b>": (2, 0), "料理": (0, 2)})
    for kind in ("spatial", "temporal"):
        stair(*training(f"{kind}-small", root, tmp_path / kind, batch_size=64))
    stair("fuse", tmp_path / "spatial", tmp_path / "temporal", "--out", tmp_path / "fused")
    metrics = Run(tmp_path / "fused").metrics()
    assert (list(metrics.per_class), metrics.video_top5) == (["$5 & <b>", "料理"], 1)


def test_other_data_is_matched_by_class_name_and_leaks_are_marked(resnet, data, tmp_path):
    own, model = Run(resnet).metrics(), (resnet / "model.npz").read_bytes()
    other = tmp_path / "other"
    shutil.copytree(data / "val/up", other / "up")
    shutil.copytree(data / "train/sideways", other / "sideways")
    assert "trained on 5 of the 7 scored videos" in stair("evaluate", resnet, other).out
    (results,) = (resnet / "evaluations").iterdir()
    scores = Run(results).scores()
    assert scores.labels.tolist() == [1] * 5 + [2] * 2
    assert (scores.probabilities[-2:] == Run(resnet).scores().probabilities[-2:]).all()
    assert (Run(resnet).metrics(), (resnet / "model.npz").read_bytes()) == (own, model)
    (other / "up").rename(other / "dancing")
    assert "does not know: dancing" in stair("evaluate", resnet, other, status=1).err


def test_the_runs_own_results_survive_a_namesake_dataset_and_lost_videos(data, tmp_path):
    root, run = shutil.copytree(data, tmp_path / "data"), tmp_path / "run"
    stair(*training(RESNET, root, run))
    before = contents(run)
    namesake = shutil.copytree(data, tmp_path / "namesake")
    shutil.copy(data / "val/up/val020.mp4", namesake / "val/down/val000.mp4")
    stair("evaluate", run, namesake)
    (root / "val/up/val020.mp4").write_text("damaged")
    assert "5 of 6 validation videos scored" in stair("evaluate", run).out
    assert len(list((run / "evaluations").iterdir())) == 2
    assert contents(run).items() >= before.items()


def test_class_folders_that_have_grown_are_still_split_for_their_own_run(data, tmp_path):
    root = shutil.copytree(data / "train", tmp_path / "data")
    stair(*training(RESNET, root, tmp_path / "run"))
    shutil.copy(data / "val/up/val020.mp4", root / "up")
    assert "3 of 3 validation videos scored" in stair("evaluate", tmp_path / "run").out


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
    assert not (tmp_path / "cache").exists()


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
    assert not (tmp_path / "cache").exists()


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
