"""Datasets through the commands: known by their content, and in each form that people have them."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from flow import codec
from stair import load
from stair.models.streams import LevelledFrames, SteadyFlow
from stair.results import read_results
from stair.training.data import DataChoice, make_ready
from stair_core.cache.store import Cache
from stair_core.datasets.layouts import reopen_first_split
from stair_core.parallel.devices import Resources
from stair_core.parallel.world import World
from stair_core.runs.folder import Run
from stair_core.streams import FrameSpec
from stair_core.video import read_frames, write_video
from tests.support.commands import MOTIONS, contents, curve, moving_square, stair, training

RECIPE = "resnet3d-small"


def alike(root, seed=0, sides=("train", "val")):
    """Videos called 0.mp4 to 2.mp4 in every folder, all of one size and date."""
    for s, side in enumerate(sides):
        for label, (name, motion) in enumerate(MOTIONS.items()):
            for n in range(3):
                write_video(path := root / side / name / f"{n}.mp4", moving_square(motion, [seed, s, label, n]), 10)
                data = path.read_bytes()
                path.write_bytes(data + (20_000 - len(data)).to_bytes(4) + b"free".ljust(19_996 - len(data), b"\0"))
                os.utime(path, (0, 0))
    return root


def evaluated(run, *arguments):
    shutil.rmtree(run / "evaluations", ignore_errors=True)
    stair("evaluate", run, *arguments)
    (folder,) = (run / "evaluations").iterdir()
    return Run(folder)


@pytest.fixture
def trained(tmp_path):
    stair(*training(RECIPE, alike(tmp_path / "data"), tmp_path / "run"))
    return tmp_path / "data", tmp_path / "run"


def test_swapped_class_folders_are_another_dataset(trained):
    data, run = trained
    for old, new in ("up", "x"), ("down", "up"), ("x", "down"):
        (data / "train" / old).rename(data / "train" / new)
    assert "other videos of the same names. 6 differ" in stair(*training(RECIPE, data, run), status=1).err


def test_training_videos_are_counted_by_content_and_not_by_name(trained, tmp_path):
    data, run = trained
    assert Run(run).metrics().videos.seen_in_training == 0
    for path in shutil.copytree(data / "val", tmp_path / "other").glob("*/1.mp4"):
        shutil.copy(data / "train" / path.parent.name / "0.mp4", path.with_name("renamed.mp4"))
    assert evaluated(run, tmp_path / "other").metrics().videos.seen_in_training == 3


def test_replaced_validation_files_leave_the_runs_own_scores(trained, tmp_path):
    data, run = trained
    before = contents(run)
    shutil.copytree(alike(tmp_path / "new", seed=1) / "val", data / "val", dirs_exist_ok=True)
    results = evaluated(run)
    assert before.items() <= contents(run).items()
    assert not results.metrics().dataset.same_videos(Run(run).record().dataset)
    assert not np.array_equal(results.scores().probabilities, Run(run).scores().probabilities)


def test_a_moved_dataset_goes_on_from_its_cache_while_videos_come_and_go(tmp_path):
    data, run, cache = alike(tmp_path / "data"), tmp_path / "run", ("--cache", tmp_path / "cache")
    broken = data / "train/up/0.mp4"
    whole = broken.read_bytes()
    broken.write_text("<html>")
    stair(*training(RECIPE, data, run, *cache))
    moved = shutil.copytree(data, tmp_path / "moved")
    packs = {path: path.stat().st_ino for path in (tmp_path / "cache").rglob("*.pack")}
    stair(*training(RECIPE, moved, run, *cache, epochs=3))
    assert {path: path.stat().st_ino for path in (tmp_path / "cache").rglob("*.pack")} == packs
    (moved / "train/up/0.mp4").write_bytes(whole)
    stair(*training(RECIPE, moved, run, *cache, epochs=4))
    assert len(curve(run)) == 4


def test_datasets_with_the_same_names_are_neither_fused_nor_pooled(tmp_path):
    runs = tmp_path / "runs"
    for seed, recipe in (0, "spatial-small"), (0, "temporal-small"), (1, "temporal-small"):
        data = tmp_path / f"data{seed}"
        stair(*training(recipe, data if data.exists() else alike(data, seed), runs / f"{recipe[0]}{seed}", seed=seed))
    assert "different datasets" in stair("fuse", runs / "s0", runs / "t1", "--out", tmp_path / "x", status=1).err
    assert sorted(len(dataset.outcomes) for dataset in read_results(runs)) == [1, 2]
    stair("fuse", runs / "s0", runs / "t0", "--out", tmp_path / "fused")
    assert evaluated(runs / "s0", tmp_path / "data0/train").metrics().videos.seen_in_training == 6
    assert evaluated(tmp_path / "fused", tmp_path / "data0/train").metrics().videos.seen_in_training == 9


def test_a_run_of_the_first_version_keeps_the_split_that_parted_copies(tmp_path):
    data, run = alike(tmp_path / "data", sides=["."]), Run(tmp_path / "run")
    stair(*training(RECIPE, data, run.folder))
    record = json.loads(run.record_path.read_text())
    record["dataset"] |= {"content": "", "marks": ""}
    run.record_path.write_text(json.dumps(record))
    held = run.scores().ids
    for video in held:
        shutil.copy(next(path for path in (data / video).parent.iterdir() if path != data / video), data / video)
    assert DataChoice(data).open().fingerprint != reopen_first_split(data, None, False, str).fingerprint
    for epochs in (3, 4):
        stair(*training(RECIPE, data, run.folder, epochs=epochs))
    assert run.scores().ids == evaluated(run.folder).scores().ids == held


def test_one_readable_class_is_refused_by_train_and_check(tmp_path):
    data = alike(tmp_path / "data")
    for path in data.glob("train/[ds]*/*"):
        path.write_text("<html>")
    assert "one class only, up" in stair(*training(RECIPE, data, tmp_path / "run"), status=1).err
    for path in list(data.glob("*/[ds]*")):
        shutil.rmtree(path)
    assert "Fewer than two classes" in stair("check", data, status=1).out


def test_check_leaves_the_cache_alone(tmp_path):
    data, cache = alike(tmp_path / "data"), tmp_path / "cache"
    stair("prepare", data, "--cache", cache, "--gpus=none", "--workers=1")
    alike(data, seed=1, sides=["val"])
    (leftover := next(cache.glob("frames-*/*/")) / ".0123456789abcdef.partial").touch()
    os.utime(leftover, (0, 0))
    before = contents(cache)
    assert "9 videos to go" in stair("check", data, "--cache", cache).out
    assert contents(cache) == before and leftover.exists()


def test_an_unreadable_image_is_skipped_and_counted_each_time(tmp_path):
    for n, path in enumerate(tmp_path / f"data/{s}/{c}/{k}.jpg" for s in ("train", "val") for c in "ab" for k in "xy"):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40, 32), (30 * n, 0, 0)).save(path)
    os.truncate(tmp_path / "data/train/a/x.jpg", 100)
    for epochs in (1, 2):
        arguments = training(
            "spatial-pretrain", tmp_path / "data", tmp_path / "run", size=56, width=0.05, epochs=epochs
        )
        said = stair(*arguments).err
        assert "x.jpg is not an image" in said and "Going on with 3 of 4" in said
    assert Run(tmp_path / "run").record().dataset.train.readable == 3


def test_clips_of_recordings_and_frame_folders_give_what_their_videos_give(tmp_path):
    """Lossless frames and the same order make the three runs identical."""
    videos, forms = alike(tmp_path / "videos"), tmp_path / "forms"
    for side in ("train", "val"):
        paths, lines, rows = sorted(videos.glob(f"{side}/*/*")), [], ["video,start,end,label"]
        for n, path in enumerate(paths):
            for folder in (own := forms / side / f"clip {n}"), (recording := forms / f"all-{side}"):
                folder.mkdir(parents=True, exist_ok=True)
            for t, frame in enumerate(read_frames(path, FrameSpec(None))):
                for target in own / f"img_{t + 1:05}.png", recording / f"{6 * n + t}.png":
                    Image.fromarray(frame).save(target)
            lines.append(f"clip {n} 6 {path.parent.name}")
            rows.append(f"all-{side},{n / 5},{(n + 1) / 5},{path.parent.name}")
        (tmp_path / f"{side}.txt").write_text("\n".join(lines))
        (tmp_path / f"{side}.csv").write_text("\n".join(rows))
    stair(*training(RECIPE, videos, tmp_path / "run"))
    for suffix in ("txt", "csv"):
        lists = "--train-list", tmp_path / f"train.{suffix}", "--val-list", tmp_path / f"val.{suffix}"
        assert "Leaks: none" in stair("check", forms, *lists).out
        stair(*training(RECIPE, forms, tmp_path / suffix, *lists))
        for results in Run(tmp_path / suffix), evaluated(tmp_path / suffix):
            assert results.scores().probabilities == pytest.approx(Run(tmp_path / "run").scores().probabilities)


def test_predicting_crops_bars_and_brings_a_video_to_the_training_rate(trained):
    model = load(trained[1])  # trained on 10 frames a second
    frames = np.stack(list(moving_square(MOTIONS["up"], 0))) // 2 + 100
    expected = model.predict(frames.repeat(2, 0), fps=10).probabilities
    assert model.predict(frames, fps=5).probabilities == pytest.approx(expected)
    assert model.predict(frames, fps=10).probabilities != pytest.approx(expected)
    assert model.predict(frames.repeat(6, 0), fps=30).probabilities == pytest.approx(expected)
    assert model.predict(frames.repeat(2, 0)).probabilities == pytest.approx(expected)  # of an unknown rate
    barred = np.pad(frames, ((0, 0), (0, 0), (20, 20), (0, 0)))
    assert model.predict(barred, fps=5).probabilities == pytest.approx(expected)


def write_flow(data, folder, whole_path=True):
    for path in data.glob("*/*/*.mp4"):
        for axis, name in enumerate("uv"):
            own = folder / name / (path.relative_to(data).with_suffix("") if whole_path else path.stem)
            own.mkdir(parents=True, exist_ok=True)
            for n in range(1, 6):
                Image.new("L", (40, 32), 128 + 40 * MOTIONS[path.parent.name][1 - axis]).save(own / f"frame{n:06}.jpg")
    return folder


def test_another_tools_flow_is_read_and_recorded(tmp_path):
    data, run, cache = alike(tmp_path / "data"), tmp_path / "run", ("--cache", tmp_path / "cache")
    flow = "--flow-dir", write_flow(data, tmp_path / "flow"), "--flow-bound", 10
    shutil.rmtree(tmp_path / "flow/v/val/up/1")
    assert "unreadable: " in stair("check", data, *flow, status=1).out
    assert "Going on with 8 of 9 validation" in stair(*training("temporal-small", data, run, *flow, *cache)).err
    record = Run(run).record().dataset
    assert (record.flow_dir, record.flow_bound) == (str(tmp_path / "flow"), 10)
    assert evaluated(run, *cache).scores().probabilities == pytest.approx(Run(run).scores().probabilities)
    assert not list((tmp_path / "cache").rglob("*.pack"))
    assert "gets our flow" in stair("predict", run, data / "val/up/0.mp4", "--gpus=none").err
    assert "it has --flow-dir" in stair(*training("temporal-small", data, run), status=1).err
    flat = "--flow-dir", write_flow(data, tmp_path / "flat", whole_path=False)
    assert "would get the same flow" in stair("check", data, *flat, status=1).err
    assert "would count as a class" in stair("check", data, "--flow-dir", data / "train/up", status=2).err


def test_another_tools_flow_loses_the_cameras_motion_for_finetuning(tmp_path):
    data = alike(tmp_path / "data")
    dataset = DataChoice(data, flow_dir=write_flow(data, tmp_path / "flow")).open()
    stream = SteadyFlow(frames=LevelledFrames(32))
    prepared = make_ready(dataset, "", [stream], Cache(), World(Resources()))
    with prepared.open_source("train/up/0.mp4") as source:
        assert (source.flow([0])[0] == codec.ZERO).all()
