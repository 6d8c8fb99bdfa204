"""Readers for the split lists of STAIR Actions, UCF101 and HMDB51."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from stair_core.datasets.dataset import Video, fold
from stair_core.datasets.groups import UCF_GROUP
from stair_core.datasets.lines import Line, read_lines, whole_number
from stair_core.errors import StairError

_HMDB_DETAILS = r"_[a-z]+_[cn]m_np\d"  # body part, camera motion and people, after the recording's name and the class
_SUFFIX = re.compile(r"\.\d?[A-Za-z][A-Za-z0-9]*$")
_ODD_PATH = re.compile(r"(?:^|/)\.{0,2}(?:/|$)|[\x00-\x1f]")


class Listed(NamedTuple):
    classes: tuple[str, ...]
    train: tuple[Video, ...]
    val: tuple[Video, ...]


def _entry(line: Line) -> tuple[str, int | None]:
    """A path, which may hold spaces, and the number that may follow it."""
    name, number = line.text, None
    parts = name.rsplit(None, 1)
    if len(parts) == 2 and (number := whole_number(parts[1])) is not None:
        name = parts[0]
    name = name.replace("\\", "/").removeprefix("./")
    if _ODD_PATH.search(name):
        raise line.error("a video's path must lie below the dataset's folder, with no control characters")
    if not _SUFFIX.search(name[-6:]):
        raise line.error("expected a video's file name, then a space and a number")
    return name, number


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


def _labelled(path: Path, labels: dict[str, int], group: Callable[[str], str], doubt: str = "") -> tuple[Video, ...]:
    """The videos of a list of `class/file [number]` lines, each once. `doubt` explains a number that does not fit."""
    videos: dict[str, Video] = {}
    folded = {fold(name): label for name, label in labels.items()}
    for line in read_lines(path):
        name, number = _entry(line)
        folder = name.partition("/")[0]
        if (label := labels[folder] if folder in labels else folded.get(fold(folder))) is None:
            raise line.error(f"{folder[:200]!r} is not in the table of classes, which has {', '.join(labels)}")
        if number not in (None, label + 1):
            if doubt:
                raise StairError(doubt)
            raise line.error(f"the label {number} contradicts the folder {folder}, which is class {label + 1}")
        videos[name] = Video(name, label, group(name))
    return tuple(videos.values())


def stair_splits(folder: Path) -> list[int]:
    return [1] if any((folder / f"videolist_{part}.txt").exists() for part in ("train", "val")) else []


def read_stair(folder: Path, split: int) -> Listed:
    lists = [folder / "videolist_train.txt", folder / "videolist_val.txt"]
    table, doubt = folder / "actionlist.csv", ""
    if not table.exists() and folder.name == "data":  # as in the official repository
        table = folder.parent / table.name
    if table.exists():
        actions = _actions(table)
        labels = _labels(table, [(number, name) for number, (_, name) in enumerate(actions, 1)])
        if actions != sorted(actions) and _agree(lists):
            doubt = f"{table} is not in the order that the lists count in. Sort it by action id, and save it again."
    else:
        labels = _labels(lists[0], _implied_actions(lists))
    # The official lists do not tell which clips were cut from one recording. `stair dataset export` does.
    groups = dict(map(_entry, read_lines(path))) if (path := folder / "groups.txt").exists() else {}

    def group(name: str) -> str:
        return f"group {groups[name]}" if name in groups else name

    return Listed(tuple(labels), *(_labelled(path, labels, group, doubt) for path in lists))


def _actions(path: Path) -> list[tuple[int, str]]:
    """Each row's action id and name. A class's number is not its id, but its row, counted from below the header."""
    actions = []
    for line in read_lines(path):
        # No name holds a separator or a quote, so this reads the table however a spreadsheet saved it.
        cells = [cell.strip(' "') for cell in re.split("[,;\t]", line.text)]
        if re.fullmatch(r"a\d{1,9}", cells[0]) and len(cells) > 1 and cells[1]:
            actions.append((int(cells[0][1:]), cells[1]))
        elif any(cells) and (actions or any(re.match(r"a\d", cell) for cell in cells)):
            raise line.error("expected an action's id, a comma and its English name, as in `a001,drinking`")
    return actions


def _agree(lists: list[Path]) -> bool:
    """Whether the lists give each folder one number."""
    pairs = {(name.partition("/")[0], number) for path in lists for name, number in map(_entry, read_lines(path))}
    return len(pairs) == len(dict(pairs))


def _implied_actions(lists: list[Path]) -> list[tuple[int, str]]:
    numbers: dict[str, int] = {}
    spelled: dict[str, str] = {}
    for path in lists:
        for line in read_lines(path):
            name, number = _entry(line)
            folder = name.partition("/")[0]
            folder = spelled.setdefault(fold(folder), folder)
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
    for line in read_lines(folder / "classInd.txt"):
        first, *name = line.text.split(None, 1)
        if (number := whole_number(first)) is None or not name:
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
        if not (lines := read_lines(path := folder / f"{action}_test_split{split}.txt")):
            raise StairError(f"{path} is empty. Unpack the lists again.")
        for line in lines:
            name, flag = _entry(line)
            if flag is None or flag > 2:
                raise line.error("expected a file name, a space, and 1 (train), 2 (test) or 0 (unused)")
            video = f"{action}/{name}"
            parts[flag][video] = Video(video, label, details.sub("", video))
    return Listed(tuple(classes), tuple(parts[1].values()), tuple(parts[2].values()))
