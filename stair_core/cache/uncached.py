"""A source for a video that is read once, and so is not kept in the cache."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

from stair_core.cache.source import Source
from stair_core.streams import Pixels, Size, Span, Stream


def live_source(
    video: Path | Iterable[Pixels], streams: Sequence[Stream], gpu: int | None = None, span: Span | None = None
) -> Source:
    """A source that encodes each stream into a temporary file when it is first read. Arrays are scaled like files."""
    return _LiveSource(video, streams, gpu, span)


class _Encoded(NamedTuple):
    size: Size
    file: IO[bytes]
    offsets: list[int]  # of each record, and of the end


class _LiveSource(Source):
    def __init__(
        self, video: Path | Iterable[Pixels], streams: Sequence[Stream], gpu: int | None, span: Span | None
    ) -> None:
        # Each stream needs a pass of its own, and the caller may reuse its buffer.
        self._video = [frame.copy() for frame in video] if isinstance(video, Iterator) and len(streams) > 1 else video
        self._streams = {stream.name: stream for stream in streams}
        self._gpu, self._span = gpu, span
        self._files = ExitStack()
        self._encoded: dict[str, _Encoded] = {}

    def _get(self, name: str) -> _Encoded:
        if name not in self._encoded:
            from stair_core.video import peek_size, read_frames, scale_frames

            video, stream = self._video, self._streams[name]
            size, frames = peek_size(
                read_frames(video, stream.frames, self._span)
                if isinstance(video, Path)
                else scale_frames(video, stream.frames)
            )
            file = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            offsets = [0, *itertools.accumulate(map(file.write, stream.encode(frames, self._gpu)))]
            file.flush()
            self._encoded[name] = _Encoded(size, file, offsets)
        return self._encoded[name]

    def count(self, name: str) -> int:
        return len(self._get(name).offsets) - 1

    def size(self, name: str) -> Size:
        return self._get(name).size

    def _decode(self, name: str, index: int, reduce: int) -> Pixels:
        _, file, offsets = self._get(name)
        record = os.pread(file.fileno(), offsets[index + 1] - offsets[index], offsets[index])
        return self._streams[name].decode(record, reduce)

    def close(self) -> None:
        self._encoded.clear()
        self._files.close()
