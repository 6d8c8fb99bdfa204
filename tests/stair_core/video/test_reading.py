"""Healthy videos come out as a player shows them."""

import csv
import os
import struct
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stair_core.streams import FrameSpec
from stair_core.video import (
    VideoError,
    find_videos,
    probe,
    read_frames,
    reads_as_before,
    scale_frames,
    verify,
    write_video,
)
from stair_core.video.timing import is_between_samples, resample
from tests.support.videos import AS_STORED, COLOURS, LUMA, corners, counting, encode, numbered, numbers, quadrants

UP_TO_30 = FrameSpec(short_side=None)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_rotation_mirror_and_pixel_shape(tmp_path, turns, mirrored):
    def adjust(stream):
        stream.set_display_rotation(90 * turns, mirrored)
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    path = encode(tmp_path / "a.mp4", [quadrants(48, 64)] * 2, adjust=adjust)
    shown = np.rot90(quadrants(48, 96), turns)[:, :: -1 if mirrored else 1]
    assert (probe(path).height, probe(path).width) == shown.shape[:2]
    for frame in read_frames(path, FrameSpec(short_side=24)):
        assert frame.shape == shown[::2, ::2].shape and frame.flags.c_contiguous
        assert np.abs(corners(frame) - corners(shown)).max() <= 3


@pytest.mark.parametrize("short_side", [None, 20, 100])
@pytest.mark.parametrize(
    ("name", "size", "options"),
    [
        ("601.mp4", (48, 64), {}),
        ("601-full.mp4", (48, 64), {"full": True}),
        ("709.mp4", (48, 64), {"matrix": "709"}),
        ("709-full.webm", (48, 64), {"matrix": "709", "full": True, "codec": "libvpx-vp9"}),
        ("10-bit.mp4", (48, 64), {"matrix": "2020", "pix_fmt": "yuv420p10le"}),
        ("untagged-hd.mp4", (720, 960), {"matrix": "709", "tagged": False}),
        ("odd.avi", (49, 65), {"codec": "mpeg4", "tagged": False}),
        ("odd-444.mp4", (49, 65), {"pix_fmt": "yuv444p"}),
        ("camera.avi", (48, 64), {"codec": "mjpeg", "pix_fmt": "yuvj420p", "full": True}),
        ("interlaced.mp4", (48, 64), {"options": {"qp": "12", "x264-params": "tff=1"}}),
    ],
)
def test_colours(tmp_path, name, size, options, short_side):
    (frame,) = read_frames(encode(tmp_path / name, [quadrants(*size)], **options), FrameSpec(short_side))
    assert frame.shape[:2] == (size if short_side is None else (short_side, round(short_side * size[1] / size[0])))
    assert np.abs(corners(frame) - COLOURS).max() <= 3


def test_grey(tmp_path):
    path = encode(tmp_path / "a.mkv", [quadrants()], codec="ffv1", pix_fmt="gray", full=True)
    (frame,) = read_frames(path, AS_STORED)
    assert np.abs(corners(frame) - (COLOURS @ LUMA["601"])[..., None]).max() <= 1


@pytest.mark.parametrize("second_size", [(96, 128), (32, 32)])
def test_size_and_clock_change_midway(tmp_path, second_size):
    first = counting(tmp_path / "a.ts", 10, ticks=range(5000, 5010))
    second = encode(tmp_path / "b.ts", [numbered(n, *second_size) for n in range(10, 20)])
    first.write_bytes(first.read_bytes() + second.read_bytes())
    assert {frame.shape for frame in read_frames(first, UP_TO_30)} == {(48, 64, 3)}
    assert numbers(first, UP_TO_30) == list(range(20))


CODECS = {"webm": "libvpx", "avi": "mpeg4", "mpg": "mpeg2video", "wmv": "wmv2", "flv": "flv"}


def test_every_kind_is_found_and_read_and_junk_is_not(tmp_path):
    suffixes = ["MOV", "MP4", "avi", "flv", "mkv", "mp4", "mpg", "ts", "webm", "wmv"]
    paths = [tmp_path / "d" / f"clip.{suffix}" for suffix in suffixes]
    for index, path in enumerate(paths):
        counting(path, 8, 8 * index, codec=CODECS.get(path.suffix[1:], "libx264"))
    for junk in ("._clip.mp4", ".DS_Store", "Thumbs.db", "notes.txt", "__MACOSX/a.mp4", ".trash/a.mp4"):
        (tmp_path / junk).parent.mkdir(exist_ok=True)
        (tmp_path / junk).write_bytes(b"junk")
    (tmp_path / "d" / "loop").symlink_to(tmp_path)
    assert find_videos(tmp_path) == paths
    assert [n for path in paths for n in numbers(path, UP_TO_30)] == list(range(80))


@pytest.mark.parametrize(
    "name", ["料理 を する", 'it\'s "so"', "clip%d", "100%", "pipe:1", "-i", "#1 [a]?", os.fsdecode(b"caf\xe9")]
)
def test_names(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / f"{name}.mp4", map(numbered, range(3)), 25)
    (path,) = find_videos(tmp_path.relative_to(tmp_path))
    assert numbers(path) == [0, 1, 2]


@pytest.mark.parametrize("stated", [0, 41, 90, 2**30, 2**32 - 1])
def test_wrong_frame_count_in_the_header(tmp_path, stated):
    path = counting(tmp_path / "a.avi", codec="mpeg4")
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"avih") + 24, stated)
    struct.pack_into("<I", data, data.index(b"strh") + 40, stated)
    path.write_bytes(data)
    assert numbers(path) == list(range(40))
    assert verify(path).seconds == 1.6


def test_metadata_that_is_not_utf8(tmp_path):
    path = counting(tmp_path / "a.avi", 3, codec="mpeg4")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"\xff\xe9\xe9\xff"))
    assert numbers(path) == [0, 1, 2]


@pytest.mark.parametrize("codec", ["mpeg4", "libx264"])
def test_avi_with_reordered_frames(tmp_path, codec):
    path = counting(tmp_path / "a.avi", codec=codec, options={"bf": "2", "b_strategy": "0"})
    assert numbers(path, UP_TO_30) == list(range(40))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_sound_that_outlasts_the_pictures(tmp_path, name):
    assert numbers(counting(tmp_path / name, sound=4), UP_TO_30) == list(range(40))


def test_clip_trimmed_by_an_edit_list(tmp_path):
    assert numbers(counting(tmp_path / "a.mp4", ticks=range(-15, 25)), UP_TO_30) == list(range(15, 40))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
@pytest.mark.parametrize("fps", [12, Fraction(30000, 1001), 30, 50, Fraction(60000, 1001), 60, 240])
def test_high_rates_are_resampled_and_low_ones_kept(tmp_path, name, fps):
    path = counting(tmp_path / name, 48, fps=fps, options={"bf": "3", "b_strategy": "0"})
    step = max(fps / 30, 1)
    assert probe(path).fps == pytest.approx(fps, rel=1e-3)
    assert numbers(path, UP_TO_30) == [round(step * n) for n in range(48) if round(step * n) < 48]


def test_threads_and_skipped_frames_change_no_pixel(tmp_path):
    frames = [numbered(n, 480, 704) for n in range(16)]
    path = encode(tmp_path / "a.mp4", frames, fps=60, options={"preset": "ultrafast", "bf": "3", "b_strategy": "0"})
    every = list(read_frames(path, FrameSpec(32, max_fps=None)))
    np.testing.assert_array_equal(list(read_frames(path, FrameSpec(32))), every[::2])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_variable_rate_is_resampled_by_time(tmp_path, name):
    ticks = [*range(20), *range(20, 60, 4)]
    path = counting(tmp_path / name, 30, ticks=ticks, options={"bf": "0"})
    assert numbers(path) == list(range(30))
    assert numbers(path, UP_TO_30) == list(np.searchsorted(ticks, range(57), "right") - 1)


def test_jitter_on_a_fine_clock_loses_no_frame(tmp_path):
    ticks = [20 * n + int(jitter) for n, jitter in enumerate(np.random.default_rng(0).integers(0, 8, 40))]
    assert numbers(counting(tmp_path / "a.mp4", fps=600, ticks=ticks), UP_TO_30) == list(range(40))


@given(st.lists(st.floats(0.001, 0.5), min_size=1, max_size=60), st.floats(5, 240))
def test_resampled_frames_stay_near_their_time(intervals, fps):
    times, rate = np.cumsum([0, *intervals]), min(fps, 30)
    for position, index in enumerate(resample(enumerate(times + 7), fps, rate)):
        now = position / rate
        assert times[index] < now + 1.11 / rate
        assert np.append(times, times[-1])[index + 1] > now - 1.11 / rate


@given(st.floats(5, 500))
def test_frames_that_are_skipped_would_have_been_dropped(fps):
    rate = min(fps, 30)
    kept = resample(((n, n / fps) for n in range(300)), fps, rate)
    assert not any(is_between_samples(n / fps, fps, rate) for n in kept)


def test_written_video(tmp_path):
    write_video(tmp_path / "a.mp4", [quadrants(47, 63)] * 6, 29.97)
    info = verify(tmp_path / "a.mp4")
    assert (info.height, info.width, info.fps, round(info.seconds * info.fps)) == (48, 64, 29.97, 6)
    assert np.abs(corners(next(read_frames(tmp_path / "a.mp4", AS_STORED))) - COLOURS).max() <= 4


def test_the_same_frames_are_written_as_the_same_bytes(tmp_path):
    rng, files = np.random.default_rng(0), set()
    texture = rng.integers(256, size=(30, 60, 3), dtype=np.uint8).repeat(4, 0).repeat(4, 1)
    for _ in range(8):
        [rng.bytes(size) for size in rng.integers(100_000, size=300)]  # the encoder's memory then holds other rubbish
        write_video(tmp_path / "a.mp4", (texture[:, left : left + 160] for left in range(40)), 30)
        files.add((tmp_path / "a.mp4").read_bytes())
    assert len(files) == 1


def test_arrays_are_scaled_like_a_file(tmp_path):
    frames = np.stack([quadrants(96, 128)] * 2)
    from_file = list(read_frames(encode(tmp_path / "a.mp4", frames, pix_fmt="yuv444p"), FrameSpec(30)))
    assert np.abs(np.array(list(scale_frames(frames, FrameSpec(30))), int) - from_file).mean() < 1


@pytest.mark.parametrize(
    "frames", [[], np.zeros((2, 8, 8, 3)), np.zeros((8, 8, 3), "u1"), np.zeros((1, 1, 99, 3), "u1")]
)
def test_wrong_arrays(frames):
    with pytest.raises(VideoError, match="frame"):
        list(scale_frames(frames, FrameSpec()))


def test_real_videos(real_data):
    with (real_data / "videos" / "expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {real_data / "videos" / row["file"] for row in rows} == set(find_videos(real_data / "videos"))
    for row in rows:
        path, count = real_data / "videos" / row["file"], int(row["decoded_frames"])
        size = [int(row["stored_height"]), round(int(row["stored_width"]) * Fraction(row["pixel_aspect"]))]
        info = probe(path)
        assert [info.height, info.width] == (size[::-1] if int(row["rotation"]) % 180 else size), path
        assert info.fps == pytest.approx(float(row["fps"]), rel=0.01), path
        assert reads_as_before(path, FrameSpec()), path
        every = np.array(list(read_frames(path, FrameSpec(16, max_fps=None))))
        assert len(every) == count, path
        if path.suffix == ".avi" or info.fps == 60:  # out-of-order timestamps, and skipped frames
            np.testing.assert_array_equal(list(read_frames(path, FrameSpec(16))), every[:: 1 + (info.fps == 60)])
