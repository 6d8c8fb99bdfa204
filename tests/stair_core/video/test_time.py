"""Frames keep a player's clock."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from stair_core.streams import FrameSpec, adapted
from stair_core.video import (
    VideoError,
    decoding,
    lasts_over,
    needs_adapting,
    probe,
    read_frames,
    reads_as_before,
    timed_frames,
    training_rate,
    verify,
)
from tests.support.videos import AS_STORED, counting, number_of, numbers

UP_TO_30 = FrameSpec(short_side=None)
LIVE = {"codec": "libvpx", "muxer": {"live": "1"}}


def shown(path, spec=UP_TO_30, span=None):
    return [(round(time, 3), number_of(frame)) for time, frame in timed_frames(path, spec, span)]


def test_a_clock_rate_in_the_header_is_not_the_frame_rate(tmp_path):
    jitter = np.random.default_rng(0).integers(0, 9, 60)
    ticks = [round(1000 * n / 15) + int(jitter[n]) for n in range(60)]
    path = counting(tmp_path / "a.webm", 60, fps=1000, ticks=ticks, codec="libvpx")
    assert probe(path).fps == pytest.approx(15, abs=0.05)
    assert numbers(path, UP_TO_30) == list(range(60))
    assert not reads_as_before(path, UP_TO_30)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("idle", [20, 100])
def test_a_recording_that_idles_first_keeps_all_its_moving_frames(tmp_path, name, idle):
    ticks = [*range(0, 30 * idle, 30), *range(30 * idle, 30 * idle + 60)]
    path = counting(tmp_path / name, len(ticks), fps=30, ticks=ticks)
    assert numbers(path, UP_TO_30) == list(np.searchsorted(ticks, range(ticks[-1] + 1), "right") - 1)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {}), ("a.mkv", {}), ("a.ts", {}), ("a.flv", {}), ("a.wmv", {"codec": "wmv2"}), ("a.webm", LIVE)],
)
def test_a_long_pause_keeps_its_length(tmp_path, name, options):
    path = counting(tmp_path / name, fps=10, ticks=[*range(20), *range(730, 750)], **options)
    assert numbers(path, UP_TO_30) == [*range(20), *[19] * 710, *range(20, 40)]
    assert shown(path, AS_STORED)[20] == (73, 20)
    assert shown(path, span=(72.8, 73.2)) == [(72.8, 19), (72.9, 19), (73, 20), (73.1, 21)]
    assert lasts_over(path, 74) and not lasts_over(path, 75)
    assert not reads_as_before(path, UP_TO_30)


def test_a_pause_past_the_limit_is_refused(tmp_path):
    with pytest.raises(VideoError, match="limit of an hour"):
        verify(counting(tmp_path / "a.mkv", 20, fps=10, ticks=[*range(10), *range(40_000, 40_010)]))


@pytest.mark.parametrize("fps", [10, 50])
def test_a_stream_with_no_container_has_its_own_rate(tmp_path, fps):
    path = counting(tmp_path / "a.h264", 50, fps=fps)
    assert probe(path).fps == fps and verify(path).seconds == 50 / fps


def test_times_count_from_the_sound_if_that_begins_first(tmp_path):
    path = counting(tmp_path / "a.mkv", 50, ticks=range(50, 100), sound=4)
    assert probe(path).start == pytest.approx(2, abs=0.1)  # AAC's own delay comes on top
    assert shown(path, span=(3, 3.04))[0][1] == pytest.approx(25, abs=2)


def key_frames(stream):
    stream.codec_context.gop_size = 12


RECORDINGS = {
    "a.mp4": {},
    "fast.mp4": {"fps": 60},
    "open.mp4": {"options": {"qp": "12", "x264-params": "open-gop=1:scenecut=0:b-adapt=0"}},
    "trimmed.mp4": {"ticks": range(-7, 193)},
    "a.mkv": {"sound": 8},
    "a.webm": LIVE,
    "a.ts": {"ticks": range(900, 1100)},
    "a.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "h264.avi": {},
    "a.h264": {},
}


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    paths = {name: counting(folder / name, 200, adjust=key_frames, **options) for name, options in RECORDINGS.items()}
    return {name: (path, {spec: shown(path, spec) for spec in (UP_TO_30, AS_STORED)}) for name, path in paths.items()}


@pytest.mark.parametrize("name", RECORDINGS)
@given(spec=st.sampled_from([UP_TO_30, AS_STORED]), first=st.integers(0, 84), length=st.integers(1, 15))
def test_a_span_is_that_part_of_the_whole(recordings, name, spec, first, length):
    path, whole = recordings[name][0], recordings[name][1][spec]
    assert shown(path, spec, (whole[first][0], whole[first + length][0])) == whole[first : first + length]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.h264"])
def test_what_precedes_a_span_is_not_decoded(recordings, monkeypatch, name):
    decoded, decode = [], decoding.Decoder._decode
    monkeypatch.setattr(decoding.Decoder, "_decode", lambda *given: (decoded.append(x) or x for x in decode(*given)))
    assert verify(recordings[name][0], (7, 7.4)).seconds == 0.4
    assert len(decoded) < 30


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_span_may_end_late_but_not_start_late(recordings, name):
    path, whole = recordings[name][0], recordings[name][1][UP_TO_30]
    assert shown(path, span=(whole[-5][0], 99)) == whole[-5:]
    with pytest.raises(VideoError, match="12 s is past its end"):
        verify(path, (12, 13))


@pytest.mark.parametrize(("fps", "repeats"), [(10, 3), (15, 2), (24, 1), (30, 1)])
def test_a_much_slower_video_is_brought_to_the_training_rate(tmp_path, fps, repeats):
    path, spec = counting(tmp_path / "a.mp4", 12, fps=fps), adapted(UP_TO_30, 30)
    assert [number_of(frame) for frame in read_frames(path, spec)] == list(np.repeat(range(12), repeats))
    assert needs_adapting(path, spec) == (repeats > 1)


def test_a_much_faster_video_is_thinned_unless_its_rate_is_only_assumed(tmp_path):
    path, spec = counting(tmp_path / "a.mp4", 12, fps=30), adapted(UP_TO_30, 10)
    assert [number_of(frame) for frame in read_frames(path, spec)] == [0, 3, 6, 9]
    assert needs_adapting(path, spec)
    assert not needs_adapting(path, adapted(UP_TO_30, 24))
    (folder := tmp_path / "frames").mkdir()
    for number, frame in enumerate(read_frames(path, UP_TO_30)):
        Image.fromarray(frame).save(folder / f"img_{number:05}.jpg")
    assert len(list(read_frames(folder, spec))) == 12


def test_the_training_rate_is_that_of_most_readable_videos(tmp_path):
    paths = [counting(tmp_path / f"{index}.mp4", 4, fps=fps) for index, fps in enumerate([10, 25, 60, 25])]
    assert training_rate([*paths, tmp_path / "absent.mp4"]) == 25
    assert training_rate(paths[2:3]) == 30
