"""`stair cache`."""

import os
import shutil

from stair_core.cache.store import Cache
from stair_core.streams import adapted
from tests.stair_core.cache.test_cache import FRAMES, ONE_WORKER, files, shown, store_as_first_version
from tests.support.commands import contents, stair
from tests.support.videos import counting


def test_prune_removes_all_of_a_video_that_is_gone_and_nothing_else(tmp_path):
    cache, streams = Cache(tmp_path / "cache"), [FRAMES, adapted(FRAMES, 25)]
    kept, private, changed, copied = (counting(tmp_path / f"data/{n}.mp4", 2, first=2 * n) for n in range(4))
    copy = private.with_name("copy.mp4")
    shutil.copy(copied, copy)
    (broken := tmp_path / "data/broken.mp4").write_text("<html>")
    cache.fill([kept, private, changed, copied, copy, broken], streams, ONE_WORKER)
    others = [cache.root / "notes.txt", cache.entry(kept, FRAMES).with_name("mine.pack")]
    for path in others:
        path.write_text("not the cache's")
    assert "(short side 24): 4 files" in stair("cache", "--cache", cache.root).out

    for video in (private, copied, broken):
        video.unlink()
    counting(changed, 3)
    before = contents(cache.root)
    shown_first = stair("cache", "--cache", cache.root).out
    assert "have changed: 3 files" in shown_first and f"3 gone from {tmp_path / 'data'}" in shown_first
    assert contents(cache.root) == before

    assert "Removed 3 files" in stair("cache", "--cache", cache.root, "--prune").out
    later = Cache(cache.root)
    assert set(files(cache)) == {others[1], *(later.entry(video, s) for video in (kept, copy) for s in streams)}
    assert others[0].exists() and shown(later, copy) == [6, 7]
    assert not any(b"1.mp4" in data for data in contents(cache.root).values())


def test_entries_of_the_first_version_go_only_when_asked_or_known_to_be_gone(tmp_path):
    cache = Cache(tmp_path / "cache")
    unknown, kept, gone = (counting(tmp_path / f"{n}.mp4", 2, first=n) for n in range(3))
    for video in (unknown, kept, gone):
        store_as_first_version(cache, video)
    cache.fill([kept, gone], [FRAMES], ONE_WORKER)  # their flow keeps its old name
    gone.unlink()
    out = stair("cache", "--cache", cache.root, "--prune").out
    assert "Removed 2 files" in out and "did not note their videos: 2 files" in out
    assert "Removed 2 files" in stair("cache", "--cache", cache.root, "--prune", "--unclaimed").out
    assert len(files(cache)) == 2 and len(shown(cache, kept)) == 3


def test_entries_of_a_disk_that_is_not_mounted_go_only_when_asked(tmp_path, monkeypatch):
    cache, disk = Cache(tmp_path / "cache"), tmp_path / "my disk"
    monkeypatch.setattr(os.path, "ismount", lambda path: path == str(disk) and any(disk.iterdir()))
    deleted, away = (counting(disk / f"data/{n}.mp4", 2, first=n) for n in range(2))
    (link := tmp_path / "link.mp4").symlink_to(away)
    cache.fill([deleted, link], [FRAMES], ONE_WORKER)
    deleted.unlink()
    assert "Removed 1 file" in stair("cache", "--cache", cache.root, "--prune").out
    shutil.rmtree(disk / "data")
    assert "Removed 0 files" in stair("cache", "--cache", cache.root, "--prune").out
    assert "Removed 1 file" in stair("cache", "--cache", cache.root, "--prune", "--unclaimed").out
    assert not list(Cache(cache.root).index.known())


def test_a_cache_that_is_not_there_is_empty_and_is_not_made(tmp_path):
    assert "holds 0 files" in stair("cache", "--cache", tmp_path / "cache", "--prune").out
    assert not (tmp_path / "cache").exists()
