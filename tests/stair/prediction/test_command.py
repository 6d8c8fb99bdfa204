import csv
import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from stair.prediction.captions import draw_text, write_captioned
from stair.prediction.timeline import Segment
from stair_core.runs.folder import Run
from stair_core.streams import FrameSpec
from stair_core.video import probe, read_frames, write_video
from tests.stair.prediction.conftest import MOTIONS
from tests.support.commands import moving_square, stair
from tests.support.copies import rotated
from tests.support.videos import corners, counting, quadrants

IN_CSV = ["'=1+1", "料理 $5 & <b>", r'a,"b"\x1b[31m']


def predict(*arguments, **options):
    return stair("predict", "--gpus=none", *arguments, **options)


@pytest.fixture(scope="module")
def three_actions(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.mp4"
    write_video(path, [frame for motion in MOTIONS.values() for frame in moving_square(motion, seed=1)], 6)
    return path


def test_a_new_process_prints_the_stored_scores_of_a_fused_model(runs, data):
    command = [sys.executable, "-m", "stair", "predict", runs / "two-stream", data / "val", "--json", "--gpus=none"]
    lines = [json.loads(line) for line in subprocess.check_output(command).splitlines()]
    stored = Run(runs / "two-stream").scores()
    expected = {str(data / video): row for video, row in zip(stored.ids, stored.probabilities, strict=True)}
    assert [line["video"] for line in lines] == sorted(expected)
    for line in lines:
        ranked = sorted(zip(expected[line["video"]], stored.classes, strict=True), reverse=True)
        top = [{"label": label, "probability": pytest.approx(probability, rel=1e-5)} for probability, label in ranked]
        assert line == {"video": line["video"], "top": top}


@pytest.mark.parametrize("mode", [(), ("--timeline",)])
def test_bad_videos_are_named_and_the_rest_go_on(runs, video, tmp_path, mode):
    cut = counting(tmp_path / "cut.mkv")
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    (tmp_path / "page.mp4").write_text("<html>")
    (tmp_path / "no videos").mkdir()
    bad = [cut, tmp_path / "page.mp4", tmp_path / "missing.mp4", tmp_path / "no videos", tmp_path / ("x" * 300)]
    result = predict(runs / "two-stream", bad[0], video, *bad[1:], video, "--json", *mode, status=1)
    assert [json.loads(line)["video"] for line in result.out.splitlines()] == [str(video)] * 2
    assert result.err.count("error: ") == len(bad)
    assert all(str(path) in result.err for path in bad)


def test_names_stay_text(runs, video, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = os.fsdecode(b"=A1\x1b[2J\n\xff.mp4")
    shutil.copy(video, name)
    table = predict(runs / "resnet3d", name, f"no{name}", status=1)
    assert all(character.isprintable() for character in (table.out + table.err).replace("\n", ""))
    assert len(table.out.splitlines()) == 4 and "料理 $5 & <b>" in table.out
    rows = list(csv.DictReader(io.StringIO(predict(runs / "resnet3d", name, "--csv").out)))
    assert {row["label"] for row in rows} == set(IN_CSV)
    assert [(row["video"], row["rank"]) for row in rows] == [(r"'=A1\x1b[2J\n\udcff.mp4", rank) for rank in "123"]
    line = json.loads(predict(runs / "resnet3d", name, "--json", "--top=2").out)
    assert line["video"] == name and len(line["top"]) == 2


def test_a_timeline_in_each_format(runs, three_actions):
    arguments = runs / "temporal", three_actions, "--timeline", "--window=1", "--stride=1"
    segments = json.loads(predict(*arguments, "--json").out)["timeline"]
    assert [(s["start"], s["end"], s["label"]) for s in segments] == [(i, i + 1, n) for i, n in enumerate(MOTIONS)]
    header, *rows = csv.reader(io.StringIO(predict(*arguments, "--csv").out))
    assert header == ["video", "start", "end", "label", "probability"]
    assert [(float(row[1]), float(row[2]), row[3]) for row in rows] == [(i, i + 1, n) for i, n in enumerate(IN_CSV)]
    assert [float(row[4]) for row in rows] == pytest.approx([s["probability"] for s in segments], rel=1e-5)
    line = predict(*arguments).out.splitlines()[3]
    assert line.split(maxsplit=3) == ["0:00:01.0", "0:00:02.0", f"{segments[1]['probability']:.1%}", IN_CSV[1]]


def test_windows_are_printed_with_all_their_probabilities(runs, three_actions):
    arguments = runs / "temporal", three_actions, "--windows", "--window=1"
    lines = [json.loads(line) for line in predict(*arguments, "--json").out.splitlines()]
    assert [line["start"] for line in lines] == [0, 0.5, 1, 1.5, 2]
    assert [max(line["probabilities"], key=line["probabilities"].get) for line in lines[::2]] == list(MOTIONS)
    header, *rows = csv.reader(io.StringIO(predict(*arguments, "--csv").out))
    assert header[5] == "p(=1+1)"
    assert [list(map(float, row[5:])) for row in rows] == [list(line["probabilities"].values()) for line in lines]


def test_the_least_probability_and_duration(runs, three_actions):
    unsure = json.loads(predict(runs / "resnet3d", three_actions, "--min-probability=1", "--json").out)
    assert [row["label"] for row in unsure["top"]] == ["unknown"]
    arguments = runs / "temporal", three_actions, "--timeline", "--window=1", "--stride=1", "--min-duration=2"
    assert [(s["start"], s["end"]) for s in json.loads(predict(*arguments, "--json").out)["timeline"]] == [(0, 3)]


def test_times_after_a_long_pause_are_a_players(runs, tmp_path):
    path = counting(tmp_path / "pause.mp4", count=20, fps=5, ticks=[*range(10), *range(365, 375)])
    segments = json.loads(predict(runs / "resnet3d", path, "--timeline", "--json").out)["timeline"]
    assert segments[-1]["end"] == pytest.approx(75, abs=0.3)


@pytest.mark.parametrize("states_duration", [True, False])
def test_a_long_video_needs_a_timeline(runs, tmp_path, states_duration):
    path = counting(tmp_path / ("long.mp4" if states_duration else "long.h264"), count=400, fps=1)
    assert bool(probe(path).seconds) == states_duration
    assert "--timeline" in predict(runs / "resnet3d", path, status=1).err
    segments = json.loads(predict(runs / "resnet3d", path, "--timeline", "--json").out)["timeline"]
    assert segments[-1]["end"] == pytest.approx(400, abs=5)


@pytest.mark.parametrize(
    "options",
    [
        *("--json --csv", "--window=1", "--captions=a.mp4", "--timeline --top=2", "--top=0", "--classes=a,b"),
        *("--min-duration=1", "--windows --min-duration=1", "--min-probability=80", "--min-probability=nan"),
    ],
)
def test_options_that_do_not_go_together(runs, video, options):
    assert not predict(runs / "resnet3d", video, *options.split(), status=2).out


def test_captions_overwrite_nothing(runs, three_actions, video, tmp_path):
    before, copy = three_actions.read_bytes(), tmp_path / "new" / "copy.mp4"
    (tmp_path / "link.mp4").symlink_to(three_actions)
    roundabout = three_actions.parent / "absent" / ".." / three_actions.name
    arguments = runs / "temporal", three_actions, "--timeline", "--captions"
    for refused in ([three_actions], [tmp_path / "link.mp4"], [roundabout], [tmp_path / "a.avi"], [copy, video]):
        assert "--captions" in predict(*arguments, *refused, status=2).err
    predict(*arguments, copy)
    assert (probe(copy).seconds, probe(copy).fps, probe(copy).height) == (3, 6, 240)
    assert three_actions.read_bytes() == before


def test_captions_have_no_name_until_whole_and_spare_a_file_that_appears(runs, three_actions, tmp_path, monkeypatch):
    target, seen = tmp_path / "copy.mp4", []

    def meanwhile(*arguments):
        seen.extend(path for path in tmp_path.iterdir() if path != target)  # what a kill would leave
        target.write_text("mine")
        return draw_text(*arguments)

    monkeypatch.setattr("stair.prediction.captions.draw_text", meanwhile)
    assert str(target) in predict(runs / "temporal", three_actions, "--timeline", "--captions", target, status=1).err
    assert (seen, list(tmp_path.iterdir()), target.read_text()) == ([], [target], "mine")


def test_a_place_that_cannot_be_written_is_found_before_the_work(runs, three_actions):
    result = predict(runs / "temporal", three_actions, "--timeline", "--captions", three_actions / "a.mp4", status=1)
    assert not result.out and str(three_actions) in result.err


def test_each_frame_shows_its_own_caption_under_an_upright_picture(tmp_path):
    video = rotated(tmp_path / "video", [quadrants(250, 320)] * 6, 60)
    write_captioned(video, [Segment(0, 2 / 60, "料理", 0.5), Segment(2 / 60, 0.1, "up", 1)], tmp_path / "copy.mp4")
    frames = list(read_frames(tmp_path / "copy.mp4", FrameSpec(None, None)))
    texts = [draw_text(text, 30, 320) > 128 for text in ("料理  50%", "up  100%")]
    shown = [[((frame[-30:] > 128) != text).sum() < text.sum() / 5 for text in texts] for frame in frames]
    assert shown == [[True, False]] * 2 + [[False, True]] * 4
    np.testing.assert_allclose(corners(frames[0]), corners(quadrants()), atol=6)


@pytest.mark.filterwarnings("error")
def test_captions_have_glyphs_for_japanese_and_fit_the_picture():
    assert not np.array_equal(draw_text("料理", 30, 200), draw_text("読書", 30, 200))  # missing glyphs look alike
    ink = draw_text("$\\frac a very long name$ " * 2, 30, 200).any(axis=(0, 2))
    assert ink.sum() > 100 and not ink[0] and not ink[-1]
