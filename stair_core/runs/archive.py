"""The file behind models, snapshots and scores: an uncompressed .npz with a JSON header and no pickle."""

import json
import math
import tokenize
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stair_core.errors import StairError
from stair_core.files import atomic_write

FORMAT = 1
Arrays = dict[str, NDArray[Any]]


def write_archive(path: Path, holds: str, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, "holds": holds, **header})
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(text.encode(), np.uint8), **arrays)


@contextmanager
def open_archive(path: Path, holds: str) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Yield the header and the arrays. A missing or ill-formed entry, met in the block, is blamed on the file."""
    try:
        arrays = _read_arrays(path)
        header = json.loads(arrays.pop("header").tobytes())
        check_format(path, header)
        if header["holds"] != holds:
            raise ValueError(f"it holds a {header['holds']}")
        yield header, arrays
    except (zipfile.BadZipFile, EOFError, NotImplementedError, tokenize.TokenError, SyntaxError) as error:
        raise StairError(
            f"{path} is not a {holds}, or is cut off or damaged ({error}). Name another file, or restore this one."
        ) from error
    except KeyError as error:
        raise StairError(f"{path} is not a stair-actions {holds}: it has no {error}.") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise StairError(f"{path} is not a usable {holds}: {error}.") from error


def check_format(path: Path, header: Mapping[str, Any], newest: int = FORMAT) -> None:
    if header["format"] > newest:
        raise StairError(
            f"{path} has format {header['format']}, and this version reads up to {newest}. Upgrade stair-actions."
        )


def under(prefix: str, arrays: Mapping[str, Any]) -> Arrays:
    """The arrays in the folder `prefix`, without that prefix."""
    return {name.removeprefix(f"{prefix}/"): a for name, a in arrays.items() if name.startswith(f"{prefix}/")}


def prefixed(prefix: str, arrays: Mapping[str, Any]) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def _read_arrays(path: Path) -> Arrays:
    arrays = {}
    unclaimed = path.stat().st_size  # so that no file makes us allocate more than its own size
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            if member.compress_type != zipfile.ZIP_STORED or member.flag_bits & 1 or member.header_offset < 0:
                raise ValueError(f"{name} is compressed, encrypted or misplaced")
            with archive.open(member) as file:
                np.lib.format.read_magic(file)
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
                if dtype.hasobject:
                    raise ValueError(f"{name} holds a pickle, which could run code")
                unclaimed -= math.prod(map(abs, shape)) * dtype.itemsize
                if unclaimed < 0:
                    raise ValueError(f"{name} declares the shape {shape}, which is more than the file holds")
                file.seek(0)
                arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
    return arrays
