"""The command, with a stand-in for the networks."""

import shutil

import av
import cv2
import filelock
import numpy as np
import pytest

from stair.building.project import Project
from stair_core.video import probe, read_frames, write_video
from tests.support.cutting import cut, pieces
from tests.support.edits import FPS, edit, scene
from tests.support.videos import AS_STORED, encode

pytestmark = pytest.mark.usefixtures("judge")


def video(path, *shots):
    write_video(path, [frame for shot in shots for frame in shot], FPS)
    return path


def clip_files(root):
    return sorted(root.glob("clips/*/*.mp4"))


def test_every_second_is_a_clip_or_has_a_reason(tmp_path):
    green = [frame // np.array([4, 1, 4], np.uint8) for frame in scene(3, 4)]
    room = scene(4, 18, people=lambda time: 4 <= time < 12)
    result = cut(video(tmp_path / "a.mp4", scene(1, 11), scene(2, 4), green, room), out=tmp_path / "p")
    assert pieces(tmp_path / "p") == [
        (0, 5, ""),
        (5, 10, ""),
        (10, 11, "too short"),
        (11, 15, ""),
        (15, 19, "animation"),
        (19, 23, "no people"),
        (23, 28, ""),
        (28, 31, ""),
        (31, 37, "no people"),
    ]
    assert "5 clips, of which 0" in result.out
    assert "no people: 10.0 s" in result.out


@pytest.mark.parametrize(
    ("name", "fps", "ticks"),
    [
        ("a.mp4", 60, None),
        ("a.ts", 25, None),
        ("a.mkv", 100, np.cumsum(np.random.default_rng(0).integers(2, 8, 500)).tolist()),
    ],
)
def test_a_clip_holds_no_frame_of_another_shot(tmp_path, name, fps, ticks):
    shots = [scene(seed, count / FPS, size=(48, 64)) for seed, count in enumerate((191, 7, 302))]
    encode(tmp_path / name, [frame for shot in shots for frame in shot], fps=fps, ticks=ticks)
    cut(tmp_path / name, out=tmp_path / "p")
    rooms = np.array([np.median(shot, axis=0)[..., 1] for shot in shots])
    shown = [
        {int(abs(rooms - frame[..., 1]).mean(axis=(1, 2)).argmin()) for frame in read_frames(file, AS_STORED)}
        for file in clip_files(tmp_path / "p")
    ]
    assert {frozenset(each) for each in shown} == {frozenset([0]), frozenset([2])}


def test_clips_are_small_and_as_browsers_want_them(tmp_path):
    frames = [cv2.resize(frame, (751, 401)) for frame in scene(1, 1.24)]
    cut(encode(tmp_path / "a.mkv", frames, fps=10, codec="ffv1", pix_fmt="yuv444p", sound=3), out=tmp_path / "p")
    (file,) = clip_files(tmp_path / "p")
    with av.open(file) as container:
        (stream,) = container.streams
        assert (stream.codec.name, stream.pix_fmt, stream.width, stream.height) == ("h264", "yuv420p", 674, 360)
    assert probe(file).seconds == pytest.approx(3.1)
    assert file.read_bytes().index(b"moov") < file.read_bytes().index(b"mdat")


def test_photographs_are_dropped_but_not_somebody_who_keeps_still(tmp_path):
    still = scene(1, 5, speed=0)
    photo = scene(2, 1, size=(192, 256))[0]
    zoomed = [
        cv2.resize(cv2.warpAffine(photo, cv2.getRotationMatrix2D((90, 90), 0, 1 + i / 600), (256, 192)), (128, 96))
        for i in range(5 * FPS)
    ]
    moving = scene(3, 5)
    cut(video(tmp_path / "a.mp4", still, zoomed, moving, moving[-1:] * 5 * FPS), out=tmp_path / "p")
    assert pieces(tmp_path / "p") == [(0, 10, "slide show"), (10, 15, ""), (15, 20, "")]


def test_an_unchanging_room_is_looked_at_once(tmp_path, judge):
    cut(video(tmp_path / "a.mp4", scene(1, 20, people=lambda _: False)), out=tmp_path / "p")
    assert (pieces(tmp_path / "p"), judge.looks) == ([(0, 20, "no people")], 1)


def test_resuming_gives_what_one_run_gives(tmp_path, judge):
    frames = edit([scene(1, 17), scene(2, 9), scene(3, 6)], [("dissolve", 25), ("cut", 0)], [])
    path = video(tmp_path / "a.mp4", frames)
    cut(path, out=tmp_path / "whole")
    looks, judge.looks, judge.fails_after = judge.looks, 0, judge.looks - 2
    cut(path, out=tmp_path / "p", status=1)
    assert 0 < len(pieces(tmp_path / "p")) < len(pieces(tmp_path / "whole"))
    leftover = tmp_path / "p/clips/00001/.0123.partial"
    leftover.touch()
    judge.looks = 0
    cut(path, out=tmp_path / "p")
    assert pieces(tmp_path / "p") == pieces(tmp_path / "whole")
    assert judge.looks < looks
    assert not leftover.exists()


def test_more_videos_are_added_and_none_is_cut_twice(tmp_path):
    first = video(tmp_path / "a.mp4", scene(1, 4))
    shutil.copy(first, tmp_path / "same.mp4")
    assert "1 cut, 1 already there" in cut(tmp_path, out=tmp_path / "p").out
    first.rename(tmp_path / "料理 1.mp4")
    video(tmp_path / "b.mp4", scene(2, 4))
    assert "1 cut, 2 already there" in cut(tmp_path, out=tmp_path / "p").out
    assert len(clip_files(tmp_path / "p")) == 2


def test_a_bad_file_is_named_and_the_others_are_cut(tmp_path):
    (tmp_path / "a.mp4").write_text("<html>")
    (tmp_path / "gone.mp4").symlink_to(tmp_path / "nowhere")
    video(tmp_path / "b.mp4", scene(1, 4))
    video(tmp_path / "one frame.mp4", scene(2, 1 / FPS))
    result = cut(tmp_path, out=tmp_path / "p", status=1)
    assert "a.mp4 is not a video" in result.err
    assert "2 of the videos failed" in result.err
    assert len(clip_files(tmp_path / "p")) == 1


def test_refusals(tmp_path):
    assert "holds no video" in cut(tmp_path, out=tmp_path / "p", status=1).err
    assert not (tmp_path / "p").exists()
    path = video(tmp_path / "a.mp4", scene(1, 1))
    with Project(tmp_path / "p", create=True), filelock.FileLock(tmp_path / "p/.cut.lock"):
        assert "another `stair dataset cut`" in cut(path, out=tmp_path / "p", status=1).err


def test_an_edited_copy_is_marked_and_other_clips_of_the_room_are_not(tmp_path):
    frames = scene(1, 20)
    video(tmp_path / "a.mp4", frames[: 10 * FPS])
    paler = [(0.8 * frame + 40).astype(np.uint8) for frame in frames[33 : 33 + 5 * FPS]]
    video(tmp_path / "b.mp4", [np.pad(cv2.resize(frame, (96, 72)), ((12, 12), (0, 0), (0, 0))) for frame in paler])
    video(tmp_path / "c.mp4", frames[10 * FPS :])
    cut(tmp_path, out=tmp_path / "p")
    with Project(tmp_path / "p") as project:
        assert [row[0] for row in project.rows("SELECT copy_of FROM clips ORDER BY id")] == [None, None, 1, None, None]
