"""Streams, which say what a model reads from a video, and sources, through which it reads them."""

import dataclasses
import functools
import hashlib
import itertools
import json
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from stair_core import jpeg
from stair_core.errors import UsageError

Pixels = NDArray[np.uint8]
Size = tuple[int, int]  # height, width
Crop = tuple[slice, slice]  # rows, columns

MAX_SIDE = 8192  # of a frame, as coded and as scaled


class Stream(Protocol):
    """A frozen dataclass that turns frames into JPEG records, and a record into an array."""

    name: ClassVar[str]

    @property
    def frames(self) -> "FrameSpec":
        """The frames that the stream is made from."""

    def __hash__(self) -> int: ...

    def encode(self, frames: Iterable[Pixels], gpu: int | None = None) -> Iterator[bytes]: ...

    def decode(self, record: bytes, reduce: int = 1) -> Pixels:
        """Raises ValueError for a record that it did not write."""


@dataclass(frozen=True)
class FrameSpec:
    """Upright RGB frames with square pixels. None keeps the file's size, or each of its frames once."""

    name: ClassVar[str] = "frames"

    short_side: int | None = 256
    max_fps: float | None = 30.0
    quality: int = 90

    def __post_init__(self) -> None:
        if self.short_side is not None and not 1 <= self.short_side <= MAX_SIDE:
            raise UsageError(f"a frame's short side must be 1 to {MAX_SIDE} pixels, not {self.short_side}")
        if self.max_fps is not None and not self.max_fps > 0:
            raise UsageError(f"the highest frame rate must be above 0, not {self.max_fps}")
        if not 1 <= self.quality <= 100:
            raise UsageError(f"JPEG quality must be 1 to 100, not {self.quality}")

    @property
    def frames(self) -> "FrameSpec":
        return self

    def scaled(self, height: float, width: float) -> Size:
        """The size that a picture of this shape is given."""
        scale = self.short_side / min(height, width) if self.short_side else 1
        return max(1, round(height * scale)), max(1, round(width * scale))

    def encode(self, frames: Iterable[Pixels], gpu: int | None = None) -> Iterator[bytes]:
        return (jpeg.encode(frame, self.quality) for frame in frames)

    def decode(self, record: bytes, reduce: int = 1) -> Pixels:
        """(H, W, 3), with both sides divided by `reduce` (1, 2 or 4) and rounded up."""
        height, width, *_ = simplejpeg.decode_jpeg_header(record)
        if max(height, width) > MAX_SIDE:
            raise ValueError(f"a frame of {width}x{height} is over the limit of {MAX_SIDE} pixels a side")
        smallest = {"min_height": -(-height // reduce), "min_width": -(-width // reduce)} if reduce > 1 else {}
        return simplejpeg.decode_jpeg(record, fastupsample=True, **smallest)

    def decode_crop(self, record: bytes, crop: Crop, reduce: int = 1) -> Pixels:
        """`decode(record, reduce)[crop]`, without decoding the rest."""
        rows, columns = crop
        part, y, x = jpeg.cut(record, *(edge * reduce for edge in (rows.start, rows.stop, columns.start, columns.stop)))
        y, x = y // reduce, x // reduce
        return self.decode(part, reduce)[rows.start - y : rows.stop - y, columns.start - x : columns.stop - x]


@functools.cache
def stream_key(stream: Any) -> str:
    """The stream's name and a hash of its fields, in which 30 and 30.0 are the same."""
    fields = json.loads(json.dumps(dataclasses.asdict(stream)), parse_int=float)
    return f"{stream.name}-{hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]}"


class Source(ABC):
    """One video's streams, by name: "frames" or "flow". A cached and a live source give identical bytes."""

    @abstractmethod
    def count(self, name: str) -> int:
        """The number of records: N frames have N - 1 flow fields, and one frame has one field of zeros."""

    @abstractmethod
    def size(self, name: str) -> Size:
        """(H, W) at full scale."""

    @abstractmethod
    def _decode(self, name: str, index: int, reduce: int) -> Pixels: ...

    def frames(self, indices: Iterable[int], reduce: int = 1) -> Sequence[Pixels]:
        """Each (H, W, 3), at 1/`reduce` scale. A repeated index gives the same array again."""
        return self._read("frames", indices, reduce)

    def cropped_frame(self, index: int, crop: Crop, reduce: int = 1) -> Pixels:
        """The same pixels as `frames([index], reduce)[0][crop]`; a cached source has them for less work."""
        return self._decode("frames", index, reduce)[crop]

    def flow(self, indices: Iterable[int]) -> Sequence[Pixels]:
        """Each (2, H, W): dx then dy, quantised."""
        return self._read("flow", indices, 1)

    def _read(self, name: str, indices: Iterable[int], reduce: int) -> list[Pixels]:
        wanted = [int(index) for index in indices]
        decoded = {index: self._decode(name, index, reduce) for index in dict.fromkeys(wanted)}
        return [decoded[index] for index in wanted]

    def close(self) -> None:  # noqa: B027
        """Release open files."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def live_source(video: Path | Iterable[Pixels], streams: Sequence[Stream], gpu: int | None = None) -> Source:
    """A source that encodes each stream into a temporary file when it is first read. Arrays are scaled like files."""
    return _LiveSource(video, streams, gpu)


class _Encoded(NamedTuple):
    size: Size
    file: IO[bytes]
    offsets: list[int]  # of each record, and of the end


class _LiveSource(Source):
    def __init__(self, video: Path | Iterable[Pixels], streams: Sequence[Stream], gpu: int | None) -> None:
        # Each stream needs a pass of its own.
        self._video = list(video) if isinstance(video, Iterator) and len(streams) > 1 else video
        self._streams = {stream.name: stream for stream in streams}
        self._gpu = gpu
        self._files = ExitStack()
        self._encoded: dict[str, _Encoded] = {}

    def _get(self, name: str) -> _Encoded:
        if name not in self._encoded:
            from stair_core.video import peek_size, read_frames, scale_frames

            video, stream = self._video, self._streams[name]
            size, frames = peek_size(
                read_frames(video, stream.frames) if isinstance(video, Path) else scale_frames(video, stream.frames)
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
