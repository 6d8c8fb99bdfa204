"""Datasets that a user's own lists describe: --train-list and --val-list, or files such as train.txt in DATA."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stair_core.datasets.dataset import Dataset, Video, fold, span_id, spellings
from stair_core.datasets.finding import Finder, Found
from stair_core.datasets.folders import read_folders
from stair_core.datasets.groups import Grouper
from stair_core.datasets.lines import Line
from stair_core.datasets.rows import Row, read_rows
from stair_core.datasets.sides import best_named, side_of
from stair_core.errors import UsageError
from stair_core.listing import VIDEO_SUFFIXES, list_folder, video_stem

_LIST_REST = re.compile(r"(?:[\W_]|lists?|labels?|set|split|videos?|data|annotations?)*\.(?:txt|csv|tsv)")


def find_lists(folder: Path) -> tuple[Path | None, Path | None]:
    """The training and the validation list that lie in a folder under a usual name."""
    names = [name for name in list_folder(folder) if (named := side_of(name)) and _LIST_REST.fullmatch(named.rest)]

    def only(side: str) -> Path | None:
        best = best_named(names, side)
        if best[1:]:
            raise UsageError(f"{folder} holds both {best[0]} and {best[1]}. Name the one to use with --{side}-list.")
        return folder / best[0] if best else None

    return only("train"), only("val")


def unread_lists(folder: Path) -> str:
    """A note on files that may be lists, but whose names are not usual enough to say so."""
    names = [name for name in list_folder(folder) if side_of(name) and name.lower().endswith((".txt", ".csv", ".tsv"))]
    named = ", ".join(names[:4]) + (", ..." if names[4:] else "")
    return named and f"Not read as lists: {named}. To use them, give --train-list and --val-list."


def read_own_lists(
    root: Path, train_list: Path | None, val_list: Path | None, group: Grouper, whole: bool, known: Sequence[str]
) -> Dataset:
    """Without a list for validation, all videos are on the training side. The other way round, class folders are.

    `known` are the classes of a model that is to be scored.
    """
    train, val = _sides(train_list, "train") if train_list else ([], [])
    if val_list:
        val = _sides(val_list, "val")[1]
    train, val = _labelled(train), _labelled(val)
    numbered = _names_of_numbers(train)
    train = _named(train, numbered)
    val = _named(val, numbered or _names_among(val, {fold(name) for name in [row.label for row in train] or known}))
    finder = Finder(root)
    train, val = _located(train, finder, "train"), _located(val, finder, "val")
    if val_list and not train and not whole:
        folders, taken = read_folders(root, VIDEO_SUFFIXES, group), {row.video for row in val}
        rest = [video for video in folders.train if video.id not in taken]
        train = [Row(Line(root, 0, video.id), video.id, folders.classes[video.label]) for video in rest]
        if not train:
            raise UsageError(f"{val_list} lists every video of {root}, so none is left to train on. Give --train-list.")

    names = spellings(row.label for row in train or val).values()
    classes = tuple(numbered.values()) or tuple(
        sorted(set(names), key=lambda name: (len(name) * name.isdecimal(), name))
    )
    labels = {fold(name): label for label, name in enumerate(classes)}
    group.require_match([_below_class(row)[0] for row in train or val], train_list or val_list)
    return Dataset(
        "lists", "custom", 1, root, None, classes, _videos(train, labels, group), _videos(val, labels, group)
    )


def _sides(path: Path, side: str) -> tuple[list[Row], list[Row]]:
    """A list is of the side that it was given for, unless a column of it names both."""
    rows = read_rows(path)
    cells = {row.side.lower() for row in rows}
    train, val = best_named(cells, "train"), best_named(cells, "val")
    if not (train and val):
        return (rows, []) if side == "train" else ([], rows)
    if odd := next((row for row in rows if not side_of(row.side)), None):
        raise odd.line.error(f"its split is {odd.side!r}, where train, val or test is expected")
    return [row for row in rows if row.side.lower() in train], [row for row in rows if row.side.lower() in val]


def _class_folders(rows: Sequence[Row]) -> list[str]:
    """Of each path, the first folder that is not common to all, or else the last."""
    folders = [row.video.split("/")[:-1] or [""] for row in rows]
    common = len(os.path.commonprefix(folders))  # noqa: RUF071 (these are lists)
    return [parts[min(common, len(parts) - 1)] for parts in folders]


def _labelled(rows: list[Row]) -> list[Row]:
    """A list that has no labels, like UCF101's test lists, takes them from its folders."""
    if not any(row.label or row.span for row in rows):
        rows = [row._replace(label=folder) for row, folder in zip(rows, _class_folders(rows), strict=True)]
    if bare := next((row for row in rows if not row.label), None):
        raise bare.line.error("it has no label. Give it one, or remove it")
    return rows


def _names_of_numbers(rows: Sequence[Row]) -> dict[str, str]:
    """Where labels are numbers and each has a folder of its own, those folders in the numbers' order."""
    if not all(row.label.isdecimal() for row in rows):
        return {}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row, folder in zip(rows, _class_folders(rows), strict=True):
        counts[row.label][folder] += 1
    names = {number: counts[number].most_common(1)[0][0] for number in sorted(counts, key=lambda n: (len(n), n))}
    agreeing = sum(counts[number][name] for number, name in names.items())
    distinct = len({fold(name) for name in names.values() if name}) == len(names)
    return names if distinct and 3 * agreeing > 2 * len(rows) else {}


def _names_among(rows: Sequence[Row], classes: set[str]) -> dict[str, str]:
    """`_names_of_numbers`, unless the numbers are known as classes and their folders are not."""
    names = _names_of_numbers(rows)
    return {} if names.keys() <= classes and not {fold(name) for name in names.values()} <= classes else names


def _named(rows: list[Row], names: dict[str, str]) -> list[Row]:
    if not names or not all(row.label.isdecimal() for row in rows):
        return rows
    numbers = {fold(name): number for number, name in names.items()}
    for row, folder in zip(rows, _class_folders(rows), strict=True):
        if (number := numbers.get(fold(folder), row.label)) != row.label:
            raise row.line.error(f"the label {row.label} contradicts the folder {folder}, which is class {number}")
    return [row._replace(label=names.get(row.label, row.label)) for row in rows]


def _located(rows: list[Row], finder: Finder, side: str) -> list[Row]:
    """The rows with the paths that their videos have below the root."""
    if not rows:
        return rows

    def find(names: Sequence[str]) -> Found:
        return finder.find([(os.path.normpath(name), row.label) for name, row in zip(names, rows, strict=True)], side)

    if rows[0].is_youtube_id and all(row.span for row in rows):
        rows = [row._replace(group=row.group or row.video) for row in rows]
        cut = find([f"{row.video}_{row.span[0]:06.0f}_{row.span[1]:06.0f}" for row in rows if row.span])
        found = cut if cut.present else find([row.video for row in rows])
        if cut.present or not _are_whole(finder.root / found.base, found.paths, rows):
            rows = [row._replace(span=None) for row in rows]
    else:
        found = find([row.video for row in rows])
    paths = [(found.base + path).removeprefix(f"{finder.root}/") for path in found.paths]
    return [row._replace(video=path) for row, path in zip(rows, paths, strict=True)]


def _are_whole(folder: Path, paths: Sequence[str], rows: Sequence[Row]) -> bool:
    """Whether files that are named by a YouTube id alone hold the whole video, and not just the listed clip."""
    from stair_core.video import VideoError, probe

    there = [(folder / path, row.span) for path, row in zip(paths, rows, strict=True) if (folder / path).exists()]
    for path, span in there[:20]:
        with suppress(VideoError):
            if span and (probe(path).seconds or 0) > span[1] - span[0] + 1:
                return True
    return False


def _below_class(row: Row) -> tuple[str, bool]:
    """The path less its extension, from below the class's folder if it has one; and whether it has."""
    parts = video_stem(row.video).split("/")
    at = next((n + 1 for n, part in enumerate(parts[:-1]) if fold(part) == fold(row.label)), 0)
    return "/".join(parts[at:]), bool(at)


def _videos(rows: Sequence[Row], labels: dict[str, int], group: Grouper) -> tuple[Video, ...]:
    videos: dict[str, tuple[Video, Row]] = {}
    for row in rows:
        if (label := labels.get(fold(row.label))) is None:
            raise row.line.error(f"no training video has the label {row.label!r}. They have: {', '.join(labels)}")
        own = row.group or group(*_below_class(row)) or video_stem(row.video)
        video = Video(span_id(row.video, row.span), label, own)
        earlier, first = videos.setdefault(video.id, (video, row))
        if earlier.label != label:
            raise row.line.error(f"line {first.line.number} calls the same video {first.label!r}. It has one label")
    return tuple(video for video, _ in videos.values())
