"""Finding the videos that a list names.

A list fixes neither the folder that its paths start from, nor whether the videos have become folders of frames. One
reading is chosen for the whole list, so that a missing video is never replaced by a namesake from elsewhere.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stair_core.datasets.dataset import fold
from stair_core.datasets.sides import side_of
from stair_core.errors import StairError
from stair_core.listing import list_folder, video_stem

SAMPLE = 200  # of a list's entries, which decide how it is read

Entry = tuple[str, str]  # a path as listed, and its class
Form = Callable[[str, str], str]  # from an entry to a path


class Found(NamedTuple):
    base: str  # empty, or a folder with a slash after it
    paths: list[str]  # below `base`, for each entry: where its video is, or would be
    present: int


class Finder:
    """A list's paths may start from `root`, or from a folder up to `depth` below it."""

    def __init__(self, root: Path, depth: int = 2) -> None:
        self.root, self._depth = root, depth
        self._listings: dict[str, dict[str, bool]] = {}
        self._spellings: dict[str, dict[str, list[str]]] = {}

    def find(self, entries: Sequence[Entry], side: str = "") -> Found:
        """`side` tells folders such as videos_train and videos_val apart."""
        base, form = self._reading(entries[:: len(entries) // SAMPLE + 1], side) or self._reading_by_class(entries)
        wanted = [form(*entry) for entry in entries]
        found = [self._look_up(base, path) for path in wanted]
        listed = set(wanted)
        found = [
            None if there != path and there in listed else there for path, there in zip(wanted, found, strict=True)
        ]
        if None not in found:
            return Found(base, found, len(found))  # type: ignore[arg-type]
        # A missing video keeps its id when it comes back.
        suffixes = Counter(path.removeprefix(video_stem(path)) for path in found if path)
        usual = max(suffixes, key=suffixes.__getitem__, default=None)

        def expected(path: str) -> str:
            return video_stem(path) + usual if usual == "" or (usual and path == video_stem(path)) else path

        return Found(base, [there or expected(p) for p, there in zip(wanted, found, strict=True)], suffixes.total())

    def _reading(self, sample: Sequence[Entry], side: str) -> tuple[str, Form] | None:
        forms = [form for form in _forms(sample) if len({form(*e) for e in sample}) >= len({p for p, _ in sample})]
        bases = [""]
        for _ in range(self._depth + 1):
            best = {base: max(forms, key=lambda form: self._merit(base, form, sample, side)) for base in bases}
            merits = {base: self._merit(base, form, sample, side) for base, form in best.items()}
            if (most := max(merits.values(), default=(False,)))[0]:
                first, *rivals = [base for base in bases if merits[base] == most]
                if rivals:
                    raise StairError(
                        f"the listed videos are in {self.root / first} and in {self.root / rivals[0]} too. "
                        "Name one of them as DATA, and the lists with --lists or --train-list and --val-list."
                    )
                return first, best[first]
            bases = [below for base in bases for below in self._subfolders(base)]
        return None

    def _merit(self, base: str, form: Form, sample: Sequence[Entry], side: str) -> tuple[int, ...]:
        found = [path for entry in sample if (path := self._look_up(base, form(*entry)))]
        sides = {named.side for name in base.split("/") if (named := side_of(name))}
        files = sum(path != video_stem(path) for path in found)
        return bool(found), not (side and sides - {side}), len(found), side in sides, files

    def _reading_by_class(self, entries: Sequence[Entry]) -> tuple[str, Form]:
        """For a user who has so few of the videos that none is in the sample."""
        folders = {path.partition("/")[0] for path, _ in entries}
        bases = ["", *self._subfolders("")] if self._depth else [""]
        holders = [base for base in bases if not folders.isdisjoint(self._listing(base))]
        return holders[0] if len(holders) == 1 else "", lambda path, _: path

    def _look_up(self, base: str, path: str) -> str | None:
        """The path as it is spelled on disk."""
        if path.startswith("/"):
            return path if not base and os.path.exists(path) else None  # noqa: PTH110
        folder, slash, name = path.rpartition("/")
        if name in self._listing(base + folder + slash):
            return path
        spelled = ""
        for part in folder.split("/") if folder else ():
            if not (real := self._spelled(base + spelled, part)):
                return None
            spelled += real + "/"
        if real := self._spelled(base + spelled, name):
            return spelled + real
        frames = self._spelled(base + spelled, video_stem(name))
        return spelled + frames if frames and self._listing(base + spelled)[frames] else None

    def _spelled(self, folder: str, name: str) -> str | None:
        """The one entry that has this name, in any spelling, or with a video's extension after it."""
        if name in self._listing(folder):
            return name
        if folder not in self._spellings:
            self._spellings[folder] = {}
            for real in self._listing(folder):
                for key in {fold(real), fold(video_stem(real))}:
                    self._spellings[folder].setdefault(key, []).append(real)
        reals = self._spellings[folder].get(fold(name), ())
        return reals[0] if len(reals) == 1 else None

    def _listing(self, folder: str) -> dict[str, bool]:
        if folder not in self._listings:
            self._listings[folder] = {}
            with suppress(OSError):
                self._listings[folder] = list_folder(f"{self.root}/{folder}")
        return self._listings[folder]

    def _subfolders(self, base: str) -> list[str]:
        return [f"{base}{name}/" for name, is_folder in self._listing(base).items() if is_folder]


def _forms(sample: Sequence[Entry]) -> Iterator[Form]:
    """As listed; less its first folders, which may be another machine's; or in the folder of its class."""
    for dropped in range(max(path.count("/") for path, _ in sample) + 1):
        yield lambda path, _, dropped=dropped: path.split("/", dropped)[-1]  # type: ignore[misc]
    if not any("/" in path for path, _ in sample):
        yield lambda path, name: f"{name}/{path}"
        yield lambda path, name: f"{name.replace(' ', '_')}/{path}"
        yield lambda path, name: re.sub("[()']", "", name.replace(" ", "_")) + f"/{path}"  # MMAction2's Kinetics
