"""One entry of the cache: its name, how it is made, and how it is read."""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from stair_core.cache.source import Source
from stair_core.pack import DamagedPackError, Pack, PackError, pack_writer
from stair_core.streams import MAX_SIDE, Crop, FrameSpec, Pixels, Size, Span, Stream, stream_fields

T = TypeVar("T")


class VideoFile(NamedTuple):
    """A video, or a span of one."""

    path: str  # absolute
    span: Span | None = None
    content: str = ""  # the video's `content_id`, if it is known already

    def __str__(self) -> str:
        return self.path

    @property
    def name(self) -> str:
        """Of its pack, in the folder of any stream."""
        span = f"@{self.span[0]:.15g},{self.span[1]:.15g}" if self.span else ""
        return f"{self.content[:2]}/{self.content}{span}.pack"


def name_by_path(path: str) -> str:
    """The name that version 0.1.0 gave to the pack of a video. Raises OSError."""
    status, digest = os.stat(path), path_digest(path)  # noqa: PTH116
    return f"{digest[:2]}/{digest}-{status.st_size}-{status.st_mtime_ns}.pack"


def path_digest(path: str) -> str:
    return hashlib.blake2b(os.fsencode(path), digest_size=16).hexdigest()


def still_holds(old: Path, video: VideoFile, stream: Stream) -> bool:
    """Whether the pack that `name_by_path` names is of this video, as it is read today."""
    from stair_core.video import read_frames, reads_as_before

    path = Path(video.path)
    if not reads_as_before(path, stream.frames):
        return False
    with suppress(PackError, ValueError, IndexError, FileNotFoundError):
        if path.stat().st_ctime_ns <= old.stat().st_mtime_ns:
            return True
        # The file was copied or linked since, or else replaced by one of the same size and date.
        with Pack(old) as pack, closing(read_frames(path, stream.frames)) as frames:
            first, *_ = stream.encode(itertools.islice(frames, 2))
            then, now = stream.decode(pack[0]), stream.decode(first)
        return then.shape == now.shape and np.abs(then.astype(np.int16) - now).mean() < 1  # a GPU rounds flow otherwise
    return False


def write_entries(video: VideoFile, missing: dict[Stream, Path], gpu: int | None) -> None:
    """Write each stream to its path. Frames are stored during the pass for a stream that is made from them."""
    from stair_core.video import peek_size, read_frames

    missing = dict(missing)
    while missing:
        stream = min(missing, key=lambda stream: isinstance(stream, FrameSpec))
        with ExitStack() as stack:
            decoded = read_frames(Path(video.path), stream.frames, video.span)
            size, frames = peek_size(stack.enter_context(closing(decoded)))
            appends = {
                each: stack.enter_context(
                    pack_writer(missing.pop(each), {"stream": each.name, "spec": stream_fields(each), "size": size})
                )
                for each in missing.keys() & {stream, stream.frames}
            }
            if len(appends) > 1:
                frames = _storing(frames, stream.frames, appends[stream.frames])
            for record in stream.encode(frames, gpu):
                appends[stream](record)


def _storing(frames: Iterator[Pixels], spec: FrameSpec, append: Callable[[bytes], None]) -> Iterator[Pixels]:
    for frame in frames:
        append(*spec.encode([frame]))
        yield frame


class PackSource(Source):
    """Opens a stream's pack when it is first read. One that turns out to be damaged is made again."""

    def __init__(
        self, streams: Sequence[Stream], open_pack: Callable[[Stream], Pack], remake: Callable[[Stream], None]
    ) -> None:
        self._streams = {stream.name: stream for stream in streams}
        self._open, self._remake = open_pack, remake
        self._packs: dict[str, Pack] = {}

    def _from_pack(self, name: str, read: Callable[[Pack], T]) -> T:
        try:
            return read(self._pack(name))
        except DamagedPackError:
            self.close()
            self._remake(self._streams[name])
            return read(self._pack(name))

    def _pack(self, name: str) -> Pack:
        if name not in self._packs:
            self._packs[name] = self._open(self._streams[name])
        return self._packs[name]

    def count(self, name: str) -> int:
        return self._from_pack(name, _count)

    def size(self, name: str) -> Size:
        return self._from_pack(name, _size)

    def _decode(self, name: str, index: int, reduce: int) -> Pixels:
        return self._from_pack(name, partial(_record, index, partial(self._streams[name].decode, reduce=reduce)))

    def cropped_frame(self, index: int, crop: Crop, reduce: int = 1) -> Pixels:
        decode = partial(self._streams["frames"].frames.decode_crop, crop=crop, reduce=reduce)
        return self._from_pack("frames", partial(_record, index, decode))

    def close(self) -> None:
        while self._packs:
            self._packs.popitem()[1].close()


def _count(pack: Pack) -> int:
    if not len(pack):
        raise pack.damaged("it has no records")
    return len(pack)


def _size(pack: Pack) -> Size:
    match pack.meta.get("size"):
        case [int(height), int(width)] if 0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE:
            return height, width
    raise pack.damaged("it declares an impossible frame size")


def _record(index: int, decode: Callable[[bytes], Pixels], pack: Pack) -> Pixels:
    try:
        return decode(pack[index])
    except ValueError as error:
        raise pack.damaged(f"record {index} does not decode ({error})") from None
