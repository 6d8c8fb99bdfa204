"""What is not a whole video is refused, by name and with the cause."""

import itertools
import os
import random
import struct
from contextlib import suppress

import av
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stair_core.streams import FrameSpec
from stair_core.video import VideoError, find_videos, probe, read_frames, reads_as_before, verify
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


HOLED = {"a.mkv": {}, "a.ts": {}, "sound.ts": {"sound": 4}, "a.flv": {}, "a.nut": {}, "a.webm": {"codec": "libvpx"}}
HOLED |= {"a.mpg": {"codec": "mpeg2video"}, "a.wmv": {"codec": "wmv2"}, "a.ivf": {"codec": "libvpx"}}


@pytest.mark.parametrize("name", HOLED)
def test_a_hole_in_the_middle(tmp_path, name):
    path = counting(tmp_path / name, 100, adjust=lambda s: setattr(s.codec_context, "gop_size", 12), **HOLED[name])
    data = path.read_bytes()
    assert numbers(path) == list(range(100)) and reads_as_before(path, FrameSpec())
    start, end = len(data) * 4 // 10, len(data) * 6 // 10
    for filling in (random.Random(0).randbytes(end - start), bytes(end - start)):
        path.write_bytes(data[:start] + filling + data[end:])
        assert_refused(path, "damaged|cut off|cannot be read")
    assert not reads_as_before(path, FrameSpec()) or name in ("a.ivf", "a.flv")


@pytest.mark.parametrize("name", [name for name in HOLED if name != "a.ivf"])
@settings(max_examples=8)
@given(steps=st.lists(st.sampled_from([1, 1, 1, 1, 2, 4, 9, 30]), min_size=20, max_size=60))
def test_pauses_are_no_damage(tmp_path, name, steps):
    path = counting(tmp_path / name, len(steps), ticks=list(itertools.accumulate(steps)), **HOLED[name])
    assert numbers(path) == list(range(len(steps)))


def test_zeros_in_a_stream_with_no_container(tmp_path):
    data = counting(tmp_path / "a.h264", 100).read_bytes()
    (tmp_path / "a.h264").write_bytes(data[:20_000] + bytes(30_000) + data[50_000:])
    assert_refused(tmp_path / "a.h264", "damaged")


def test_damage_spoils_only_the_spans_that_touch_it(tmp_path):
    path = counting(tmp_path / "a.ts", 150, adjust=lambda s: setattr(s.codec_context, "gop_size", 12))
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 4 // 10].ljust(len(data) * 6 // 10, b"\0") + data[len(data) * 6 // 10 :])
    assert verify(path, (0.4, 1.4)).seconds == verify(path, (4.6, 5.6)).seconds == 1
    with pytest.raises(VideoError, match="damaged"):
        verify(path, (2, 4))


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("stated", [2200, 9000])
def test_a_whole_recording_that_states_too_long_a_duration(tmp_path, whole, live, stated):
    data = bytearray(whole["plain.webm"])
    struct.pack_into(">d", data, data.index(b"\x44\x89\x88") + 3, stated)
    if live:  # no length of the segment, and no index after the frames
        length = data.index(b"\x18\x53\x80\x67") + 5
        data[length : length + 7] = b"\xff" * 7
        del data[data.rindex(b"\x1c\x53\xbb\x6b") :]
    (tmp_path / "a.webm").write_bytes(data)
    assert numbers(tmp_path / "a.webm") == list(range(50))
    (tmp_path / "a.webm").write_bytes(data[: len(data) // 2])
    assert_refused(tmp_path / "a.webm", "cut off")


@pytest.mark.parametrize(
    ("name", "codec", "muxer"),
    [("a.webm", "libvpx", {"live": "1"}), ("a.flv", "flv", {"flvflags": "no_duration_filesize"})],
)
def test_a_live_recording_may_end_anywhere_but_not_go_on_unread(tmp_path, name, codec, muxer):
    path = counting(tmp_path / name, 50, codec=codec, muxer=muxer)
    data = path.read_bytes()
    for length in len(data), len(data) * 7 // 10:
        path.write_bytes(data[:length])
        assert numbers(path)[:30] == list(range(30)) and reads_as_before(path, FrameSpec())
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    assert_refused(path, "cut off or damaged")
    assert not reads_as_before(path, FrameSpec())


def test_a_stream_that_starts_mid_file(tmp_path):
    path = counting(tmp_path / "a.ts", 50, fps=5)
    later = counting(tmp_path / "b.ts", 10, 50, fps=5, ticks=range(50, 60), sound=1)
    path.write_bytes(path.read_bytes() + later.read_bytes())
    assert numbers(path) == list(range(60))


def test_a_playlist_is_no_video(tmp_path):
    counting(tmp_path / "private.mp4", 3)
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    assert_refused(tmp_path / "a.mp4", "is not a video")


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
