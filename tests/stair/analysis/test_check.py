"""`stair check` and `stair prepare`."""

import re
import shutil
import sys
from dataclasses import replace

import pytest

from stair import cli
from stair.analysis.check.estimate import estimate
from stair.analysis.check.figure import draw_statistics
from stair.analysis.check.survey import survey_dataset
from stair.catalogue import RECIPES
from stair.commands.prepare import full_size_streams
from stair_core.cache.entries import VideoFile
from stair_core.cache.store import Cache
from stair_core.datasets import open_dataset
from stair_core.parallel.devices import Resources
from stair_core.streams import FrameSpec
from stair_core.video import verify
from tests.support.videos import counting


@pytest.fixture
def stair(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["stair", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            cli.main()
        return exit_.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def sound(tmp_path):
    for n, name in enumerate(["train/$5 & <b>/a", "train/料理/a", "train/料理/b", "val/$5 & <b>/c", "val/料理/c"]):
        counting(tmp_path / "sound" / f"{name}.mp4", 2, first=n)
    return tmp_path / "sound"


@pytest.fixture
def faulty(tmp_path):
    root = tmp_path / "faulty"
    for n, name in enumerate(["a/v_a_g01_c01", "a/v_a_g01_c02", "a/twice", "b/original", "b/torn"]):
        counting(root / f"{name}.mkv", 25, first=n)
    shutil.copy(root / "b/original.mkv", root / "b/copy.mkv")
    (root / "b/torn.mkv").write_bytes((root / "b/torn.mkv").read_bytes()[:9000])
    (root / "classInd.txt").write_text("1 a\n2 b\n3 gone\n")
    (root / "trainlist01.txt").write_text("a/v_a_g01_c01.mkv\na/twice.mkv\nb/original.mkv\nb/torn.mkv\ngone/x.mkv")
    (root / "testlist01.txt").write_text("a/v_a_g01_c02.mkv\na/twice.mkv\nb/copy.mkv")
    return root


def test_check_names_and_counts_every_fault(stair, faulty):
    status, out, _ = stair("check", faulty)
    assert status == 1
    for expected in (
        r"missing: .*gone/x\.mkv",
        r"unreadable: .*torn\.mkv is cut off",
        r"leak: a/twice\.mkv is listed for training too",
        r"leak: a/v_a_g01_c02\.mkv shares .*g01.* with a/v_a_g01_c01\.mkv",
        r"leak: b/copy\.mkv is a copy of b/original\.mkv",
        r"training +5 +1 +1 +3 +0 to 2",
        r"validation +3 +0 +0 +3 +0 to 2",
        r"no usable training video \(1\): gone",
        r"Leaks: 3 ",
        r"Durations: 1\.0 to 1\.0 s",
    ):
        assert re.search(expected, out), expected
    assert re.search(r"training +5 +1 +0 +4", stair("check", faulty, "--quick")[1])
    assert stair("check", faulty, "--print-splits")[:2] == (0, "1\n")


def test_prepare_finishes_the_rest_and_fails_in_part(stair, faulty, tmp_path):
    status, out, err = stair("prepare", faulty, "--cache", tmp_path / "cache", "--gpus", "none")
    assert (status, out) == (1, f"5 of 7 videos are ready in {tmp_path / 'cache'}\n")
    assert "torn.mkv is cut off" in err and "x.mkv is missing" in err


def test_sound_dataset_is_checked_and_prepared_and_not_written_to(stair, sound, tmp_path):
    before, options = sorted(sound.rglob("*")), ("--cache", tmp_path / "cache", "--flow", "tvl1", "--workers", 1)
    status, out, _ = stair("check", sound, *options[:2], "--figure", tmp_path / "figure.svg")
    assert status == 0 and "Leaks: none" in out and "Cache of frames: 5 videos to go" in out
    assert "$5 &amp; &lt;b&gt;" in (tmp_path / "figure.svg").read_text()
    assert stair("prepare", sound, *options, "--gpus", "none")[0] == 0
    assert "Cache of frames: complete\nCache of flow: complete" in stair("check", sound, *options)[1]
    assert sorted(sound.rglob("*")) == before


def test_each_task_of_srun_prepares_its_share(stair, sound, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    for rank, (own, total) in enumerate([(3, 3), (2, 5)]):
        monkeypatch.setenv("SLURM_PROCID", str(rank))
        status, _, err = stair("prepare", sound, "--cache", cache, "--gpus", "none")
        assert status == 0 and f"takes {own} of 5 videos" in err
        assert len({path.name for path in cache.rglob("*.pack")}) == total


def test_prepare_with_ranks_works_in_other_processes(stair, sound, tmp_path, monkeypatch):
    monkeypatch.setattr("stair_core.cache.store.write_entries", lambda *_: pytest.fail("decoded in this process"))
    assert stair("prepare", sound, "--cache", tmp_path / "cache", "--ranks", 2)[0] == 0
    assert len({path.name for path in (tmp_path / "cache").rglob("*.pack")}) == 5


@pytest.mark.parametrize("name", ["lrcn", "spatial", "temporal", "resnet3d"])
def test_prepare_makes_what_the_papers_recipes_read(name, sound):
    official = replace(open_dataset(sound), version="v1.0")
    assert RECIPES[name].input.stream in full_size_streams(official, "brox")


@pytest.mark.parametrize("command", ["check", "prepare"])
def test_cache_inside_the_dataset_is_refused(stair, sound, tmp_path, command):
    (tmp_path / "link").symlink_to(sound)
    status, _, err = stair(command, sound, "--cache", tmp_path / "link" / "cache")
    assert status == 2 and "nothing is ever written there" in err
    assert not (sound / "cache").exists()


def test_wrong_figure_name_is_refused_before_the_work(stair, sound, tmp_path):
    status, out, err = stair("check", sound, "--figure", tmp_path / "figure.gif")
    assert (status, out) == (2, "") and ".png" in err


def test_a_users_file_in_the_figures_way_is_found_before_the_work(stair, sound, tmp_path):
    (tmp_path / "figure.png").write_text("mine")
    status, out, err = stair("check", sound, "--figure", tmp_path / "figure.png")
    assert (status, out) == (1, "") and "in the way" in err


def test_disk_estimate_is_near_what_the_cache_takes(tmp_path):
    videos = [counting(tmp_path / f"{n}.mp4", 10 + 5 * n, fps=(25, 60)[n % 2]) for n in range(14)]
    cache, stream = Cache(tmp_path / "cache"), FrameSpec(48)
    cache.fill(videos, [stream], Resources(workers=1))
    cost = estimate({VideoFile(str(video)): verify(video) for video in videos}, stream)
    assert cost.bytes == pytest.approx(sum(cache.entry(video, stream).stat().st_size for video in videos), rel=0.1)


def test_figure_shows_the_counts(faulty):
    classes, durations, sizes = draw_statistics(survey_dataset(open_dataset(faulty), quick=False, threads=1)).axes
    assert [text.get_text() for text in classes.get_yticklabels()] == ["a", "b", "gone"]
    assert [bar.get_width() for bar in classes.patches] == [2, 1, 0, 2, 1, 0]
    assert sum(bar.get_height() for bar in durations.patches) == sizes.patches[0].get_width() == 5
