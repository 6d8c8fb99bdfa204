"""Readers for the split lists of STAIR Actions, UCF101 and HMDB51."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from stair_core.datasets.dataset import Video
from stair_core.errors import StairError

MAX_LIST_BYTES = 1 << 28

UCF_GROUP = re.compile(r"_(g\d+)_c\d+\b")
_HMDB_DETAILS = r"_[a-z]+_[cn]m_np\d"  # body part, camera motion and people, after the recording's name and the class
_SUFFIX = re.compile(r"\.\d?[A-Za-z][A-Za-z0-9]*$")
_ODD_PATH = re.compile(r"(?:^|/)\.{0,2}(?:/|$)|[\x00-\x1f]")


class Listed(NamedTuple):
    classes: tuple[str, ...]
    train: tuple[Video, ...]
    val: tuple[Video, ...]


class _Line(NamedTuple):
    path: Path
    number: int
    text: str

    def error(self, cause: str) -> StairError:
        return StairError(f"{self.path}, line {self.number}, {self.text[:200]!r}: {cause}.")

    def entry(self) -> tuple[str, int | None]:
        """A path, which may hold spaces, and the number that may follow it."""
        name, number = self.text, None
        parts = name.rsplit(None, 1)
        if len(parts) == 2 and (number := _number(parts[1])) is not None:
            name = parts[0]
        name = name.replace("\\", "/").removeprefix("./")
        if _ODD_PATH.search(name):
            raise self.error("a video's path must lie below the dataset's folder, with no control characters")
        if not _SUFFIX.search(name[-6:]):
            raise self.error("expected a video's file name, then a space and a number")
        return name, number


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _lines(path: Path) -> Iterator[_Line]:
    """The lines that hold something, stripped."""
    if not path.is_file():
        raise StairError(f"{path} is missing. Put it beside the other lists.")
    if path.stat().st_size > MAX_LIST_BYTES:
        raise StairError(f"{path} is over the limit of {MAX_LIST_BYTES >> 20} MiB for a list.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise StairError(f"{path} is not UTF-8 text (at byte {error.start}). Save it as UTF-8.") from None
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.strip():
            yield _Line(path, number, line)


def _labels(source: Path, numbered: list[tuple[int, str]]) -> dict[str, int]:
    """Class names to labels, from (number, name) pairs that must count from 1."""
    labels: dict[str, int] = {}
    for label, (number, name) in enumerate(sorted(numbered)):
        if number != label + 1 or name in labels:
            raise StairError(f"{source} must number the classes from 1, each once, but has {name!r} as class {number}.")
        labels[name] = label
    if not labels:
        raise StairError(f"{source} names no class.")
    return labels


def _labelled(path: Path, labels: dict[str, int], group: Callable[[str], str]) -> tuple[Video, ...]:
    """The videos of a list of `class/file [number]` lines, each once."""
    videos: dict[str, Video] = {}
    for line in _lines(path):
        name, number = line.entry()
        folder = name.partition("/")[0]
        if (label := labels.get(folder)) is None:
            raise line.error(f"{folder[:200]!r} is not in the table of classes, which has {', '.join(labels)}")
        if number not in (None, label + 1):
            raise line.error(f"the label {number} contradicts the folder {folder}, which is class {label + 1}")
        videos[name] = Video(name, label, group(name))
    return tuple(videos.values())


def stair_splits(folder: Path) -> list[int]:
    return [1] if any((folder / f"videolist_{part}.txt").exists() for part in ("train", "val")) else []


def read_stair(folder: Path, split: int) -> Listed:
    lists = [folder / "videolist_train.txt", folder / "videolist_val.txt"]
    actions = folder / "actionlist.csv"
    labels = _labels(actions, _actions(actions)) if actions.exists() else _labels(lists[0], _implied_actions(lists))
    # The lists do not tell which clips were cut from one recording.
    return Listed(tuple(labels), *(_labelled(path, labels, str) for path in lists))


def _actions(path: Path) -> list[tuple[int, str]]:
    """A class's number is its row, counted from below the header."""
    names = []
    for line in _lines(path):
        # No name holds a separator or a quote, so this reads the table however a spreadsheet saved it.
        cells = [cell.strip(' "') for cell in re.split("[,;\t]", line.text)]
        if re.fullmatch(r"a\d+", cells[0]) and len(cells) > 1 and cells[1]:
            names.append(cells[1])
        elif any(cells) and (names or any(re.match(r"a\d", cell) for cell in cells)):
            raise line.error("expected an action's id, a comma and its English name, as in `a001,drinking`")
    return list(enumerate(names, 1))


def _implied_actions(lists: list[Path]) -> list[tuple[int, str]]:
    numbers: dict[str, int] = {}
    for path in lists:
        for line in _lines(path):
            name, number = line.entry()
            folder = name.partition("/")[0]
            if number is None:
                raise line.error("expected `class/file number`, as there is no actionlist.csv")
            if numbers.setdefault(folder, number) != number:
                raise line.error(f"the label {number} contradicts an earlier line, where {folder} is {numbers[folder]}")
    return [(number, name) for name, number in numbers.items()]


def _splits_named(folder: Path, pattern: str) -> list[int]:
    return sorted({int(match[1]) for path in folder.glob("*.txt") if (match := re.fullmatch(pattern, path.name))})


def ucf101_splits(folder: Path) -> list[int]:
    return _splits_named(folder, r"(?:train|test)list(\d\d)\.txt")


def read_ucf101(folder: Path, split: int) -> Listed:
    numbered = []
    for line in _lines(folder / "classInd.txt"):
        first, *name = line.text.split(None, 1)
        if (number := _number(first)) is None or not name:
            raise line.error("expected a number, a space and a class")
        numbered.append((number, name[0]))
    labels = _labels(folder / "classInd.txt", numbered)

    def group(name: str) -> str:
        return match[1] if (match := UCF_GROUP.search(name)) else name

    lists = (folder / f"{part}list{split:02}.txt" for part in ("train", "test"))
    return Listed(tuple(labels), *(_labelled(path, labels, group) for path in lists))


def hmdb51_splits(folder: Path) -> list[int]:
    return _splits_named(folder, r"[^.].*_test_split([1-9]\d?)\.txt")


def read_hmdb51(folder: Path, split: int) -> Listed:
    # From the lists of all splits, so that a lost file is an error and not one class fewer.
    classes = sorted({path.name.rpartition("_test_split")[0] for path in folder.glob("[!.]*_test_split*.txt")})
    parts: list[dict[str, Video]] = [{}, {}, {}]  # by flag: unused, train, test
    for label, action in enumerate(classes):
        details = re.compile(f"_{re.escape(action)}{_HMDB_DETAILS}.*")
        for line in _lines(folder / f"{action}_test_split{split}.txt"):
            name, flag = line.entry()
            if flag is None or flag > 2:
                raise line.error("expected a file name, a space, and 1 (train), 2 (test) or 0 (unused)")
            video = f"{action}/{name}"
            parts[flag][video] = Video(video, label, details.sub("", video))
    return Listed(tuple(classes), tuple(parts[1].values()), tuple(parts[2].values()))
