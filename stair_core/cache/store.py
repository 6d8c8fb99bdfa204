"""The cache: one pack for each video and stream, at ROOT/<stream key>/<shard>/<content>.pack.

A name holds all that decides whether an entry is valid, so a warm cache is checked without opening a pack, and
processes need no lock: each entry appears whole, and two that make the same entry write the same bytes.
"""

import dataclasses
import os
import random
import shutil
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from stair_core.cache.entries import PackSource, VideoFile, name_by_path, path_digest, still_holds, write_entries
from stair_core.cache.index import Index
from stair_core.cache.source import Source
from stair_core.console import say
from stair_core.content import file_state
from stair_core.errors import StairError
from stair_core.files import PARTIAL_SUFFIX, atomic_write, user_cache_dir, write_file
from stair_core.pack import Pack
from stair_core.parallel.devices import Resources
from stair_core.streams import FrameSpec, Stream, plain, stream_key

# pathlib would triple the time that a large warm cache takes to check.
# ruff: noqa: PTH100, PTH208

Given = TypeVar("Given", Path, VideoFile)

FAILED = "failed"  # beside the streams' folders: why a video could not be read
ABANDONED_SECONDS = 3600  # after which a temporary file that has not grown is a killed process's
NAMED_FAILURES = 10


class Cache:
    def __init__(self, root: Path | None = None) -> None:
        self.root = (root or user_cache_dir() / "videos").absolute()
        self.index = Index(self.root / "index")
        self._opened: dict[Path | VideoFile, VideoFile] = {}  # a folder of frames is slow to look at again

    @property
    def read_only(self) -> bool:
        return self.root.exists() and not os.access(self.root, os.W_OK)

    def entry(self, video: Path | VideoFile, stream: Stream) -> Path:
        """The pack that holds, or would hold, this stream of the video as it is now."""
        return self.root / stream_key(stream) / self._identified(video).name

    def stand_in(self, video: VideoFile, stream: Stream) -> Path | None:
        """The entry, or failing that the pack that `fill` will probably take for it."""
        places = self.entry(video, stream), self.entry(video, plain(stream)), self._by_path(video, plain(stream))
        return next((path for path in places if path and path.exists()), None)

    def fill(self, videos: Sequence[Given], streams: Sequence[Stream], resources: Resources) -> dict[Given, str]:
        """Make the entries that are not there yet. Returns the cause for each video that cannot be used."""
        self._opened.clear()
        waiting, failures = self._pending(videos, streams)
        if not self.read_only:
            with suppress(PermissionError):  # in a shared cache, a shard may be another user's
                self.index.save()
        announce_failures(failures.values())
        if waiting:
            from stair_core.parallel.pool import run_jobs

            if all(isinstance(stream, FrameSpec) for stream in streams):
                resources = dataclasses.replace(resources, gpus=())
            label = "Caching " + " and ".join(stream.name for stream in streams)
            run = partial(run_jobs, partial(self._add, tuple(streams)), resources=resources, label=label)
            distinct = list({video.name: video for video in waiting.values()}.values())
            # Processes that fill one cache then seldom meet on a video, and the time left is estimated fairly.
            random.Random().shuffle(distinct)
            causes = run(distinct)
            failed = {video.name for video in causes}
            causes |= run([copy for copy in waiting.values() if copy.name in failed and copy not in causes])
            failures |= {given: causes[video] for given, video in waiting.items() if video in causes}
        return failures

    def source(self, video: Path | VideoFile, streams: Sequence[Stream]) -> Source:
        return PackSource(streams, partial(self._open, video), partial(self._remake, video))

    def _identified(self, video: Path | VideoFile) -> VideoFile:
        if not isinstance(video, VideoFile):
            video = VideoFile(os.path.abspath(video))
        return video if video.content else video._replace(content=self.index.content(video.path))

    def _by_path(self, video: VideoFile, stream: Stream) -> Path | None:
        return None if video.span else self.root / stream_key(stream) / name_by_path(video.path)

    def _failure(self, video: VideoFile) -> Path:
        # A repair may change none of the bytes that the content is known by, as when a download fills its gaps.
        state = path_digest(f"{video.path} {video.span} {file_state(video.path)}")
        return self.root / FAILED / video.content[:2] / f"{video.content}.{state}.txt"

    def _pending(
        self, videos: Sequence[Given], streams: Sequence[Stream]
    ) -> tuple[dict[Given, VideoFile], dict[Given, str]]:
        """The videos that lack a stream, and the causes of those that are missing or known to be unreadable."""
        folders = [_Folder(self.root / stream_key(stream)) for stream in streams]
        waiting, failures = {}, {}
        for given in videos:
            try:
                video = self._identified(given)
                if all([folder.has(video.name) for folder in folders]):  # noqa: C419 (each one sweeps)
                    continue
                if (failure := self._failure(video)).exists():
                    failures[given] = os.fsdecode(failure.read_bytes())
                else:
                    waiting[given] = video
            except FileNotFoundError:
                failures[given] = f"{given} is missing."
            except OSError as error:
                failures[given] = f"{given} cannot be read: {error.strerror}."
        return waiting, failures

    def _add(self, streams: Sequence[Stream], video: VideoFile, gpu: int | None = None) -> None:
        """Make one video's missing entries, or raise StairError."""
        from stair_core.video import VideoError, needs_adapting

        try:
            failure = self._failure(video)
        except OSError as error:
            raise VideoError(f"{video} cannot be read: {error.strerror}.") from error
        try:
            # Most videos need no adapting, and their entry is then a second name of the plain one.
            made_as = {
                stream: stream
                if stream == plain(stream) or needs_adapting(Path(video.path), stream.frames, video.span)
                else plain(stream)
                for stream in streams
                if not self.entry(video, stream).exists()
            }
            missing = {each: self.entry(video, each) for each in made_as.values() if not self._adopted(video, each)}
            write_entries(video, missing, gpu)
        except VideoError as error:
            if error.lasting and not self.read_only:
                write_file(failure, os.fsencode(str(error)))
            raise
        for stream, original in made_as.items():
            if stream != original and not self.read_only:
                _link(self.entry(video, original), self.entry(video, stream))

    def _adopted(self, video: VideoFile, stream: Stream) -> bool:
        """Whether the entry is there, once a pack that version 0.1.0 made of the video has been renamed to it."""
        entry, old = self.entry(video, stream), self._by_path(video, stream)
        if not entry.exists() and old and old.exists() and still_holds(old, video, stream):
            if self.read_only:
                return True
            entry.parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # another process was quicker
                old.replace(entry)
        return entry.exists()

    def _open(self, given: Path | VideoFile, stream: Stream) -> Pack:
        with suppress(FileNotFoundError):
            if (video := self._opened.get(given)) is None:
                video = self._opened[given] = self._identified(given)
            with suppress(FileNotFoundError):
                return Pack(f"{self.root}/{stream_key(stream)}/{video.name}")
            if self.read_only and (path := self.stand_in(video, stream)):
                return Pack(path)
        raise StairError(
            f"the cache {self.root} has no {stream.name} of {given}: the video or the cache changed after "
            "it was filled. Run the command again."
        )

    def _remake(self, given: Path | VideoFile, stream: Stream) -> None:
        entry = self.entry(given, stream)
        print(f"{entry} is damaged, and is made again from {given}.", file=sys.stderr)  # on whichever rank
        write_entries(self._identified(given), {stream: entry}, gpu=None)


def announce_failures(causes: Iterable[str]) -> None:
    causes = list(dict.fromkeys(causes))
    for cause in causes[:NAMED_FAILURES]:
        say(f"skipped: {cause}")
    if len(causes) > NAMED_FAILURES:
        say(f"skipped: {len(causes) - NAMED_FAILURES:,} more. `stair check` names them all.")


def is_abandoned(path: Path) -> bool:
    return path.name.endswith(PARTIAL_SUFFIX) and path.stat().st_mtime < time.time() - ABANDONED_SECONDS


def _link(original: Path, name: Path) -> None:
    name.parent.mkdir(parents=True, exist_ok=True)
    try:
        name.hardlink_to(original)
    except FileExistsError:
        pass
    except OSError:  # not every file system has links
        with original.open("rb") as source, atomic_write(name) as copy:
            shutil.copyfileobj(source, copy)


class _Folder:
    """Lists each shard of a stream once, and deletes what killed processes left there."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._shards: dict[str, set[str]] = {}

    def has(self, entry: str) -> bool:
        shard, _, name = entry.partition("/")
        if shard not in self._shards:
            self._shards[shard] = set()
            with suppress(OSError):  # the shard may be absent, and the cache read-only
                self._shards[shard] = set(os.listdir(self.path / shard))
                for hidden in [self.path / shard / name for name in self._shards[shard] if name.startswith(".")]:
                    if is_abandoned(hidden):
                        hidden.unlink()
        return name in self._shards[shard]
