import json

import chainer
import numpy as np
import pytest

import stair
from stair.models.siglip import WIDTH, ImageTower, TextTower
from stair.prediction.zero_shot import prompts, text_features
from stair_core.errors import UsageError
from stair_core.video import write_video
from tests.support import commands

COLOURS = {"a red wall": (230, 20, 20), "a green wall": (20, 200, 20), "a blue wall": (20, 20, 230)}


class Images(chainer.Link):
    """With `Texts`, it stands in for SigLIP: a colour and its name point the same way."""

    seen = 0

    def forward(self, x):
        self.seen += len(x)
        return np.eye(WIDTH, dtype=np.float32)[x[:, 0, 0].argmax(axis=1)]


class Texts:
    seen = ()

    def embed(self, texts):
        self.seen += tuple(texts)
        return np.eye(WIDTH, dtype=np.float32)[[np.argmax(COLOURS[text]) for text in texts]]


@pytest.fixture
def towers(monkeypatch, tmp_path):
    monkeypatch.setenv("STAIR_CACHE", str(tmp_path / "cache"))
    images, texts = Images(), Texts()
    monkeypatch.setattr(ImageTower, "pretrained", lambda: images)
    monkeypatch.setattr(TextTower, "pretrained", lambda folder: texts)
    return images, texts


def walls(seconds):
    """Each colour in turn, at 10 frames a second. No two frames are the same."""
    frames = (
        np.array(list(COLOURS.values()), np.uint8).repeat(10 * seconds, 0)[:, None, None].repeat(48, 1).repeat(64, 2)
    )
    frames[:, -8:] += np.random.default_rng(0).integers(20, size=(len(frames), 8, 64, 3), dtype=np.uint8)
    return frames


def test_names_become_sentences():
    names = ["brushing_teeth", "ApplyEyeMakeup", "watching_TV", "bottle-feeding_baby", "An empty room", "answering"]
    actions = ["brushing teeth", "apply eye makeup", "watching tv", "bottle feeding baby"]
    assert prompts(names) == [*(f"a person {action}" for action in actions), "an empty room", "a person answering"]


@pytest.mark.parametrize("classes", [["料理", "a"], ["1", "2"], ["sit_down", "Sit down"], ["one"], "ab", [1, 2]])
def test_classes_that_it_cannot_tell_apart_are_refused(towers, classes):
    with pytest.raises(UsageError):
        stair.load("zero-shot", classes=classes)


def test_a_text_is_embedded_once_unless_its_file_is_damaged(towers, tmp_path):
    red, green, blue = COLOURS
    text_features([red])
    (file,) = (path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    np.testing.assert_array_equal(text_features([blue, red, green]).argmax(axis=1), [2, 0, 1])
    file.write_bytes(file.read_bytes()[:4])
    np.testing.assert_array_equal(text_features([red, green]), np.eye(2, WIDTH))
    assert towers[1].seen == (red, blue, green, red)


def test_a_timeline_embeds_one_frame_for_each_window(towers):
    segments = stair.load("zero-shot", classes=list(COLOURS)).timeline(walls(4), fps=10)
    assert [segment.label for segment in segments] == list(COLOURS)
    assert [segment.end for segment in segments] == pytest.approx([4, 8, 12], abs=0.5)
    assert towers[0].seen == 12  # for 11 windows


def test_the_real_model_reads_the_users_words(downloads, tmp_path):
    write_video(tmp_path / "walls.mp4", walls(2), 10)
    options = "--classes", ",".join(COLOURS), "--gpus=none", "--stride=2"
    timeline = commands.stair("predict", "zero-shot", tmp_path / "walls.mp4", "--timeline", "--json", *options)
    assert [segment["label"] for segment in json.loads(timeline.out)["timeline"]] == list(COLOURS)
    watched = commands.stair("watch", "zero-shot", tmp_path / "walls.mp4", *options)
    assert [json.loads(line).get("label") for line in watched.out.splitlines()] == [None, *COLOURS]
