"""Writing one video's flow: a pack, denseflow's folder of JPEG files, or a folder of Middlebury's .flo files."""

import os
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flow import codec
from flow.spec import FlowSpec, at_least_two
from stair_core.pack import write_pack
from stair_core.streams import Pixels, Size, stream_fields

FLO_HEADER = struct.Struct("<4sii")  # magic, width, height
FLO_MAGIC = b"PIEH"
BOUND_COMMENT = re.compile(rb"\xff\xfe..bound=([\d.e+]+);", re.DOTALL)  # a JPEG comment, which readers pass over


@dataclass(frozen=True)
class Format:
    levels: Callable[[Any, float], Any] | None  # from fields and their bound to uint8, on the device
    encode: Callable[[NDArray[Any], FlowSpec], list[bytes]]  # a field (2, H, W) as one record or as its files
    names: tuple[str, ...] = ()  # of those files, in a folder
    suffix: str = ""
    quality: int = FlowSpec.quality

    def write(self, path: Path, frames: Iterator[Pixels], size: Size, spec: FlowSpec, gpu: int | None) -> float:
        """Write the flow and flush it to disk. Returns the share of its vectors that reach the bound."""
        from flow.fields import map_fields

        shares = []

        def on_device(part: Any) -> Any:
            return self.levels(part, spec.bound) if self.levels else part

        def on_host(field: NDArray[Any]) -> list[bytes]:
            if self.levels:
                shares.append(np.count_nonzero(((field <= 1) | (field == 255)).any(axis=0)) / field[0].size)
            return self.encode(field, spec)

        encoded = map_fields(at_least_two(frames), spec.settings, gpu, on_device, on_host)
        if self.names:
            self._write_folder(path, encoded)
        else:
            meta = {"stream": spec.name, "spec": stream_fields(spec), "size": size}
            write_pack(path, (record for (record,) in encoded), meta)
        return float(sum(shares) / max(len(shares), 1))

    def _write_folder(self, folder: Path, encoded: Iterable[list[bytes]]) -> None:
        folder.mkdir()
        for index, files in enumerate(encoded):
            for name, content in zip(self.names, files, strict=True):
                (folder / name.format(index)).write_bytes(content)
        # Only now, when the system can write many at once.
        for path in (*folder.iterdir(), folder):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _denseflow_levels(part: Any, bound: float) -> Any:
    return np.rint(part * np.float32(127.5 / bound) + np.float32(127.5)).clip(0, 255).astype(np.uint8)


def _denseflow_images(levels: Pixels, spec: FlowSpec) -> list[bytes]:
    """Each image names its bound, so that the folder holds nothing that other toolkits would trip over."""
    text = f"bound={spec.bound};".encode()
    comment = b"\xff\xfe" + struct.pack(">H", len(text) + 2) + text
    images = (codec.encode_grey(plane, spec.quality) for plane in levels)
    return [image[:20] + comment + image[20:] for image in images]  # after the JFIF header, which must come first


def _flo_file(field: NDArray[np.float32], spec: FlowSpec) -> list[bytes]:
    _, height, width = field.shape
    return [FLO_HEADER.pack(FLO_MAGIC, width, height) + np.dstack(list(field)).astype("<f4", copy=False).tobytes()]


FORMATS = {
    "pack": Format(codec.quantise, lambda levels, spec: [codec.encode(levels, spec.quality)], suffix=".pack"),
    "denseflow": Format(_denseflow_levels, _denseflow_images, ("flow_x_{:05d}.jpg", "flow_y_{:05d}.jpg"), quality=95),
    "flo": Format(None, _flo_file, ("flow_{:05d}.flo",)),
}
