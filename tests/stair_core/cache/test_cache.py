"""The cache, and the sources that read it or stand in for it."""

import errno
import hashlib
import itertools
import os
import pickle
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from flow.spec import FlowSpec
from stair_core import video as video_module
from stair_core.cache.entries import VideoFile, name_by_path
from stair_core.cache.store import Cache
from stair_core.errors import StairError, UsageError
from stair_core.pack import write_pack
from stair_core.parallel.devices import Resources
from stair_core.streams import FrameSpec, adapted, stream_key
from tests.support.sources import HeldSource
from tests.support.videos import COLOURS, corners, counting, encode, number_of, numbered, quadrants

FRAMES = FrameSpec(short_side=24)
FLOW = FlowSpec(FRAMES, "tvl1")
ONE_WORKER = Resources(workers=1)
FIXTURES = Path(__file__).parents[2] / "fixtures/cache-v1"


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


@pytest.fixture
def clip(tmp_path):
    return counting(tmp_path / "clip.mp4", 6)


@pytest.fixture
def decoded(monkeypatch):
    """The names of the videos that get decoded."""
    names, read_frames = [], video_module.read_frames
    monkeypatch.setattr(
        video_module, "read_frames", lambda path, *options: names.append(path.name) or read_frames(path, *options)
    )
    return names


def shown(cache, video, stream=FRAMES):
    with cache.source(video, [stream]) as source:
        return [number_of(frame) for frame in source.frames(range(source.count("frames")))]


def files(cache):
    return sorted(path for path in cache.root.glob("f*/*/*"))


def test_cached_and_live_sources_agree_and_one_decode_fills_both_streams(cache, clip, decoded):
    assert cache.fill([clip], [FRAMES, FLOW], ONE_WORKER) == {}
    assert decoded == ["clip.mp4"]
    with pickle.loads(pickle.dumps(cache)).source(clip, [FRAMES, FLOW]) as cached:
        live = HeldSource(clip, [FRAMES, FLOW])
        assert [number_of(frame) for frame in cached.frames(np.array([5, 0, 5, 2]))] == [5, 0, 5, 2]
        np.testing.assert_array_equal(cached.frames(range(6)), live.frames(range(6)))
        np.testing.assert_array_equal(cached.flow(range(5)), live.flow(range(5)))
        for source in (cached, live):
            assert (source.count("frames"), source.count("flow")) == (6, 5)
            assert source.size("frames") == source.size("flow") == (24, 32)


def test_flow_does_not_depend_on_whether_frames_are_cached(tmp_path, clip):
    alone, after = Cache(tmp_path / "a"), Cache(tmp_path / "b")
    alone.fill([clip], [FLOW], ONE_WORKER)
    after.fill([clip], [FRAMES], ONE_WORKER)
    after.fill([clip], [FRAMES, FLOW], ONE_WORKER)
    assert files(alone) == [alone.entry(clip, FLOW)]
    assert alone.entry(clip, FLOW).read_bytes() == after.entry(clip, FLOW).read_bytes()


def test_one_frame_has_zero_flow(tmp_path, cache):
    clip = counting(tmp_path / "one.mp4", 1)
    cache.fill([clip], [FRAMES, FLOW], ONE_WORKER)
    with cache.source(clip, [FRAMES, FLOW]) as source:
        assert (source.count("frames"), source.count("flow")) == (1, 1)
        assert (source.flow([0])[0] == 128).all()


@pytest.mark.parametrize("reduce", [1, 2, 4])
@pytest.mark.parametrize("size", [(64, 96), (65, 99), (67, 66)])
def test_reduced_scale(size, reduce):
    (frame,) = HeldSource([quadrants(*size)], [FrameSpec(None)]).frames([0], reduce)
    assert frame.shape == (-(-size[0] // reduce), -(-size[1] // reduce), 3)
    assert np.abs(corners(frame) - COLOURS).max() <= 3


def test_keys_tell_every_setting_apart():
    streams = [FRAMES, FrameSpec(25), FrameSpec(24, None), FrameSpec(24, quality=80), FLOW, FlowSpec(FRAMES, "brox")]
    streams += [FlowSpec(FRAMES, "tvl1", bound=5), FlowSpec(FrameSpec(25), "tvl1")]
    streams += [FlowSpec(FRAMES, replace(FLOW.settings, warps=FLOW.settings.warps + 1))]
    assert len({stream_key(stream) for stream in streams}) == len(streams)
    assert stream_key.__wrapped__(FrameSpec(24, 30)) == stream_key.__wrapped__(FrameSpec(24, 30.0))


@pytest.mark.parametrize("wrong", [{"short_side": 0}, {"short_side": 9000}, {"max_fps": 0}, {"quality": 101}])
def test_wrong_spec(wrong):
    with pytest.raises(UsageError):
        FrameSpec(**wrong)


def test_only_what_is_new_is_computed(tmp_path, cache, clip, decoded):
    twin = counting(tmp_path / "clip.mkv", 2, first=9)
    for videos, streams in ([clip], [FRAMES]), ([clip, twin], [FRAMES]), ([clip], [FLOW]), ([clip], [FRAMES, FLOW]):
        cache.fill(videos, streams, ONE_WORKER)
    assert decoded == ["clip.mp4", "clip.mkv", "clip.mp4"]
    cache.fill([clip], [FlowSpec(FRAMES, "tvl1", bound=5)], ONE_WORKER)
    assert len(decoded) == 4
    assert (shown(cache, clip), shown(cache, twin)) == ([0, 1, 2, 3, 4, 5], [9, 10])


def test_other_content_with_the_same_path_size_and_mtime_gets_a_new_entry(tmp_path, cache):
    def write(number):
        path = encode(tmp_path / "a.avi", [numbered(number)], codec="rawvideo")
        os.utime(path, (0, 0))
        return path

    size = write(1).stat().st_size
    cache.fill([write(1)], [FRAMES], ONE_WORKER)
    clip = write(2)
    assert clip.stat().st_size == size
    with pytest.raises(StairError, match="changed after"):
        shown(cache, clip)
    cache.fill([clip], [FRAMES], ONE_WORKER)
    assert shown(cache, clip) == [2]


def test_moved_and_copied_videos_find_their_entries(tmp_path, cache, clip, decoded):
    copy = Path(shutil.copy(clip, tmp_path / "copy.mp4"))
    cache.fill([clip, copy], [FRAMES], ONE_WORKER)
    moved, later = clip.rename(tmp_path / "moved.mp4"), Cache(cache.root)
    assert later.fill([moved], [FRAMES], ONE_WORKER) == {}
    assert len(decoded) == 1 and shown(later, moved) == shown(later, copy) == list(range(6))


def test_each_copy_of_a_bad_video_is_named(tmp_path, cache):
    copies = [tmp_path / f"{n}.mp4" for n in range(3)]
    for copy in copies:
        copy.write_text("<html>")
    failures = cache.fill(copies, [FRAMES], ONE_WORKER)
    assert all(failures[copy].startswith(str(copy)) for copy in copies)


def test_warm_cache_opens_no_video(cache, clip, monkeypatch):
    cache.fill([clip], [FRAMES], ONE_WORKER)
    monkeypatch.setattr("stair_core.cache.index.content_id", lambda path: pytest.fail(f"{path} was read"))
    later = Cache(cache.root)
    assert later.fill([clip], [FRAMES], ONE_WORKER) == {} and shown(later, clip) == list(range(6))


def test_spans_are_entries_of_their_own(tmp_path, cache):
    path = str(counting(tmp_path / "long.mp4", 50, fps=10))
    spans = VideoFile(path, (0.0, 0.3)), VideoFile(path, (4.0, 4.5)), VideoFile(path, (9.0, 9.5))
    assert list(cache.fill(spans, [FRAMES], ONE_WORKER)) == [spans[2]]
    assert [shown(cache, span) for span in spans[:2]] == [[0, 1, 2], [40, 41, 42, 43, 44]]


def test_only_videos_that_adapting_changes_are_computed_again(tmp_path, cache, decoded):
    usual, slow = counting(tmp_path / "usual.mp4", 3, fps=20), counting(tmp_path / "slow.mp4", 3, fps=10)
    cache.fill([usual, slow], [FRAMES], ONE_WORKER)
    decoded.clear()
    cache.fill([usual, slow], [stream := adapted(FRAMES, 20)], ONE_WORKER)
    assert decoded == ["slow.mp4"]
    assert (shown(cache, usual, stream), shown(cache, slow, stream)[:4]) == ([0, 1, 2], [0, 0, 1, 1])


def test_bad_videos_are_named_tried_once_and_picked_up_when_repaired(tmp_path, cache, clip, decoded, capsys):
    torn, absent = counting(tmp_path / "torn.mkv"), tmp_path / "absent.mp4"
    data, status = torn.read_bytes(), torn.stat()

    def rewrite(content):
        torn.write_bytes(content.ljust(len(data), b"\0"))
        os.utime(torn, ns=(status.st_atime_ns, status.st_mtime_ns))

    rewrite(data[: len(data) // 2])
    for _ in range(2):
        failures = cache.fill([absent, torn, clip], [FRAMES, FLOW], ONE_WORKER)
        assert set(failures) == {absent, torn}
        assert "absent.mp4 is missing" in failures[absent] and "torn.mkv is cut off" in failures[torn]
        said = capsys.readouterr().err
        assert all(cause in said for cause in failures.values())
    assert sorted(decoded) == ["clip.mp4", "torn.mkv"]
    assert not cache.entry(torn, FRAMES).exists() and not cache.entry(torn, FLOW).exists()
    rewrite(data)
    assert cache.fill([torn], [FRAMES], ONE_WORKER) == {}
    assert shown(cache, torn) == list(range(40))


def test_size_that_one_spec_cannot_have_is_not_held_against_the_video(tmp_path, cache):
    thin = encode(tmp_path / "thin.mkv", [quadrants(16, 2000)], codec="ffv1")
    assert "over the limit" in cache.fill([thin], [FrameSpec(256)], ONE_WORKER)[thin]
    assert cache.fill([thin], [FRAMES], ONE_WORKER) == {}


def test_full_disk_stops_the_job_and_blames_no_video(tmp_path, cache, clip, monkeypatch):
    other = counting(tmp_path / "other.mp4", 2)
    cache.fill([clip], [FRAMES], ONE_WORKER)

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*cache"):
        patch.setattr(os, "fsync", no_space)
        cache.fill([clip, other], [FRAMES], ONE_WORKER)
    assert files(cache) == [cache.entry(clip, FRAMES)]
    assert cache.fill([clip, other], [FRAMES], ONE_WORKER) == {}


FILL = """
import os, signal, sys
from pathlib import Path
from stair_core.cache.store import Cache
from stair_core.parallel.devices import Resources
from stair_core.streams import FrameSpec
from stair_core.video import find_videos

writes = iter(range(int(sys.argv[2])))
os.fsync = lambda file: next(writes, None) is None and os.kill(os.getpid(), signal.SIGKILL)
folder = Path(sys.argv[1])
sys.exit(bool(Cache(folder / "cache").fill(find_videos(folder), [FrameSpec(24)], Resources(workers=1))))
"""


def start_filling(folder, killed_after):
    return subprocess.Popen([sys.executable, "-c", FILL, folder, str(killed_after)], stderr=subprocess.DEVNULL)


def test_killed_fill_resumes_and_its_leftover_is_swept(tmp_path, cache, decoded):
    videos = [counting(tmp_path / f"{n}.mp4", 2, first=n) for n in range(5)]
    assert start_filling(tmp_path, 4).wait() == -signal.SIGKILL  # after the index and three packs
    (leftover,) = cache.root.rglob("*.partial")
    cache.fill(videos, [FRAMES], ONE_WORKER)
    assert len(decoded) == 2
    assert [shown(cache, video) for video in videos] == [[n, n + 1] for n in range(5)]
    assert leftover.exists()  # it might be a running process's
    os.utime(leftover, (0, 0))
    cache.fill(videos, [FRAMES], ONE_WORKER)
    assert not leftover.exists()


def test_processes_fill_one_cache_at_once(tmp_path, cache):
    videos = [counting(tmp_path / f"{n}.mp4", 30, first=n) for n in range(12)]
    assert [process.wait() for process in [start_filling(tmp_path, 99) for _ in range(3)]] == [0, 0, 0]
    assert files(cache) == sorted(cache.entry(video, FRAMES) for video in videos)
    assert all(shown(cache, video) == list(range(n, n + 30)) for n, video in enumerate(videos))


@pytest.mark.parametrize(
    ("records", "size"),
    [([], [24, 32]), *itertools.product([[b""], [b"\xff\xd8 no JPEG"]], [[24, 32], "x", [24, 10**9]])],
)
def test_entry_with_wrong_content_is_made_again(cache, clip, records, size):
    write_pack(cache.entry(clip, FRAMES), records, {"size": size})
    with cache.source(clip, [FRAMES]) as source:
        source.count("frames")
        assert (source.size("frames"), number_of(source.frames([0])[0])) == ((24, 32), 0)
    assert shown(cache, clip) == list(range(6))


@pytest.mark.parametrize("stream", [FRAMES, FLOW], ids=["frames", "flow"])
@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + b"!" + data[100:]]
)
def test_damaged_pack_is_made_again_as_it_was(cache, clip, stream, damage):
    cache.fill([clip], [stream], ONE_WORKER)
    whole = (entry := cache.entry(clip, stream)).read_bytes()
    entry.write_bytes(damage(whole))
    with cache.source(clip, [stream]) as source:
        getattr(source, stream.name)([0])
    assert entry.read_bytes() == whole


def store_as_first_version(cache, video):
    """Never regenerate these packs. They hold three frames of a texture that moves right by a pixel each."""
    digest, status = hashlib.blake2b(bytes(video), digest_size=16).hexdigest(), video.stat()
    assert stream_key(FRAMES) == "frames-ffd361e6193476ee"
    for stream in (FRAMES, FLOW):
        path = cache.root / stream_key(stream) / digest[:2] / f"{digest}-{status.st_size}-{status.st_mtime_ns}.pack"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(FIXTURES / f"{stream.name}.pack", path)


def test_first_versions_entry_of_a_video_that_is_now_read_differently_is_not_used(tmp_path, cache, decoded):
    clip = counting(tmp_path / "paused.mp4", 6, fps=1, ticks=[0, 1, 2, 72, 73, 74])
    store_as_first_version(cache, clip)
    cache.fill([clip], [FRAMES], ONE_WORKER)
    assert shown(cache, clip) == [0, 1, *[2] * 70, 3, 4, 5]


@pytest.mark.parametrize("stream", [FRAMES, FLOW], ids=["frames", "flow"])
@pytest.mark.parametrize("replaced", [False, True])
def test_first_versions_entry_of_a_file_that_was_written_again(tmp_path, cache, stream, replaced):
    def write(shift):
        texture = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8).repeat(4, 0).repeat(4, 1)
        path = encode(tmp_path / "a.avi", [np.roll(texture, shift * n, 1) for n in (1, 2, 3)], codec="rawvideo")
        os.utime(path, (0, 0))
        return path

    cache.fill([clip := write(2)], [stream], ONE_WORKER)
    old = cache.root / stream_key(stream) / name_by_path(str(clip))
    old.parent.mkdir(exist_ok=True)
    os.utime(cache.entry(clip, stream).rename(old), (0, 0))
    cache.fill([write(-2 if replaced else 2)], [stream], ONE_WORKER)
    assert cache.entry(clip, stream).exists() and old.exists() == replaced


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("fps", [None, 25])
def test_cache_of_format_1_still_opens(cache, clip, decoded, monkeypatch, fps, read_only):
    store_as_first_version(cache, clip)
    monkeypatch.setattr(Cache, "read_only", read_only)
    before, streams = set(cache.root.rglob("*")), [adapted(FRAMES, fps), adapted(FLOW, fps)]
    assert cache.fill([clip], streams, ONE_WORKER) == {} and not decoded
    assert (set(cache.root.rglob("*")) == before) == read_only
    y, x = np.mgrid[:24, :32]
    with cache.source(clip, streams) as source:
        assert (source.count("frames"), source.count("flow"), source.size("flow")) == (3, 2, (24, 32))
        assert np.abs(source.frames([2])[0][..., 0] - (128 + 100 * np.sin((x - 2) / 2) * np.cos(y / 3))).mean() < 2
        np.testing.assert_allclose(np.median(source.flow([1])[0], axis=(1, 2)), [128 + 127 / 20, 128], atol=1)


def test_reading_needs_no_heavy_library():
    code = (
        "import sys, stair_core.cache, stair_core.datasets; print({'av', 'chainer', 'cupy', 'numba'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
