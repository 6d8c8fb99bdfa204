"""A dataset's flow that another tool made, read in place of the cache's."""

import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from flow import codec
from flow.files.stored import StoredFlow, open_flow, open_folders
from flow.spec import FlowSpec
from stair_core.cache.source import Source
from stair_core.errors import StairError
from stair_core.listing import video_stem
from stair_core.streams import Pixels, Size


@dataclass(frozen=True)
class FlowDir:
    """Videos go by their POSIX paths within the dataset. `bound` is for images that do not record theirs."""

    root: Path
    bound: float | None = None

    def find(self, name: str) -> tuple[Path, ...] | None:
        """A video's folder or pack, or its u and v folders. Many tools leave out the folders above the video."""
        parts = PurePosixPath(name).parts
        for tail in ("/".join(parts[first:]) for first in range(len(parts))):
            for place in dict.fromkeys((video_stem(tail), tail)):
                if os.path.isdir(self.root / "u" / place):  # noqa: PTH112 (it never raises)
                    return self.root / "u" / place, self.root / "v" / place
                if os.path.isfile(pack := self.root / f"{place}.pack"):  # noqa: PTH113
                    return (pack,)
                if os.path.isdir(self.root / place):  # noqa: PTH112
                    return (self.root / place,)
        return None

    def check(self, name: str) -> None:
        """Raises StairError unless the video's flow is all there, and its last field decodes."""
        with closing(self._open(name)) as stored:
            stored.planes(stored.count - 1)

    def source(self, name: str, spec: FlowSpec) -> Source:
        return _ForeignSource(self._open(name), spec)

    def _open(self, name: str) -> StoredFlow:
        if not (found := self.find(name)):
            stem = video_stem(PurePosixPath(name).name)
            raise StairError(
                f"{self.root} has no flow of {name}. It should hold u/{stem}/ and v/{stem}/, or {stem}/ with "
                "flow_x_00000.jpg and so on, with or without the class's folder."
            )
        return open_folders(found[0], found[1], self.bound) if len(found) == 2 else open_flow(found[0], self.bound)


class _ForeignSource(Source):
    """The stream "flow", at the size and in the levels of a spec."""

    def __init__(self, stored: StoredFlow, spec: FlowSpec) -> None:
        self._stored, self._bound = stored, spec.bound
        self._size = spec.frames.scaled(*stored.planes(0).shape[1:])

    def count(self, name: str) -> int:
        return self._stored.count

    def size(self, name: str) -> Size:
        return self._size

    def _decode(self, name: str, index: int, reduce: int) -> Pixels:
        import cv2

        levels = np.empty((2, *self._size), np.uint8)
        for axis, plane, out in zip((1, 0), np.nan_to_num(self._stored.planes(index)), levels, strict=True):
            stretch = self._size[axis] / plane.shape[axis]
            scaled = cv2.resize(
                plane, self._size[::-1], interpolation=cv2.INTER_AREA if stretch < 1 else cv2.INTER_LINEAR
            )
            gain = self._stored.step * stretch * 127 / self._bound
            cv2.addWeighted(scaled, gain, scaled, 0, codec.ZERO - gain * self._stored.zero, out, cv2.CV_8U)
        return np.maximum(levels, 1, out=levels)

    def close(self) -> None:
        self._stored.close()
