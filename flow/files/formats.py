"""One video's flow on disk: a pack, denseflow's folder of JPEG files, or a folder of Middlebury's .flo files."""

import dataclasses
import itertools
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg

from flow import codec
from flow.geometry import Field
from flow.spec import FlowSpec, at_least_two
from stair_core.errors import StairError
from stair_core.pack import Pack, write_pack
from stair_core.streams import Pixels, stream_fields

DENSEFLOW_NAMES = ("flow_x_{:05d}.jpg", "flow_y_{:05d}.jpg")
FLO_NAME = "flow_{:05d}.flo"
FLO_HEADER = struct.Struct("<4sii")  # magic, width, height
FLO_MAGIC = b"PIEH"
FLO_UNKNOWN = 1e9


def _write_pack(path: Path, frames: Iterator[Pixels], spec: FlowSpec, gpu: int | None) -> None:
    from stair_core.video import peek_size

    size, frames = peek_size(frames)
    write_pack(path, spec.encode(frames, gpu), {"stream": spec.name, "spec": stream_fields(spec), "size": size})


def _write_denseflow(path: Path, frames: Iterator[Pixels], spec: FlowSpec, gpu: int | None) -> None:
    from flow.fields import map_fields

    def encode(levels: Pixels) -> list[bytes]:
        return [codec.encode_grey(plane, spec.quality) for plane in levels]

    def quantise(part: Any) -> Any:
        return np.rint(part * np.float32(127.5 / spec.bound) + np.float32(127.5)).clip(0, 255).astype(np.uint8)

    path.mkdir()
    for index, images in enumerate(map_fields(at_least_two(frames), spec.settings, gpu, quantise, encode)):
        for name, image in zip(DENSEFLOW_NAMES, images, strict=True):
            (path / name.format(index)).write_bytes(image)


def _write_flo(path: Path, frames: Iterator[Pixels], spec: FlowSpec, gpu: int | None) -> None:
    from flow.fields import stream

    path.mkdir()
    for index, field in enumerate(stream(at_least_two(frames), spec.settings, gpu)):
        header = FLO_HEADER.pack(FLO_MAGIC, field.shape[1], field.shape[0])
        (path / FLO_NAME.format(index)).write_bytes(header + field.astype("<f4", copy=False).tobytes())


@dataclasses.dataclass(frozen=True)
class Format:
    write: Callable[[Path, Iterator[Pixels], FlowSpec, int | None], None]
    suffix: str = ""  # none for a folder
    quality: int = FlowSpec.quality


FORMATS = {
    "pack": Format(_write_pack, suffix=".pack"),
    "denseflow": Format(_write_denseflow, quality=95),
    "flo": Format(_write_flo),
}


def count(path: Path) -> int:
    """The number of fields in what `read` takes."""
    if path.is_file() and path.suffix != ".flo":
        with Pack(path) as pack:
            return len(pack)
    return len(_files(path))


def read(path: str | Path, bound: float = FlowSpec.bound, step: int = 1) -> Iterator[Field]:
    """Every `step`-th field of a pack, a folder in either layout, or one .flo file. Unknown flow is NaN.

    `bound` is for denseflow's layout, which alone does not record it.
    """
    path = Path(path)
    if path.is_file() and path.suffix != ".flo":
        return _read_pack(path, step)
    files = _files(path)[::step]
    return (_read_flo(names[0]) if len(names) == 1 else _read_denseflow(names, bound) for names in files)


def _files(path: Path) -> list[list[Path]]:
    """For each field, its file or its two."""
    if path.is_file():
        return [[path]]
    for patterns in (DENSEFLOW_NAMES, (FLO_NAME,)):
        numbered = ([path / pattern.format(index) for pattern in patterns] for index in itertools.count())
        if files := list(itertools.takewhile(lambda names: names[0].exists(), numbered)):
            return files
    raise StairError(f"{path} holds no flow. Name a .pack or .flo file, or one video's folder from `stair flow`.")


def _read_pack(path: Path, step: int) -> Iterator[Field]:
    with Pack(path) as pack:
        match pack.meta:
            case {"stream": FlowSpec.name, "spec": {"bound": int(bound) | float(bound)}}:
                for index in range(0, len(pack), step):
                    try:
                        yield np.stack(list(codec.dequantise(codec.decode(pack[index]), bound)), axis=-1)
                    except ValueError as error:
                        raise pack.damaged(f"record {index} does not decode ({error})") from None
            case _:
                raise StairError(f"{path} is a pack, but not of flow. `stair flow` makes one.")


def _read_denseflow(names: list[Path], bound: float) -> Field:
    try:
        levels = np.dstack([simplejpeg.decode_jpeg(name.read_bytes(), "GRAY") for name in names])
    except ValueError as error:
        raise StairError(f"{names[0]} or its y image is damaged ({error}). Compute this video's flow again.") from None
    return (levels.astype(np.float32) - np.float32(127.5)) * np.float32(bound / 127.5)


def _read_flo(path: Path) -> Field:
    data = path.read_bytes()
    magic, width, height = FLO_HEADER.unpack_from(data.ljust(FLO_HEADER.size))
    if magic != FLO_MAGIC or min(width, height) < 1 or len(data) != FLO_HEADER.size + 8 * width * height:
        raise StairError(f"{path} is not a whole .flo file. Make or copy it again.")
    field = np.frombuffer(data, "<f4", offset=FLO_HEADER.size).reshape(height, width, 2)
    return np.where(np.abs(field) < FLO_UNKNOWN, field, np.float32("nan"))
