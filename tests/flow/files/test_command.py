import dataclasses
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest

import flow
from benchmarks.flow_scenes import texture
from flow.files.export import name_videos
from flow.files.formats import FORMATS
from stair.commands import flow as command
from stair_core.errors import StairError, UsageError
from stair_core.pack import Pack
from stair_core.streams import FrameSpec
from stair_core.video import read_frames, write_video
from tests.flow.files.pans import MOTION, assert_motion, contents, pan, stair_flow


def test_the_command_offers_every_format():
    assert tuple(FORMATS) == command.FORMATS


@pytest.mark.parametrize(("kind", "name"), [("pack", "a.pack"), ("denseflow", "a"), ("flo", "a")])
def test_each_format_reads_back(tmp_path, kind, name):
    pan(tmp_path / "in/class/a.mp4")
    pan(tmp_path / "in/still/a.mp4", frames=1)
    stair_flow(tmp_path / "in", "--out", tmp_path / "out", "--format", kind, "--bound", 8)
    assert_motion(list(flow.read(tmp_path / "out/class" / name)), 4)
    assert_motion(list(flow.read(tmp_path / "out/still" / name)), 1, (0, 0))


def test_opencv_alone_reads_denseflows_layout(tmp_path):
    stair_flow(pan(tmp_path / "a.mp4"), "--out", tmp_path / "out", "--format", "denseflow", "--method", "brox")
    names = [[f"flow_{axis}_{index:05d}.jpg" for axis in "xy"] for index in range(4)]
    assert sorted(path.name for path in (tmp_path / "out/a").iterdir()) == sorted(np.ravel(names))
    images = [np.dstack([cv2.imread(f"{tmp_path}/out/a/{n}", cv2.IMREAD_UNCHANGED) for n in two]) for two in names]
    assert_motion(np.array(images) / 255 * 40 - 20, 4)


def test_flo_files_hold_exactly_what_compute_gives(tmp_path):
    video = pan(tmp_path / "a.mp4")
    stair_flow(
        video, "--out", tmp_path / "out", "--format", "flo", "--set", "warps=2", "--short-side", 96, "--max-fps", 15
    )
    fields = [cv2.readOpticalFlow(str(path)) for path in sorted((tmp_path / "out/a").iterdir())]
    np.testing.assert_array_equal(fields, flow.compute(read_frames(video, FrameSpec(96, 15)), flow.Guided(warps=2)))
    assert_motion(fields, 2, (8, -4), (96, 128))


def test_previews_can_be_added_later(tmp_path):
    pan(tmp_path / "a.mp4", frames=12)
    arguments = (tmp_path, "--out", tmp_path / "out", "--method", "tvl1")
    stair_flow(*arguments)
    stored = (tmp_path / "out/a.pack").stat()
    for _ in range(2):  # the second run must not take the preview for a video
        stair_flow(*arguments, "--preview", "image", "--preview", "video")
    assert set(contents(tmp_path / "out")) == {"a.pack", "a.flow.png", "a.flow.mp4"}
    assert (tmp_path / "out/a.pack").stat().st_ino == stored.st_ino
    expected = flow.colour(np.array([[MOTION]], np.float32), 2.4)[0, 0]
    sheet = cv2.imread(str(tmp_path / "out/a.flow.png"))[..., ::-1]
    movie = np.stack(list(read_frames(tmp_path / "out/a.flow.mp4", FrameSpec(None, None))))
    assert len(movie) == 11
    for panel in (sheet[160:, :213], movie[5, :, 213:426]):
        np.testing.assert_allclose(np.median(panel, axis=(0, 1)), expected, atol=25)


def test_a_second_run_computes_only_what_changed(tmp_path):
    videos = [pan(tmp_path / f"in/{name}.mp4") for name in "abc"]
    arguments = ("--out", tmp_path / "out", "--format", "flo")
    assert "3 computed, 0 already" in stair_flow(tmp_path / "in", *arguments)
    pan(videos[0], frames=3)
    assert "1 computed, 2 already" in stair_flow(tmp_path / "in", *arguments)
    assert len(list((tmp_path / "out/a").iterdir())) == 2
    assert "0 computed, 3 already" in stair_flow((tmp_path / "in").rename(tmp_path / "moved"), *arguments)


def test_nothing_else_is_overwritten_or_taken_for_done(tmp_path):
    out, video = tmp_path / "out", pan(tmp_path / "a.mp4")
    stair_flow(video, "--out", out)
    (out / "a").mkdir()
    (out / "a/mine.txt").write_text("mine")
    before = contents(out)
    for arguments, message in [
        ((video, "--method", "tvl1"), "another --method"),
        ((video, "--bound", 5), "another --bound"),
        ((video, "--short-side", 16), "another --short-side"),
        ((pan(tmp_path / "other/a.mp4", frames=3),), "is the flow of"),
        ((video, "--format", "flo"), "did not make it"),
    ]:
        with pytest.raises(StairError, match=message):
            stair_flow(*arguments, "--out", out)
    assert contents(out) == before


def test_names_never_clash(tmp_path):
    expected = {"one/a.mp4": "a.mp4", "one/a.avi": "a.avi", "one/b.mp4": "b.mp4", "one/b/c.d.mp4": "b/c.d"}
    expected |= {"one/e/f.mp4": "one/e/f.mp4", "two/e/f.mp4": "two/e/f.mp4", "two/g.mp4": "g", "...mp4": "...mp4"}
    for name in expected:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    names = name_videos([tmp_path / "one", tmp_path / "two", tmp_path / "two/g.mp4", tmp_path / "...mp4"])
    assert names == {tmp_path / video: Path(name) for video, name in expected.items()}


@pytest.mark.parametrize("option", [("--bound", 0), ("--bound", "nan"), ("--quality", 0), ("--short-side", 0)])
def test_wrong_options_write_nothing(tmp_path, option):
    with pytest.raises(UsageError):
        stair_flow(pan(tmp_path / "a.mp4"), "--out", tmp_path / "out", *option)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), flow.Guided()),
        (("--method=brox",), flow.Brox()),
        (("--set=alpha=9",), flow.Guided(alpha=9)),
        (("--set=flatten=0.8",), flow.TVL1(flatten=0.8)),  # which only TV-L1 has
        (("--method=fast", "--set=updates=3"), dataclasses.replace(flow.METHODS["fast"], updates=3)),
    ],
)
def test_the_options_choose_the_settings(tmp_path, options, expected):
    stair_flow(pan(tmp_path / "a.mp4"), "--out", tmp_path / "out", *options)
    with Pack(tmp_path / "out/a.pack") as pack:
        assert pack.meta["spec"]["settings"] == dataclasses.asdict(expected)


@pytest.mark.parametrize(("kind", "name"), [("pack", "a.pack"), ("denseflow", "a")])
def test_the_bound_grows_with_the_frame_and_clipping_is_told(tmp_path, kind, name):
    scene = cv2.resize(texture(np.random.default_rng(0), (180, 260)).clip(0, 255).astype(np.uint8), (1040, 720))
    write_video(tmp_path / "a.mp4", [np.dstack([scene[:, x : x + 960]] * 3) for x in (48, 0)], 30)
    printed = stair_flow(tmp_path / "a.mp4", "--out", tmp_path / "fitted", "--format", kind)
    assert "bound of 56 pixels." in printed
    np.testing.assert_allclose(np.median(next(flow.read(tmp_path / "fitted" / name)), axis=(0, 1)), (48, 0), atol=0.5)
    printed = stair_flow(tmp_path / "a.mp4", "--out", tmp_path / "low", "--format", kind, "--bound", 20)
    assert int(re.search(r"(\d+)% in .*a.mp4", printed)[1]) > 90


def test_a_folder_of_frames_is_a_video(tmp_path):
    folder = tmp_path / "in/take.1"
    folder.mkdir(parents=True)
    for number, frame in enumerate(read_frames(pan(tmp_path / "a.mp4"), FrameSpec(None)), 8):
        cv2.imwrite(str(folder / f"{number}.png"), frame)
    for given in (folder, folder.parent):
        stair_flow(given, "--out", tmp_path / "out")
        assert set(contents(tmp_path / "out")) == {"take.1.pack"}
    assert_motion(list(flow.read(tmp_path / "out/take.1.pack")), 4)


def start(*args):
    arguments = [sys.executable, "-m", "stair", "flow", *map(str, args), "--gpus", "none"]
    return subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, start_new_session=True)


def test_bad_videos_are_named_and_the_rest_finish(tmp_path):
    whole = pan(tmp_path / "in/good.mp4").read_bytes()
    (tmp_path / "in/cut.mp4").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "in/empty.avi").touch()
    (tmp_path / "in/gone.mp4").symlink_to("nowhere")
    process = start(tmp_path / "in", "--out", tmp_path / "out")
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert all(name in errors for name in ("cut.mp4", "empty.avi", "gone.mp4", "3 of 4 videos failed"))
    assert "Traceback" not in errors
    assert set(contents(tmp_path / "out")) == {"good.pack"}


@pytest.mark.parametrize(
    ("kind", "stop", "workers"),
    [("denseflow", signal.SIGKILL, 1), ("pack", signal.SIGKILL, 5), ("pack", signal.SIGINT, 2)],
)
def test_kill_and_resume(tmp_path, kind, stop, workers):
    pan(tmp_path / "in/0.mp4", frames=2)
    long = pan(tmp_path / "in/1.mp4", frames=300)
    for index in range(2, workers + 1):
        os.link(long, tmp_path / f"in/{index}.mp4")
    out, options = tmp_path / "out", ("--format", kind, "--workers", workers)
    stair_flow(tmp_path / "in", "--out", tmp_path / "whole", "--format", kind)
    expected = contents(tmp_path / "whole")

    process = start(tmp_path / "in", "--out", out, *options)
    while not (any(out.glob("0*")) and any(out.glob(".stair-flow/*.partial/*"))):
        assert process.poll() is None
        time.sleep(0.002)
    children = psutil.Process(process.pid).children()
    (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    assert "Traceback" not in process.communicate()[1]  # which waits for the workers too, as they share the pipe
    assert process.returncode != 0
    assert (workers > 4) == bool(children)
    kept = {name: data for name, data in contents(out).items() if not name.startswith(".")}
    assert kept.items() < expected.items()
    assert stop == signal.SIGKILL or not any(out.rglob("*.partial"))

    assert " 0 already" not in stair_flow(tmp_path / "in", "--out", out, "--format", kind)
    assert contents(out) == expected
    assert not any(out.rglob("*.partial"))
