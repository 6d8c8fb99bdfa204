import os
import threading

import pytest

from stair_core.streams import FrameSpec
from stair_core.video import VideoError
from stair_core.video.cameras import Camera
from tests.support.videos import counting, number_of

SPEC = FrameSpec(short_side=None)


def piped(path, content):
    """The start, the rate and the frames' numbers of each stretch."""
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=(content,), daemon=True).start()
    return [
        (stretch.start, stretch.fps, [number_of(each[SPEC]) for each in stretch.pictures([SPEC], stretch.fps)])
        for stretch in Camera(str(path), timeout=5).connect()
    ]


@pytest.mark.parametrize("suffix", ["ts", "mkv", "flv", "h264"])
def test_a_pipe_keeps_its_own_rate_and_every_frame(tmp_path, suffix):
    content = counting(tmp_path / f"a.{suffix}", count=30, fps=12).read_bytes()
    assert piped(tmp_path / "pipe", content) == [(0, pytest.approx(12, rel=0.01), list(range(30)))]


def test_a_stream_that_is_joined_between_key_frames_starts_at_the_next(tmp_path):
    content = counting(tmp_path / "a.ts", count=40, fps=12).read_bytes()
    ((_, _, numbers),) = piped(tmp_path / "pipe", content[len(content) // 2 :])
    assert numbers == list(range(32, 40))  # every 16th is a key frame


def test_a_long_gap_in_the_clock_ends_a_stretch(tmp_path):
    content = counting(tmp_path / "a.mkv", count=20, fps=10, ticks=[*range(10), *range(100, 110)]).read_bytes()
    assert piped(tmp_path / "pipe", content) == [(0, 10, list(range(10))), (10, 10, list(range(10, 20)))]


def test_a_camera_that_does_not_exist_is_an_error():
    with pytest.raises(VideoError, match="No such file"):
        next(Camera("9999", timeout=5).connect())
