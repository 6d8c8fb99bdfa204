"""Streams, which say what a model reads from a video."""

import copy
import dataclasses
import functools
import hashlib
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from stair_core.errors import UsageError
from stair_core.pictures import jpeg
from stair_core.pictures.header import MAX_SIDE as MAX_SIDE

Pixels = NDArray[np.uint8]
Size = tuple[int, int]  # height, width
Crop = tuple[slice, slice]  # rows, columns
Span = tuple[float, float]  # start and end, in a player's seconds

NEAR_RATE = 0.75  # Between closer rates, as with 24 and 30, repeating or dropping frames would only add judder.


class AssumedRate(float):
    """The rate of frames that have no clock. They may well be slower, so they are not thinned to a model's rate."""


ASSUMED_FPS = AssumedRate(30)  # at which the usual specs take each frame once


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


AnyStream = TypeVar("AnyStream", bound=Stream)


@dataclass(frozen=True)
class FrameSpec:
    """Upright RGB frames with square pixels. None keeps the file's size, or each of its frames once."""

    name: ClassVar[str] = "frames"

    short_side: int | None = 256
    max_fps: float | None = 30.0
    quality: int = 90
    usual_fps: float | None = field(default=None, kw_only=True)  # a much slower or faster video is brought to this
    crop_bars: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.short_side is not None and not 1 <= self.short_side <= MAX_SIDE:
            raise UsageError(f"a frame's short side must be 1 to {MAX_SIDE} pixels, not {self.short_side}")
        for rate in (self.max_fps, self.usual_fps):
            if rate is not None and not (isinstance(rate, Real) and rate > 0):
                raise UsageError(f"a frame rate must be a number above 0, not {rate!r}")
        if not 1 <= self.quality <= 100:
            raise UsageError(f"JPEG quality must be 1 to 100, not {self.quality}")

    @property
    def frames(self) -> "FrameSpec":
        return self

    def rate(self, fps: float) -> float:
        """The frames a second at which a video of `fps` is read."""
        own, usual = (min(float(rate), self.max_fps or math.inf) for rate in (fps, self.usual_fps or fps))
        is_too_fast = usual < NEAR_RATE * own and not isinstance(fps, AssumedRate)
        return usual if own < NEAR_RATE * usual or is_too_fast else own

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
        pixels = jpeg.decode_marked(record, crop, reduce)
        return self.decode(record, reduce)[crop] if pixels is None else pixels


def adapted(stream: AnyStream, fps: float | None) -> AnyStream:
    """The stream for a user's videos: without black bars, and at about `fps`, the rate of training.

    A model that stores no rate was trained on videos as they were, bars included, and goes on reading them so.
    """
    frames: Any = dataclasses.replace(stream.frames, usual_fps=fps, crop_bars=fps is not None)
    if isinstance(stream, FrameSpec):
        return frames
    result = copy.copy(stream)  # `replace` would derive anew what a stored model's spec was restored with
    object.__setattr__(result, "frames", frames)
    return result


def plain(stream: AnyStream) -> AnyStream:
    """The stream for videos as they are."""
    return adapted(stream, None)


def stream_fields(stream: Any) -> dict[str, Any]:
    """The spec as it is stored. Adapting is named only where it is on, so that older keys and records stay valid."""
    unused = (("usual_fps", None), ("crop_bars", False))
    return dataclasses.asdict(stream, dict_factory=lambda pairs: dict(pair for pair in pairs if pair not in unused))


@functools.cache
def stream_key(stream: Any) -> str:
    """The stream's name and a hash of its fields, in which 30 and 30.0 are the same."""
    fields = json.loads(json.dumps(stream_fields(stream)), parse_int=float)
    return f"{stream.name}-{hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]}"
