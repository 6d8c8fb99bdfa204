"""A source, through which a model reads one video's streams."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Self

from stair_core.streams import Crop, Pixels, Size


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
