"""Class folders, their automatic split, and the holdout."""

import os
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from stair_core.datasets import Dataset, ImageSource, Video, open_dataset, open_image_folders
from stair_core.errors import StairError, UsageError
from stair_core.streams import FrameSpec
from tests.support.videos import COLOURS, corners, quadrants

PASSED_OVER = "Other files were passed over: 1 .txt."


def make(root, names):
    """Empty files; a name that ends in a slash is a folder."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).mkdir() if name.endswith("/") else (root / name).touch()
    return root


def ids(videos):
    return [video.id for video in videos]


@pytest.mark.parametrize(("train", "val"), [("train", "val"), ("Training", "Validation"), ("train", "test")])
def test_given_split_is_kept_and_classes_match_by_name(tmp_path, train, val):
    names = [f"{train}/$5 & <b>/a.mp4", f"{train}/=1+1/", f"{train}/料理/a.MOV", f"{val}/料理/x/b.mp4"]
    dataset = open_dataset(make(tmp_path, [*names, f"{train}/.git/a.mp4", f"{train}/notes.txt"]))
    assert (dataset.name, dataset.classes, dataset.note) == ("folders", ("$5 & <b>", "=1+1", "料理"), PASSED_OVER)
    assert [(video.id, video.label) for video in dataset.train] == [(names[0], 0), (names[2], 2)]
    assert [(video.id, video.label) for video in dataset.val] == [(names[3], 2)]


def test_train_is_a_class_beside_others_and_a_side_when_alone(tmp_path):
    vehicles = make(tmp_path / "a", [f"{name}/{n}.mp4" for name in ("bus", "train") for n in range(3)])
    assert open_dataset(vehicles).classes == ("bus", "train")
    alone = open_dataset(make(tmp_path / "b", ["docs/", *(f"train/{name}/{n}.mp4" for name in "ab" for n in range(5))]))
    assert (alone.classes, len(alone.train), len(alone.val)) == (("a", "b"), 8, 2)


def test_automatic_split_takes_a_fifth_of_each_class_and_is_stable(tmp_path):
    names = [f"{name}/{n}.mp4" for name, count in {"a": 100, "b": 10, "c": 2, "d": 1}.items() for n in range(count)]
    dataset = open_dataset(make(tmp_path / "here", names))
    assert Counter(video.label for video in dataset.val) == {0: 20, 1: 2, 2: 1}
    assert sorted(ids(dataset.train + dataset.val)) == sorted(names)
    assert "23 of the 113" in dataset.note and "--group-pattern" in dataset.note and "validate: d." in dataset.note
    assert open_dataset(make(tmp_path / "there", names[::-1])).fingerprint == dataset.fingerprint
    grown = open_dataset(make(tmp_path / "here", ["a/new.mp4"]))
    assert len(set(ids(grown.val)) ^ set(ids(dataset.val))) <= 2
    assert sorted(ids(open_dataset(tmp_path / "there", whole=True).val)) == sorted(names)


@pytest.mark.parametrize(
    ("template", "pattern"),
    [
        ("{action}/p{person}/{take}.mp4", None),
        ("{action}/v_{action}_g0{person}_c0{take}.avi", None),
        ("{action}/{take}-p{person}.mp4", r"p\d"),
        ("{action}/day{take}/{action}-p{person}.mp4", r"\w+-(p\d)"),
    ],
)
def test_a_person_stays_on_one_side_in_all_classes(tmp_path, template, pattern):
    people = {
        template.format(action=action, person=person, take=take): person
        for action in ("sit", "wave")
        for person in range(10)
        for take in range(3)
    }
    dataset = open_dataset(make(tmp_path, people), group_pattern=pattern)
    train, val = ({people[video.id] for video in part} for part in (dataset.train, dataset.val))
    assert (len(train), len(val), len(dataset.val)) == (8, 2, 12)
    assert "stays on one side" in dataset.note and "one by one" not in dataset.note


def test_copies_in_two_formats_stay_together(tmp_path):
    dataset = open_dataset(make(tmp_path, [f"a/{n}.{suffix}" for n in range(20) for suffix in ("mp4", "avi")]))
    assert list(Counter(Path(video.id).stem for video in dataset.val).values()) == [2] * 4


@pytest.mark.parametrize(
    ("names", "options", "error", "message"),
    [
        (["a/notes.txt"], {}, StairError, "holds no .*one folder for each class"),
        (["loose.mp4"], {}, StairError, "loose.mp4 is in no class"),
        (["train/a/1.mp4", "val/b/1.mp4"], {}, StairError, "val/b is none of the classes in train/: a"),
        (["train/a/1.mp4", "val/a/"], {}, StairError, "val holds no"),
        (["a/p/1.mp4", "a/p/2.mp4", "b/p/1.mp4"], {}, StairError, "cannot be split"),
        (["a/1.mp4", "a/2.mp4"], {"split": 2}, UsageError, "It has: 1"),
        (["a/1.mp4", "a/2.mp4"], {"group_pattern": "("}, UsageError, "not a regular expression"),
        (["a/1.mp4", "a/2.mp4"], {"group_pattern": "p[0-9]"}, UsageError, "matches no file.*'1'"),
    ],
)
def test_wrong_folders(tmp_path, names, options, error, message):
    with pytest.raises(error, match=message):
        open_dataset(make(tmp_path, names), **options)


@pytest.mark.parametrize(
    ("train", "val"),
    [("train", "eval"), ("videos_train", "videos_val"), ("TrainSet", "TestSet"), ("train_256", "val_256")],
)
def test_other_names_of_the_two_sides(tmp_path, train, val):
    dataset = open_dataset(make(tmp_path, [f"{side}/{name}/1.mp4" for side in (train, val) for name in "ab"]))
    assert (dataset.classes, ids(dataset.val)) == (("a", "b"), [f"{val}/a/1.mp4", f"{val}/b/1.mp4"])


def test_classes_that_only_contain_the_word_are_classes(tmp_path):
    classes = ("blood_test", "festival", "restrain", "weight_training")
    assert open_dataset(make(tmp_path, [f"{name}/{n}.mp4" for name in classes for n in range(3)])).classes == classes


@pytest.mark.parametrize(
    ("sides", "message"),
    [(["train", "held_out"], "may be two classes, or"), (["a_train", "a_val", "b_train", "b_val"], "several ways")],
)
def test_doubt_about_the_sides_is_named(tmp_path, sides, message):
    with pytest.raises(StairError, match=message):
        open_dataset(make(tmp_path, [f"{side}/{name}/1.mp4" for side in sides for name in "ab"]))


def test_spellings_of_a_class_or_a_person_are_one(tmp_path):
    composed, split = "ダンス", unicodedata.normalize("NFD", "ダンス")
    people = ["anna", "ben", "chie", "dan", "emi"]
    names = [f"{composed}/{p}/1.mp4" for p in people] + [f"{split}/{p.title()}/2.mp4" for p in people]
    dataset = open_dataset(make(tmp_path, [*names, *(f"walk/{p.upper()}/3.mp4" for p in people)]))
    assert [unicodedata.normalize("NFC", name) for name in dataset.classes] == ["walk", composed]
    assert len(dataset.val) == 3 and len({video.id.split("/")[1].lower() for video in dataset.val}) == 1
    assert dataset.spelled_as(["Walk", composed]).classes == ("Walk", composed)


def test_copies_under_other_names_stay_together(tmp_path):
    (tmp_path / "a").mkdir()
    for n in range(20):
        for name in (f"{n}.avi", f"{n} (1).avi"):
            (tmp_path / "a" / name).write_text(f"video {n}")
    dataset = open_dataset(tmp_path)
    assert list(Counter(dataset.path(video).read_text() for video in dataset.val).values()) == [2] * 4


def test_frame_folders_and_gifs_are_videos_and_the_rest_is_counted(tmp_path):
    frames = [f"train/a/take.{n}/img_{k:05}.jpg" for n in (1, 2) for k in (1, 2)]
    others = ["train/b/1.gif", "train/b/1.jpg", "train/b/2.JPG", "val/a/x.h264", "val/a/x.raw", "val/a/Thumbs.db"]
    (make(tmp_path, frames + others) / frames[0]).write_text("not a copy of take 2")
    dataset = open_dataset(tmp_path)
    assert ids(dataset.videos) == ["train/a/take.1", "train/a/take.2", "train/b/1.gif", "val/a/x.h264"]
    assert len({video.group for video in dataset.videos}) == 4
    assert dataset.note.startswith("Other files were passed over: 2 .jpg, 1 .raw. 2 of the videos are folders")


def test_looping_links_lose_nothing_else(tmp_path):
    make(tmp_path, names := [f"{name}/{n}.mp4" for name in "ab" for n in range(3)])
    for link, target in {"a/self": "self", "a/up": "..", "loop": "loop", "b/self.mp4": "self.mp4"}.items():
        (tmp_path / link).symlink_to(target)
    dataset = open_dataset(tmp_path, whole=True)
    assert (ids(dataset.val), sorted(dataset.contents)) == ([*names, "b/self.mp4"], names)


def with_train(videos):
    return Dataset("folders", "custom", 1, Path(), None, tuple("abcd"), tuple(videos), ())


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), max_size=80), st.randoms())
def test_holdout_has_some_of_each_class_and_never_all(pairs, random):
    videos = [Video(f"{n}.mp4", label, f"g{group}") for n, (label, group) in enumerate(pairs)]
    held = with_train(videos).holdout()
    taken = Counter(video.label for video in videos if video.id in held)
    for label, total in Counter(video.label for video in videos).items():
        assert min(1, total - 1) <= taken[label] < total
    random.shuffle(videos)
    assert with_train(videos).holdout() == held


def test_holdout_is_a_tenth_in_whole_groups():
    videos = [Video(f"{n}.mp4", n % 4, f"g{n % 80}") for n in range(400)]
    held = with_train(videos).holdout()
    assert list(Counter(video.group for video in videos if video.id in held).values()) == [5] * 8


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "CMYK", "P"])
def test_image_folders(tmp_path, mode):
    name = os.fsdecode(b"caf\xe9") + (".JPEG" if mode in ("RGB", "CMYK") else ".png")
    make(tmp_path, [f"train/n01/{name}", "train/n01/clip.mp4", "val/n01/b.jpg"])
    exif = Image.Exif()
    exif[0x0112] = 6  # shown turned clockwise
    image = Image.fromarray(np.rot90(quadrants(96, 128))).convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save(tmp_path / "train" / "n01" / name, exif=exif, quality=95)
    dataset = open_image_folders(tmp_path)
    (video,) = dataset.train
    source = ImageSource(dataset.path(video), FrameSpec(48))
    assert (source.count("frames"), source.size("frames")) == (1, (48, 64))
    assert source.frames([0], 2)[0].shape == (24, 32, 3)
    assert np.abs(corners(source.frames([0])[0]) - COLOURS).max() <= 3


@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_image_that_is_cut_off(tmp_path, kept):
    path = tmp_path / "a.jpg"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)).save(path)
    os.truncate(path, int(kept * path.stat().st_size))
    with pytest.raises(StairError, match=r"a\.jpg is not an image, or is cut off"):
        ImageSource(path, FrameSpec())
