"""A dataset's index: which videos it lists, with their classes."""

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from stair_core.cache.entries import VideoFile
from stair_core.errors import UsageError
from stair_core.streams import Span

_SPAN = re.compile(r"(.*)#t=(\d+(?:\.\d+)?),(\d+(?:\.\d+)?)", re.DOTALL)  # as in W3C's Media Fragments


@dataclass(frozen=True, slots=True)
class Video:
    id: str  # POSIX path under the dataset's root; for a part of a recording, with `#t=START,END`
    label: int  # from 0
    group: str  # the recording or person; where none is known, only its copies share it

    @property
    def file(self) -> str:
        """The id less its span."""
        return parse_id(self.id)[0]


def span_id(file: str, span: Span | None) -> str:
    return f"{file}#t={span[0]:.15g},{span[1]:.15g}" if span else file


def parse_id(video: str) -> tuple[str, Span | None]:
    if "#t=" in video and (match := _SPAN.fullmatch(video)):
        return match[1], (float(match[2]), float(match[3]))
    return video, None


def locate(root: Path, video: str) -> tuple[Path, Span | None]:
    """The file or folder of frames that an id names, and the part of it."""
    file, span = parse_id(video)
    return root / file, span


def video_file(root: Path, video: str, contents: Mapping[str, str] = {}) -> VideoFile:
    """`locate`, as the cache takes it."""
    file, span = parse_id(video)
    return VideoFile(file if file.startswith("/") else f"{root}/{file}", span, contents.get(file, ""))


@dataclass(frozen=True)
class Dataset:
    name: str  # the layout: stair, ucf101, hmdb51, lists or folders
    version: str  # v1.0, v1.1 or official if the lists are the official ones, else custom
    split: int
    root: Path
    lists: Path | None
    classes: tuple[str, ...]
    train: tuple[Video, ...]  # as listed, present or not
    val: tuple[Video, ...]
    note: str = ""  # how an automatic split was made, and what was passed over
    contents: Mapping[str, str] = field(default_factory=dict)  # the `content_id` of each `Video.file` that is there
    group_pattern: str | None = None
    train_list: Path | None = None
    val_list: Path | None = None
    flow_dir: Path | None = None
    flow_bound: float | None = None
    split_by_name: bool = False  # see `reopen_first_split`
    generated: bool = False  # the demo's videos

    @property
    def videos(self) -> list[Video]:
        """Of both sides, each once."""
        return list({video.id: video for video in self.train + self.val}.values())

    def path(self, video: Video) -> Path:
        return self.root / video.file

    def file(self, video: Video) -> VideoFile:
        return video_file(self.root, video.id, self.contents)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the classes, and of the ids and labels in their order, wherever the root is."""
        return digest(self.classes, entries(self.train), entries(self.val))

    def spelled_as(self, classes: Sequence[str]) -> Self:
        """With a model's spelling of each class that it knows."""
        known = {fold(name): name for name in classes}
        return replace(self, classes=tuple(n if n in classes else known.get(fold(n), n) for n in self.classes))

    def refuse_inside(self, *outputs: Path) -> None:
        refuse_inside(self.root, *outputs)

    def holdout(self, share: float = 0.1) -> frozenset[str]:
        """The ids of about `share` of each class's training videos, in whole groups where possible."""
        from stair_core.datasets.splitting import hold_out

        return hold_out(self.train, share)


def refuse_inside(root: Path, *outputs: Path) -> None:
    """Nothing is written into a dataset: it may be shared, and a new folder there would count as a class."""
    for output in outputs:
        if output.resolve().is_relative_to(root):
            raise UsageError(
                f"{output} is inside the dataset {root}, and nothing is ever written there. "
                "Choose another place with --out or --cache."
            )


def fold(name: str) -> str:
    """What the spellings of a name share. Windows ignores case and a last full stop, and macOS splits off accents."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def spellings(names: Iterable[str]) -> dict[str, str]:
    """For each name, the commonest of those that differ from it only in spelling, or else the first in order."""
    usual: dict[str, str] = {}
    return {name: usual.setdefault(fold(name), name) for name, _ in Counter(sorted(names)).most_common()}


def entries(videos: Iterable[Video]) -> list[str]:
    return [f"{video.id} {video.label}" for video in videos]


def digest(*parts: Iterable[str]) -> str:
    text = "\0\0".join("\0".join(part) for part in parts)
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
