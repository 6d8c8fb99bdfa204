"""A dataset's index: which videos it lists, with their classes."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from stair_core.errors import UsageError


@dataclass(frozen=True, slots=True)
class Video:
    id: str  # POSIX path under the dataset's root
    label: int  # from 0
    group: str  # the recording or person; where none is known, no other video shares it


@dataclass(frozen=True)
class Dataset:
    name: str  # the layout: stair, ucf101, hmdb51 or folders
    version: str  # v1.0, v1.1 or official if the lists are the official ones, else custom
    split: int
    root: Path
    lists: Path | None
    classes: tuple[str, ...]
    train: tuple[Video, ...]  # as listed, present or not
    val: tuple[Video, ...]
    note: str = ""  # how an automatic split was made

    @property
    def videos(self) -> list[Video]:
        """Of both sides, each once."""
        return list({video.id: video for video in self.train + self.val}.values())

    def path(self, video: Video) -> Path:
        return self.root / video.id

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the classes, and of the ids and labels in their order, wherever the root is."""
        return digest(self.classes, entries(self.train), entries(self.val))

    def holdout(self, share: float = 0.1) -> frozenset[str]:
        """The ids of about `share` of each class's training videos, in whole groups where possible."""
        from stair_core.datasets.splitting import hold_out

        return hold_out(self.train, share)

    def refuse_inside(self, *outputs: Path) -> None:
        refuse_inside(self.root, *outputs)


def refuse_inside(root: Path, *outputs: Path) -> None:
    """Nothing is written into a dataset: it may be shared, and a new folder there would count as a class."""
    for output in outputs:
        if output.resolve().is_relative_to(root):
            raise UsageError(
                f"{output} is inside the dataset {root}, and nothing is ever written there. "
                "Choose another place with --out or --cache."
            )


def entries(videos: Iterable[Video]) -> list[str]:
    return [f"{video.id} {video.label}" for video in videos]


def digest(*parts: Iterable[str]) -> str:
    text = "\0\0".join("\0".join(part) for part in parts)
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
