import csv
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from stair.analysis.census import looking
from stair.models.detr import People
from stair_core.video import write_video
from tests.support.commands import stair

WHOLE, LEFT, RIGHT, SPECK = (0, 0, 1, 1), (0, 0, 0.4, 1), (0.6, 0, 1, 1), (0.5, 0.5, 0.6, 0.6)
# What stand-ins for the models see in a frame, by its brightness: DETR's scores and boxes, and SigLIP's choice.
SCENES = {
    "nobody": ({}, None),
    "hands": ({WHOLE: 0.8}, "hands"),
    "two hands": ({LEFT: 0.99, RIGHT: 0.95}, "hands"),
    "face": ({WHOLE: 0.99}, "face"),
    "face and speck": ({WHOLE: 0.99, SPECK: 0.95}, "face"),
    "body": ({LEFT: 0.99}, "single-body"),
    "body and shadow": ({LEFT: 0.99, RIGHT: 0.8}, "single-body"),
    "two": ({LEFT: 0.99, RIGHT: 0.95}, "single-body"),
}


@pytest.fixture
def looks(monkeypatch, tmp_path):
    """Puts the stand-ins in place, and lists the frames that the detector is given."""
    seen = []

    def scene(frame):
        return list(SCENES.values())[round(frame.mean() / 30)]

    def people(frames, threshold):
        seen.extend(frames)
        found, _ = scene(frames[0])
        return [People(np.array(list(found.values())), np.reshape(list(found), (-1, 4)))]

    def embed(crops):
        return np.array([[shows == scene(crop)[1] for shows in looking.PROMPTS.values()] for crop in crops])

    monkeypatch.setenv("STAIR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(looking, "_models", lambda *_: (SimpleNamespace(people=people), SimpleNamespace(embed=embed)))
    monkeypatch.setattr(looking.Weights, "prompts", lambda _: np.eye(len(looking.PROMPTS)))
    return seen


def film(path, *scenes, frames=10):
    levels = np.repeat([30 * list(SCENES).index(scene) for scene in scenes], frames)
    write_video(path, (np.full((32, 48, 3), level, np.uint8) for level in levels), 10)


def census(out, *arguments, status=0):
    printed = stair("census", *arguments, "--out", out, "--gpus=none", "--workers=0", status=status)
    with (out / "videos.csv").open(encoding="utf-8-sig") as file:
        return {row["video"]: row["shows"] for row in csv.DictReader(file)}, printed


def test_a_video_counts_under_the_first_kind_that_any_tenth_frame_shows(looks, tmp_path):
    videos = {
        "a.mp4": (["nobody", "nobody"], "none"),
        "b.mp4": (["nobody", "two hands", "nobody"], "hands"),
        "c.mp4": (["hands", "face and speck", "hands"], "face"),
        "d.mp4": (["face", "body and shadow", "face"], "single-body"),
        "e.mp4": (["body", "two", "nobody"], "multi-body"),
    }
    for name, (scenes, _) in videos.items():
        film(tmp_path / "data" / name, *scenes)
    film(tmp_path / "data/f.mp4", "face", "two", "face", frames=5)  # frames 5 to 9 are not looked at
    found, _ = census(tmp_path / "out", tmp_path / "data")
    assert found == {name: shows for name, (_, shows) in videos.items()} | {"f.mp4": "face"}


def test_several_datasets_stand_beside_the_paper_and_nothing_is_looked_at_twice(looks, tmp_path):
    for number, scene in enumerate(["two", "body", "body and shadow", "face"]):
        film(tmp_path / "居間/=sit" / f"{number}.mp4", scene)
    film(tmp_path / "long/all.mp4", "two", "nobody")
    (tmp_path / "long/train.csv").write_text("video,start,end,label\nall.mp4,0,1,a\nall.mp4,1,2,b\n")
    sampled, _ = census(tmp_path / "out", tmp_path / "居間", "--sample=3")
    assert len(sampled) == len(looks) == 3
    found, printed = census(tmp_path / "out", tmp_path / "居間", tmp_path / "long")
    assert len(found) == len(looks) == 6 and sampled.items() <= found.items()
    rows = [[cell.strip() for cell in line.split("|")[1:8]] for line in printed.out.splitlines()[4:7]]
    assert rows == [
        ["居間 (a)", "4", "25.0", "50.0", "25.0", "0.0", "0.0"],
        ["long (a)", "2", "50.0", "0.0", "0.0", "0.0", "50.0"],
        ["STAIR Actions, as published", "", "39.4", "51.6", "not available", "not available", "4.4"],
    ]
    assert "not comparable" in printed.out
    assert all(Image.open(tmp_path / f"out/figure{number}.png").width == 1400 for number in (3, 4, 5))


def test_an_unreadable_video_is_named_and_not_counted(looks, tmp_path):
    film(tmp_path / "data/good.mp4", "body")
    (tmp_path / "data/bad.mp4").write_text("no video")
    found, printed = census(tmp_path / "out", tmp_path / "data", status=1)
    assert found == {"good.mp4": "single-body"} and "bad.mp4" in printed.err


def test_the_real_models_on_real_footage(downloads, real_data, tmp_path):
    """The expected kinds are model-labelled."""
    expected = {
        "footage/people/asl_book.mkv": "single-body",
        "footage/people/hands_ego4d.mp4": "hands",
        "ucf9/train/BasketballDunk/v_BasketballDunk_g15_c01.mp4": "multi-body",
    }
    (tmp_path / "data").mkdir()
    for name in expected:
        shutil.copy(real_data / name, tmp_path / "data")
    found, _ = census(tmp_path / "out", tmp_path / "data")
    assert found == {name.rpartition("/")[2]: shows for name, shows in expected.items()}
