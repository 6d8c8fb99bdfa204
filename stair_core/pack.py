"""The pack container: numbered records in one file, with an index and checksums. docs/formats.md has the layout."""

import json
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from stair_core.errors import StairError
from stair_core.files import atomic_write

MAGIC = b"STAIRPAK"
VERSION = 1
HEADER = struct.Struct("<8sI")  # magic, version
ENTRY = struct.Struct("<QII")  # a record's offset, length and CRC-32
FOOTER = struct.Struct("<III8s")  # records, length of the metadata, CRC-32 of index and metadata, magic

MAX_RECORDS = 1 << 22  # 38 hours at 30 frames/s
MAX_RECORD_BYTES = 1 << 27
MAX_META_BYTES = 1 << 16


class PackError(StairError):
    """A pack that cannot be written or read."""


class DamagedPackError(PackError):
    """A pack that no longer holds what was written."""


@contextmanager
def pack_writer(path: Path, meta: dict[str, Any]) -> Iterator[Callable[[bytes], None]]:
    """Yield a function that appends one record. The file appears only if the block ends without an error."""
    text = json.dumps(meta).encode()
    if len(text) > MAX_META_BYTES:
        raise PackError(f"{path} cannot hold over {MAX_META_BYTES:,} bytes of metadata.")
    index = bytearray()
    with atomic_write(path) as file:

        def append(record: bytes) -> None:
            if len(record) > MAX_RECORD_BYTES or len(index) == MAX_RECORDS * ENTRY.size:
                limit = f"{MAX_RECORDS:,} records of {MAX_RECORD_BYTES >> 20} MiB"
                raise PackError(f"{path} would exceed the limit of {limit}. Cut the video up, or scale it down.")
            index.extend(ENTRY.pack(file.tell(), len(record), zlib.crc32(record)))
            file.write(record)

        file.write(HEADER.pack(MAGIC, VERSION))
        yield append
        table = index + text
        file.write(table + FOOTER.pack(len(index) // ENTRY.size, len(text), zlib.crc32(table), MAGIC))


def write_pack(path: Path, records: Iterable[bytes], meta: dict[str, Any]) -> None:
    with pack_writer(path, meta) as append:
        for record in records:
            append(record)


class Pack:
    """An open pack, which threads may share. It gives the bytes that were written, or raises PackError."""

    def __init__(self, path: str | Path) -> None:
        self.path = path
        self._file = open(path, "rb", buffering=0)  # noqa: PTH123, SIM115
        try:
            self._read_table()
        except BaseException:
            self.close()
            raise

    def _read_table(self) -> None:
        size = os.fstat(self._file.fileno()).st_size
        if size < HEADER.size + FOOTER.size:
            raise self.damaged("it is cut off")
        magic, version = HEADER.unpack(self._read(0, HEADER.size))
        if magic != MAGIC:
            raise self.damaged("it does not start as a pack does")
        if version != VERSION:
            raise PackError(f"{self.path} is a pack of format {version}, not {VERSION}. Upgrade stair-actions.")
        self._count, meta_bytes, checksum, magic = FOOTER.unpack(self._read(size - FOOTER.size, FOOTER.size))
        if magic != MAGIC:
            raise self.damaged("it is cut off")
        table_bytes = self._count * ENTRY.size + meta_bytes
        self._records_end = size - FOOTER.size - table_bytes
        if self._count > MAX_RECORDS or meta_bytes > MAX_META_BYTES or self._records_end < HEADER.size:
            raise self.damaged("it declares an impossible size")
        self._table = self._read(self._records_end, table_bytes)
        if zlib.crc32(self._table) != checksum:
            raise self.damaged("its index fails the checksum")
        try:
            self.meta: dict[str, Any] = json.loads(self._table[table_bytes - meta_bytes :])
        except (ValueError, RecursionError):
            raise self.damaged("its metadata is not JSON") from None
        if not isinstance(self.meta, dict):
            raise self.damaged("its metadata is not a JSON object")

    def _read(self, offset: int, length: int) -> bytes:
        return os.pread(self._file.fileno(), length, offset)

    def damaged(self, cause: str) -> PackError:
        return DamagedPackError(f"{self.path} is damaged: {cause}. Delete it and run the command that made it again.")

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> bytes:
        if not 0 <= index < self._count:
            raise IndexError(f"{self.path} has {self._count} records, so no record {index}")
        offset, length, checksum = ENTRY.unpack_from(self._table, int(index) * ENTRY.size)
        if length > MAX_RECORD_BYTES or offset + length > self._records_end:
            raise self.damaged(f"record {index} declares an impossible size")
        record = self._read(offset, length)
        if zlib.crc32(record) != checksum:
            raise self.damaged(f"record {index} fails the checksum")
        return record

    def __iter__(self) -> Iterator[bytes]:
        return (self[index] for index in range(self._count))

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
