from dataclasses import replace

import numpy as np
import pytest

from stair.demo import TIME_REVERSED_PAIRS, generate
from stair.demo.actions import ACTIONS
from stair.demo.drawing import draw_video
from stair_core.datasets import open_dataset
from stair_core.errors import StairError
from stair_core.streams import FrameSpec
from stair_core.video import read_frames
from tests.support.fabricate import STAIR_CLASSES

BY_NAME = {action.name: action for action in ACTIONS}


def draw(name, seed=0):
    return draw_video(BY_NAME[name], np.random.default_rng(seed))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_folder_opens_as_stair_actions_and_says_that_it_is_generated(tmp_path):
    generate(tmp_path, train_per_class=2, val_per_class=1)
    dataset = open_dataset(tmp_path)
    assert (dataset.name, dataset.version, len(dataset.train), len(dataset.val)) == ("stair", "custom", 16, 8)
    assert set(dataset.classes) < set(STAIR_CLASSES)
    assert all(video.id.split("/")[0] == dataset.classes[video.label] for video in dataset.train + dataset.val)
    assert len({dataset.path(video).read_bytes() for video in dataset.train + dataset.val}) == 24
    assert np.shape(list(read_frames(dataset.path(dataset.val[0]), FrameSpec(None, None)))) == (24, 96, 128, 3)
    assert "generated" in (tmp_path / "README.txt").read_text()


def test_a_second_call_draws_only_what_is_missing(tmp_path):
    generate(tmp_path, 3, 1, 1)
    whole = contents(tmp_path)
    lost, kept, *_ = sorted(tmp_path.rglob("*.mp4"))
    lost.unlink()
    written = kept.stat().st_mtime_ns
    generate(tmp_path, 3, 1, 1)
    assert contents(tmp_path) == whole
    assert kept.stat().st_mtime_ns == written


def test_other_data_is_not_overwritten(tmp_path):
    (tmp_path / "videolist_train.txt").write_text("real")
    with pytest.raises(StairError, match="another folder"):
        generate(tmp_path)
    assert list(contents(tmp_path).values()) == [b"real"]


def test_videos_of_two_seeds_are_not_mixed(tmp_path):
    generate(tmp_path, 0, 1, 0)
    with pytest.raises(StairError, match="another folder"):
        generate(tmp_path, 1, 1, 0)


@pytest.mark.parametrize(("forwards", "backwards"), TIME_REVERSED_PAIRS)
def test_only_the_order_of_frames_tells_a_reversed_pair_apart(forwards, backwards):
    assert np.array_equal(draw(forwards), draw(backwards)[::-1])


@pytest.mark.parametrize(("name", "direction"), [("standing_up", 1), ("entering_room", 1), ("sitting_down", -1)])
@pytest.mark.parametrize("seed", range(3))
def test_any_ten_frames_show_the_head_rising_or_falling(name, direction, seed):
    dark = draw(name, seed).max(axis=-1) < 100
    top = dark.any(axis=2).argmax(axis=1)
    assert (direction * (top[:-9] - top[9:]) >= 3).all()


def test_only_the_object_tells_drinking_from_telephoning():
    empty = [replace(BY_NAME[name], prop=None) for name in ("drinking", "telephoning")]
    assert np.array_equal(*(draw_video(action, np.random.default_rng(0)) for action in empty))
    differing = np.abs(draw("drinking").astype(int) - draw("telephoning")).max(axis=-1) > 100
    assert differing.sum(axis=(1, 2)).min() > 300


def test_action_ids_are_the_official_ones(real_data):
    official = (real_data / "lists/stair-v1.0/actionlist.csv").read_text(encoding="utf-8")
    assert all(f"\n{action.id},{action.name}," in official for action in ACTIONS)
