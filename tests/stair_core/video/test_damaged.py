"""What is not a whole video is refused, by name and with the cause."""

import os
from contextlib import suppress

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stair_core.streams import FrameSpec
from stair_core.video import VideoError, find_videos, probe, read_frames, verify
from tests.support.videos import counting, encode, numbers, quadrants, silence, yuv_frame

KINDS = {
    "index-first.mp4": {"muxer": {"movflags": "faststart"}},
    "index-last.mp4": {},
    "sound.mp4": {"muxer": {"movflags": "faststart"}, "sound": 2},
    "fast.mp4": {"muxer": {"movflags": "faststart"}, "fps": 120},
    "plain.mkv": {},
    "sound.mkv": {"sound": 2},
    "plain.webm": {"codec": "libvpx"},
    "plain.avi": {"codec": "mpeg4"},
    "sound.avi": {"codec": "mpeg4", "sound": 2},
    "intra.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p", "full": True},
    "h264.avi": {},
    "intra.mkv": {"codec": "ffv1"},
    "plain.flv": {"codec": "flv"},
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return {name: counting(folder / name, 50, **options).read_bytes() for name, options in KINDS.items()}


def assert_refused(path, cause):
    for read in (verify, lambda path: list(read_frames(path, FrameSpec(16)))):
        with pytest.raises(VideoError, match=cause) as caught:
            read(path)
        assert str(path) in str(caught.value)


@pytest.mark.parametrize("preallocated", [False, True])
@pytest.mark.parametrize("name", KINDS)
def test_cut_off_download(tmp_path, whole, name, preallocated):
    data, path = whole[name], tmp_path / name
    path.write_bytes(data)
    assert numbers(path) == list(range(50))
    for percent in (11, 20, 50, 70):
        path.write_bytes(data[: len(data) * percent // 100].ljust(len(data) * preallocated, b"\0"))
        assert_refused(path, "cut off")


@pytest.mark.parametrize("preallocated", [False, True])
@pytest.mark.parametrize("dataset", ["hmdb51", "ucf101"])
def test_real_videos_that_are_cut_off(tmp_path, real_data, dataset, preallocated):
    for video in find_videos(real_data / "videos" / dataset):
        data = video.read_bytes()
        (tmp_path / "a.avi").write_bytes(data[: len(data) // 2].ljust(len(data) * preallocated, b"\0"))
        with pytest.raises(VideoError, match="cut off"):
            verify(tmp_path / "a.avi")


@pytest.mark.parametrize("name", ["index-first.mp4", "plain.mkv", "plain.avi"])
def test_cut_between_two_frames(tmp_path, whole, name):
    path = tmp_path / name
    path.write_bytes(whole[name])
    with av.open(path) as container:
        starts = [packet.pos for packet in container.demux() if packet.size]
    path.write_bytes(whole[name][: starts[25]])
    assert_refused(path, "cut off")


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "is empty"), (b"<!doctype html><title>Quota exceeded</title>", "is not a video")]
)
def test_not_a_video(tmp_path, content, cause):
    (tmp_path / "a.mp4").write_bytes(content)
    assert_refused(tmp_path / "a.mp4", cause)


@pytest.mark.parametrize("cover", [False, True])
def test_sound_only(tmp_path, cover):
    with av.open(tmp_path / "a.mp4", "w") as container:
        packets = silence(container, 1)
        if cover:
            stream = container.add_stream("mjpeg", 1, width=64, height=48, pix_fmt="yuvj420p")
            stream.disposition = av.stream.Disposition.attached_pic
            packets += stream.encode(yuv_frame(quadrants(), "yuvj420p", "601", True)) + stream.encode()
        container.mux(packets)
    assert_refused(tmp_path / "a.mp4", "only sound")


def test_unknown_codec(tmp_path, whole):
    (tmp_path / "a.avi").write_bytes(whole["plain.avi"].replace(b"FMP4", b"QQQQ").replace(b"\0\0\1", b"\1\1\1"))
    assert_refused(tmp_path / "a.avi", "codec")


def test_not_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe.mp4")
    assert_refused(tmp_path / "pipe.mp4", "not a regular file")
    assert_refused(tmp_path / "absent.mp4", "No such file")


def test_frames_over_the_size_limit(tmp_path):
    assert_refused(encode(tmp_path / "wide.mkv", [quadrants(16, 8200)], codec="ffv1"), "limit of 8192")
    thin = encode(tmp_path / "thin.mkv", [quadrants(16, 2000)], codec="ffv1")
    assert probe(thin).width == 2000
    with pytest.raises(VideoError, match="32000x256, over the limit of 8192"):
        next(read_frames(thin, FrameSpec(256)))


@pytest.mark.parametrize("name", ["index-first.mp4", "plain.mkv", "sound.avi"])
@given(changes=st.lists(st.tuples(st.integers(0, 1200) | st.integers(0, 10**5), st.integers(0, 255)), max_size=20))
def test_fuzzed_video_gives_frames_or_a_clear_error(tmp_path, whole, name, changes):
    data = bytearray(whole[name])
    for position, value in changes:
        data[position % len(data)] = value
    (tmp_path / name).write_bytes(data)
    with suppress(VideoError):
        assert len({frame.shape for frame in read_frames(tmp_path / name, FrameSpec(8))}) == 1
