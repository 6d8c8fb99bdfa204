"""Flow as a stream that models can ask the cache for."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from flow import codec
from flow.settings import Settings, settings_for
from stair_core.errors import UsageError
from stair_core.streams import FrameSpec, Pixels, Size


@dataclass(frozen=True)
class FlowSpec:
    """Flow between `frames`, stored as 128 + round(127 v / bound)."""

    name: ClassVar[str] = "flow"

    frames: FrameSpec = field(default_factory=FrameSpec)
    method: str | Settings = "brox"
    bound: float = 20.0
    quality: int = 90
    # A field, so that the cache's key changes with the settings behind a method's name.
    settings: Settings = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "settings", settings_for(self.method))
        if not 0.01 <= self.bound < math.inf:
            raise UsageError(f"the bound of flow must be at least 0.01 pixels, not {self.bound}")
        if not 1 <= self.quality <= 100:
            raise UsageError(f"JPEG quality must be 1 to 100, not {self.quality}")

    def encode(self, frames: Iterable[Pixels], gpu: int | None = None) -> Iterator[bytes]:
        """N - 1 records for N frames; a lone frame gives one field of zeros."""
        from flow.fields import map_fields

        return map_fields(
            at_least_two(frames),
            self.settings,
            gpu,
            lambda part: codec.quantise(part, self.bound),
            lambda levels: codec.encode(levels, self.quality),
        )

    def decode(self, record: bytes, reduce: int = 1) -> Pixels:
        """(2, H, W), dx then dy, always at full scale."""
        return codec.decode(record)


def usual_bound(size: Size) -> float:
    """The same share of the frame as the two-stream papers' 20 pixels at a short side of 256, and no less than 20."""
    return float(max(FlowSpec.bound, round(FlowSpec.bound * min(size) / 256)))


def at_least_two(frames: Iterable[Pixels]) -> Iterator[Pixels]:
    """The frames, with a lone one repeated."""
    rest = iter(frames)
    first = list(itertools.islice(rest, 2))
    yield from first * 2 if len(first) == 1 else first
    yield from rest
