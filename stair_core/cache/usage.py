"""What a cache holds, and which of it no video needs any more."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from tqdm import tqdm

from stair_core.cache.entries import name_by_path, path_digest
from stair_core.cache.store import FAILED, Cache, is_abandoned
from stair_core.errors import StairError
from stair_core.pack import Pack

# Only files with these names are ever deleted: --cache may name a folder that holds other things too.
_FOLDER = re.compile(rf"[a-z]+-[0-9a-f]{{16}}|{FAILED}")
_BY_CONTENT = re.compile(r"([0-9a-f]{32})(?:(?:@[\d.,]+)?\.pack|\.[0-9a-f]{32}\.txt)")
_BY_PATH = re.compile(r"([0-9a-f]{32})-\d+--?\d+(?:\.pack|-\d+\.txt)")
_TEMPORARY = re.compile(r"\.[0-9a-f]{16}\.partial")

# An entry is unclaimed if nobody can tell whether its video exists: its disk is not mounted, or it is of version 0.1.0,
# which did not note an entry's video, and no command has read that video since.
State = Literal["used", "gone", "unclaimed"]


class Entry(NamedTuple):
    path: Path
    state: State
    inode: int  # two streams may share a pack
    size: int


@dataclass
class Usage:
    entries: list[Entry] = field(default_factory=list)
    gone_videos: list[str] = field(default_factory=list)
    unmounted_videos: list[str] = field(default_factory=list)

    def in_state(self, *states: State) -> list[Entry]:
        return [entry for entry in self.entries if entry.state in states]

    def by_stream(self) -> dict[str, list[Entry]]:
        """The packs, under a description of their stream."""
        folders = defaultdict(list)
        for entry in self.entries:
            if entry.path.suffix == ".pack":
                folders[entry.path.parents[1].name].append(entry)
        return {f"{name} {_describe(entries[0].path)}".strip(): entries for name, entries in folders.items()}

    def gone_folders(self) -> Counter[str]:
        return Counter(video.rpartition("/")[0] for video in self.gone_videos)


def amount(entries: list[Entry]) -> str:
    sizes = {entry.inode: entry.size for entry in entries}
    return f"{len(sizes):,} {'file' if len(sizes) == 1 else 'files'}, {tqdm.format_sizeof(sum(sizes.values()), 'B')}"


def survey_cache(cache: Cache) -> Usage:
    # Files first: a fill that runs meanwhile notes its videos before it writes their entries.
    usage, files = Usage(), list(_files(cache.root))
    held, away, by_path = set(), set(), {}
    for path, content in cache.index.known():
        try:
            content = cache.index.content(path)
            by_path[path_digest(path)] = name_by_path(path).partition("/")[2], content
        except (FileNotFoundError, NotADirectoryError):
            if cache.index.is_unmounted(path):
                usage.unmounted_videos.append(path)
                away.add(content)
            else:
                usage.gone_videos.append(path)
                by_path[path_digest(path)] = "", ""
            continue
        except OSError:
            pass  # another user's video may be closed to us
        held.add(content)

    def state(path: Path) -> State:
        if match := _BY_CONTENT.fullmatch(path.name):
            return "used" if match[1] in held else "unclaimed" if match[1] in away else "gone"
        if _TEMPORARY.fullmatch(path.name):
            return "gone" if is_abandoned(path) else "used"
        if (digest := path.name.partition("-")[0]) not in by_path:
            return "unclaimed"
        name, content = by_path[digest]
        replaced = (path.parents[1] / content[:2] / f"{content}.pack").exists()
        return "used" if path.name == name and not replaced else "gone"

    for file in files:
        with suppress(FileNotFoundError):
            status = file.stat()
            usage.entries.append(Entry(file, state(file), status.st_ino, status.st_size))
    return usage


def prune(cache: Cache, usage: Usage, unclaimed: bool) -> list[Entry]:
    """Returns what was removed."""
    removed = usage.in_state("gone", "unclaimed") if unclaimed else usage.in_state("gone")
    for entry in removed:
        entry.path.unlink(missing_ok=True)
    for path in usage.gone_videos + (usage.unmounted_videos if unclaimed else []):
        cache.index.forget(path)
    cache.index.save()
    return removed


def _files(root: Path) -> Iterator[Path]:
    for shard in sorted(root.glob("*/[0-9a-f][0-9a-f]/")):
        if _FOLDER.fullmatch(shard.parent.name):
            for name in os.listdir(shard):  # noqa: PTH208
                if any(pattern.fullmatch(name) for pattern in (_BY_CONTENT, _BY_PATH, _TEMPORARY)):
                    yield shard / name


def _describe(path: Path) -> str:
    with suppress(StairError, OSError, KeyError, TypeError), Pack(path) as pack:
        spec = pack.meta["spec"]
        method = f"{spec['method']}, " if isinstance(spec.get("method"), str) else ""
        return f"({method}short side {spec.get('frames', spec)['short_side']})"
    return ""
