"""Reading one video's flow from disk, as `stair flow` or another tool wrote it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from flow import codec
from flow.files.formats import BOUND_COMMENT, FLO_HEADER, FLO_MAGIC
from flow.files.notes import earlier_bound
from flow.geometry import Field
from flow.spec import FlowSpec
from stair_core.errors import StairError
from stair_core.numbered import FLOW_PREFIXES, image_series, numbered_frames
from stair_core.pack import Pack
from stair_core.streams import MAX_SIDE, Pixels

FLO_UNKNOWN = 1e9
AGAIN = "Make or copy this video's flow again."


class StoredFlow(ABC):
    """Fields as they are stored: a value q stands for (q - zero) * step pixels."""

    count: int
    zero, step = 0.0, 1.0

    @abstractmethod
    def planes(self, index: int) -> NDArray[Any]:
        """(2, H, W), dx then dy."""

    def field(self, index: int) -> Field:
        return (np.dstack(list(self.planes(index))).astype(np.float32) - np.float32(self.zero)) * np.float32(self.step)

    def close(self) -> None:  # noqa: B027
        """Release open files."""


def read(path: str | Path, bound: float | None = None, step: int = 1) -> Iterator[Field]:
    """Every `step`-th field of a pack, of a folder of images or .flo files, or of one .flo file. Unknown flow is NaN.

    `bound` is for another tool's images, which do not record it. It is 20 by default.
    """
    return _fields(open_flow(Path(path), bound), step)


def _fields(stored: StoredFlow, step: int) -> Iterator[Field]:
    with closing(stored):
        yield from map(stored.field, range(0, stored.count, step))


def open_flow(path: Path, bound: float | None = None) -> StoredFlow:
    if path.is_file():
        return _FloFiles([path]) if path.suffix == ".flo" else _PackedFlow(path)
    names = os.listdir(path) if path.is_dir() else []  # noqa: PTH208 (a Path for each would slow the loader)
    if "u" in names and "v" in names:
        return open_folders(path / "u", path / "v", bound)
    series = image_series(names)
    for x, y in FLOW_PREFIXES:
        if x in series:
            return _Images((path, series[x]), (path, series.get(y, {})), bound)
    if files := sorted((name for name in names if name.endswith(".flo") and name[0] != "."), key=lambda n: (len(n), n)):
        return _FloFiles([path / name for name in files])
    raise StairError(f"{path} holds no flow. Name a .pack or .flo file, or one video's folder of flow.")


def open_folders(u: Path, v: Path, bound: float | None = None) -> StoredFlow:
    """Images of dx in one folder, and of dy in another."""

    def numbered(folder: Path) -> tuple[Path, dict[int, str]]:
        names = numbered_frames(os.listdir(folder)) if folder.is_dir() else []  # noqa: PTH208
        return folder, next(iter(image_series(names).values()), {})

    return _Images(numbered(u), numbered(v), bound)


class _PackedFlow(StoredFlow):
    def __init__(self, path: Path) -> None:
        self._pack = Pack(path)
        match self._pack.meta:
            case {"stream": FlowSpec.name, "spec": {"bound": int(bound) | float(bound)}}:
                self.count, self.zero, self.step = len(self._pack), codec.ZERO, bound / 127
            case _:
                self.close()
                raise StairError(f"{path} is a pack, but not of flow. `stair flow` makes one.")

    def planes(self, index: int) -> Pixels:
        try:
            return codec.decode(self._pack[index])
        except ValueError as error:
            raise self._pack.damaged(f"record {index} does not decode ({error})") from None

    def close(self) -> None:
        self._pack.close()


class _Images(StoredFlow):
    """denseflow's levels, numbered from 0 or 1."""

    def __init__(self, x: tuple[Path, dict[int, str]], y: tuple[Path, dict[int, str]], bound: float | None) -> None:
        self._axes, numbers = (x, y), x[1].keys() | y[1].keys() or {0}
        self._first = min(*numbers, 1)
        self.count = max(numbers) + 1 - self._first
        for axis, (folder, names) in zip("xy", self._axes, strict=True):
            if len(names) != self.count:
                missing = next(n for n in range(self._first, max(numbers) + 1) if n not in names)
                raise StairError(f"{folder} lacks image {missing} of the flow along {axis}. {AGAIN}")
        recorded = BOUND_COMMENT.match((x[0] / x[1][self._first]).read_bytes(), 20)
        bound = float(recorded[1]) if recorded else bound or earlier_bound(x[0]) or FlowSpec.bound
        self.zero, self.step = 127.5, bound / 127.5

    def planes(self, index: int) -> Pixels:
        paths = [folder / names[self._first + index] for folder, names in self._axes]
        try:
            return np.stack([_grey_image(path) for path in paths])
        except (ValueError, OSError, SyntaxError) as error:
            raise StairError(f"{paths[0]} or its y image cannot be read ({error}). {AGAIN}") from None


def _grey_image(path: Path) -> Pixels:
    if path.suffix.lower() in (".jpg", ".jpeg"):
        data = path.read_bytes()
        if max(simplejpeg.decode_jpeg_header(data)[:2]) > MAX_SIDE:
            raise ValueError(f"it is over the limit of {MAX_SIDE} pixels a side")
        return simplejpeg.decode_jpeg(data, "GRAY")[..., 0]
    from PIL import Image

    with Image.open(path) as image:
        if image.mode not in ("L", "RGB"):
            raise ValueError("it is not 8-bit grey")
        return np.asarray(image.convert("L"))


class _FloFiles(StoredFlow):
    def __init__(self, paths: list[Path]) -> None:
        self._paths, self.count = paths, len(paths)

    def planes(self, index: int) -> NDArray[np.float32]:
        data = self._paths[index].read_bytes()
        magic, width, height = FLO_HEADER.unpack_from(data.ljust(FLO_HEADER.size))
        if magic != FLO_MAGIC or min(width, height) < 1 or len(data) != FLO_HEADER.size + 8 * width * height:
            raise StairError(f"{self._paths[index]} is not a whole .flo file. {AGAIN}")
        field = np.frombuffer(data, "<f4", offset=FLO_HEADER.size).reshape(height, width, 2)
        return np.where(np.abs(field) < FLO_UNKNOWN, field, np.float32("nan")).transpose(2, 0, 1)
