"""Which content each path had when it was last seen, so that a warm cache is checked without reading a video.

Paths are spread over shards by their folder. A writer merges a shard's files into a new one, and then deletes just
those that it merged, so processes need no lock and lose none of each other's entries.
"""

import json
import os
import secrets
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from stair_core.content import content_id, file_state
from stair_core.files import write_file

SHARDS = 256

Entries = dict[str, str]  # from a path to its content, its `file_state` and its mount point, with spaces between


class Index:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._shards: dict[int, Entries] = {}
        self._changes: dict[int, Entries] = {}  # an empty entry stands for one that is removed
        self._mounts = {"": "/"}

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.folder,)  # another process loads what it needs

    def content(self, path: str) -> str:
        """The `content_id` of what is at an absolute path now. Raises OSError."""
        state = file_state(path)
        content, _, rest = self._shard(_shard_of(path)).get(path, "").partition(" ")
        if rest.partition(" ")[0] != state:
            content = content_id(path)
            self._set(path, f"{content} {state} {self._mount_point(os.path.realpath(path).rpartition('/')[0])}")
        return content

    def is_unmounted(self, path: str) -> bool:
        """Whether the disk on which a known path was last seen is away."""
        return not all(map(os.path.ismount, self._shard(_shard_of(path))[path].split(" ", 2)[2:]))

    def known(self) -> Iterator[tuple[str, str]]:
        """Every path, with the content that it last had."""
        for shard in range(SHARDS):
            yield from [(path, entry.partition(" ")[0]) for path, entry in self._shard(shard).items() if entry]

    def forget(self, path: str) -> None:
        self._set(path, "")

    def save(self) -> None:
        while self._changes:
            shard, changes = self._changes.popitem()
            merged = self._files(shard)
            entries = {path: entry for path, entry in (_read(merged) | changes).items() if entry}
            name = f"{time.time_ns()}-{secrets.token_hex(4)}.json"
            write_file(self.folder / f"{shard:02x}" / name, json.dumps(entries).encode())
            for file in merged:
                with suppress(OSError):  # it may be another user's
                    file.unlink()

    def _mount_point(self, folder: str) -> str:
        if folder not in self._mounts:
            self._mounts[folder] = folder if os.path.ismount(folder) else self._mount_point(folder.rpartition("/")[0])
        return self._mounts[folder]

    def _set(self, path: str, entry: str) -> None:
        shard = _shard_of(path)
        self._shard(shard)[path] = self._changes.setdefault(shard, {})[path] = entry

    def _shard(self, shard: int) -> Entries:
        if shard not in self._shards:
            self._shards[shard] = _read(self._files(shard))
        return self._shards[shard]

    def _files(self, shard: int) -> list[Path]:
        return sorted((self.folder / f"{shard:02x}").glob("*.json"))


def _shard_of(path: str) -> int:
    return zlib.crc32(os.fsencode(path.rpartition("/")[0])) % SHARDS


def _read(files: list[Path]) -> Entries:
    """What a damaged or vanished file held is found out again."""
    entries: Entries = {}
    for file in files:
        with suppress(OSError, ValueError, AttributeError):
            entries |= {path: str(entry) for path, entry in json.loads(file.read_bytes()).items()}
    return entries
