"""The cache: one pack for each video and stream, at ROOT/<stream key>/<shard>/<path hash>-<size>-<mtime>.pack.

A name holds all that decides whether an entry is valid, so a warm cache is checked without opening a file, and
processes need no lock: each entry appears whole, and two that make the same entry write the same bytes.
"""

import dataclasses
import hashlib
import os
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from stair_core.cache.source import Source
from stair_core.console import say
from stair_core.errors import StairError
from stair_core.files import PARTIAL_SUFFIX, user_cache_dir, write_file
from stair_core.pack import Pack, pack_writer
from stair_core.parallel.devices import Resources
from stair_core.streams import MAX_SIDE, Crop, FrameSpec, Pixels, Size, Stream, stream_key

# pathlib would triple the time that a large warm cache takes to check.
# ruff: noqa: PTH100, PTH108, PTH116, PTH208

FAILED = "failed"  # beside the streams' folders: why a video could not be read
ABANDONED_SECONDS = 3600  # after which a temporary file that has not grown is a killed process's
NAMED_FAILURES = 10


class _Names(NamedTuple):
    """Where one state of one video is kept, within the folder of any stream."""

    shard: str
    pack: str
    failure: str

    @classmethod
    def of(cls, video: Path) -> "_Names":
        path = os.path.abspath(video)
        status = os.stat(path)
        digest = hashlib.blake2b(os.fsencode(path), digest_size=16).hexdigest()
        state = f"{digest}-{status.st_size}-{status.st_mtime_ns}"
        # A repair may keep size and mtime, as a preallocated download does, but never the ctime.
        return cls(digest[:2], f"{state}.pack", f"{state}-{status.st_ctime_ns}.txt")


class Cache:
    def __init__(self, root: Path | None = None) -> None:
        self.root = (root or user_cache_dir() / "videos").absolute()

    def entry(self, video: Path, stream: Stream) -> Path:
        """The pack that holds, or would hold, this stream of the video as it is now."""
        names = _Names.of(video)
        return self.root / stream_key(stream) / names.shard / names.pack

    def pending(self, videos: Sequence[Path], streams: Sequence[Stream]) -> tuple[list[Path], dict[Path, str]]:
        """The videos that lack a stream, and the causes of those that are missing or known to be unreadable."""
        folders = [_Folder(self.root / stream_key(stream)) for stream in streams]
        failed = _Folder(self.root / FAILED)
        waiting, failures = [], {}
        for video in videos:
            try:
                names = _Names.of(video)
            except FileNotFoundError:
                failures[video] = f"{video} is missing."
            except OSError as error:
                failures[video] = f"{video} cannot be read: {error.strerror}."
            else:
                if all([folder.has(names.shard, names.pack) for folder in folders]):  # noqa: C419 (each one sweeps)
                    continue
                if failed.has(names.shard, names.failure):
                    failures[video] = os.fsdecode((failed.path / names.shard / names.failure).read_bytes())
                else:
                    waiting.append(video)
        return waiting, failures

    def fill(self, videos: Sequence[Path], streams: Sequence[Stream], resources: Resources) -> dict[Path, str]:
        """Make the entries that are not there yet. Returns the cause for each video that cannot be used."""
        waiting, failures = self.pending(videos, streams)
        for cause in list(failures.values())[:NAMED_FAILURES]:
            say(f"skipped: {cause}")
        if len(failures) > NAMED_FAILURES:
            say(f"skipped: {len(failures) - NAMED_FAILURES:,} more. `stair check` names them all.")
        if waiting:
            from stair_core.parallel.pool import run_jobs

            # Processes that fill one cache then seldom meet on a video, and the time left is estimated fairly.
            random.Random().shuffle(waiting)
            if all(isinstance(stream, FrameSpec) for stream in streams):
                resources = dataclasses.replace(resources, gpus=())
            label = "Caching " + " and ".join(stream.name for stream in streams)
            failures |= run_jobs(partial(self._add, tuple(streams)), waiting, resources, label)
        return failures

    def _add(self, streams: Sequence[Stream], video: Path, gpu: int | None = None) -> None:
        """Make one video's missing entries, or raise StairError."""
        from stair_core.video import VideoError

        try:
            names = _Names.of(video)
        except OSError as error:
            raise VideoError(f"{video} cannot be read: {error.strerror}.") from error
        paths = {stream: self.root / stream_key(stream) / names.shard / names.pack for stream in streams}
        missing = {stream: path for stream, path in paths.items() if not path.exists()}
        try:
            # Frames last: by then, the pass for a stream that is made from them has stored them too.
            for stream in sorted(missing, key=lambda stream: isinstance(stream, FrameSpec)):
                if stream in missing:
                    _store(video, stream, missing, gpu)
        except VideoError as error:
            if error.lasting:
                write_file(self.root / FAILED / names.shard / names.failure, os.fsencode(str(error)))
            raise

    def source(self, video: Path, streams: Sequence[Stream]) -> Source:
        return _CachedSource(str(self.root), video, streams)


def _store(video: Path, stream: Stream, missing: dict[Stream, Path], gpu: int | None) -> None:
    """Decode once, and write `stream` and, if they are missing too, its frames. Takes both out of `missing`."""
    from stair_core.video import peek_size, read_frames

    with ExitStack() as stack:
        size, frames = peek_size(stack.enter_context(closing(read_frames(video, stream.frames))))

        def writer(written: Stream) -> Callable[[bytes], None]:
            spec = dataclasses.asdict(written)  # type: ignore[call-overload]
            meta = {"stream": written.name, "spec": spec, "size": size}
            return stack.enter_context(pack_writer(missing.pop(written), meta))

        append = writer(stream)
        if stream.frames in missing:
            frames = _storing(frames, stream.frames, writer(stream.frames))
        for record in stream.encode(frames, gpu):
            append(record)


def _storing(frames: Iterator[Pixels], spec: FrameSpec, append: Callable[[bytes], None]) -> Iterator[Pixels]:
    for frame in frames:
        append(*spec.encode([frame]))
        yield frame


class _Folder:
    """Lists each shard once, and deletes what killed processes and earlier states of a video left there."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._shards: dict[str, dict[str, list[str]]] = {}  # shard, then path hash, to file names

    def has(self, shard: str, name: str) -> bool:
        if shard not in self._shards:
            self._shards[shard] = self._list(shard)
        states = self._shards[shard].get(name.partition("-")[0], ())
        for state in states:
            if state != name:
                with suppress(OSError):  # the cache may be read-only
                    os.unlink(self.path / shard / state)
        return name in states

    def _list(self, shard: str) -> dict[str, list[str]]:
        states: dict[str, list[str]] = {}
        with suppress(FileNotFoundError):
            for name in os.listdir(self.path / shard):
                if not name.endswith(PARTIAL_SUFFIX):
                    states.setdefault(name.partition("-")[0], []).append(name)
                    continue
                with suppress(OSError):
                    if os.stat(self.path / shard / name).st_mtime < time.time() - ABANDONED_SECONDS:
                        os.unlink(self.path / shard / name)
        return states


class _CachedSource(Source):
    def __init__(self, root: str, video: Path, streams: Sequence[Stream]) -> None:
        self._root, self._video = root, video
        self._streams = {stream.name: stream for stream in streams}
        self._packs: dict[str, Pack] = {}

    def _pack(self, name: str) -> Pack:
        if name not in self._packs:
            try:
                names = _Names.of(self._video)
                self._packs[name] = Pack(f"{self._root}/{stream_key(self._streams[name])}/{names.shard}/{names.pack}")
            except FileNotFoundError:
                raise StairError(
                    f"the cache {self._root} has no {name} of {self._video}: the video or the cache changed after "
                    "it was filled. Run the command again."
                ) from None
        return self._packs[name]

    def count(self, name: str) -> int:
        if not len(pack := self._pack(name)):
            raise pack.damaged("it has no records")
        return len(pack)

    def size(self, name: str) -> Size:
        match self._pack(name).meta.get("size"):
            case [int(height), int(width)] if 0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE:
                return height, width
        raise self._pack(name).damaged("it declares an impossible frame size")

    def _decode(self, name: str, index: int, reduce: int) -> Pixels:
        return self._decoded(name, index, partial(self._streams[name].decode, reduce=reduce))

    def cropped_frame(self, index: int, crop: Crop, reduce: int = 1) -> Pixels:
        return self._decoded(
            "frames", index, partial(self._streams["frames"].frames.decode_crop, crop=crop, reduce=reduce)
        )

    def _decoded(self, name: str, index: int, decode: Callable[[bytes], Pixels]) -> Pixels:
        pack = self._pack(name)
        try:
            return decode(pack[index])
        except ValueError as error:
            raise pack.damaged(f"record {index} does not decode ({error})") from None

    def close(self) -> None:
        while self._packs:
            self._packs.popitem()[1].close()
