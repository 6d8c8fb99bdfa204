"""Datasets without lists: one folder for each class, under train/ and val/ or split automatically."""

import re
from collections.abc import Callable
from pathlib import Path

from stair_core.datasets.dataset import Dataset, Video
from stair_core.datasets.lists import UCF_GROUP
from stair_core.datasets.splitting import VALIDATION_SHARE, choose_groups
from stair_core.errors import StairError, UsageError
from stair_core.listing import VIDEO_SUFFIXES, subfolders, walk

TRAIN_NAMES = ("train", "training")
VAL_NAMES = ("val", "valid", "validation", "test")  # in order of preference
LAYOUTS = (
    "Expected one folder for each class, directly or under train/ and val/; or the lists of STAIR Actions, UCF101 "
    "or HMDB51, in this folder or in --lists."
)


def read_folders(root: Path, suffixes: tuple[str, ...], group_pattern: str | None, whole: bool) -> Dataset:
    train_folder, val_folder = _parts(root, suffixes)
    classes = tuple(subfolders(root / train_folder))
    group = _grouper(group_pattern)

    def read(part: str) -> list[Video]:
        labels = {name: label for label, name in enumerate(classes)}
        videos = []
        for name in walk(root / part, suffixes):
            folder, _, below = name.partition("/")
            if not below:
                raise StairError(f"{root / part / name} is in no class's folder. {LAYOUTS}")
            if folder not in labels:
                raise StairError(
                    f"{root / part / folder} is none of the classes in {train_folder}: {', '.join(classes)}"
                )
            # With no group, only copies in another format belong together.
            video = part + name
            videos.append(Video(video, labels[folder], group(_stem(video, part)) or video.rpartition(".")[0]))
        if not videos:
            raise StairError(
                f"{root / part} holds no {'videos' if suffixes == VIDEO_SUFFIXES else 'images'}. {LAYOUTS}"
            )
        return videos

    train = read(train_folder)
    if group_pattern and not any(re.search(group_pattern, _stem(video.id, train_folder)) for video in train):
        example = _stem(train[0].id, train_folder)
        raise UsageError(f"--group-pattern {group_pattern!r} matches no file's name in {root}, such as {example!r}")
    note = ""
    if val_folder:
        val = read(val_folder)
    elif whole:
        train, val = [], train
    else:
        grouped = {video.id for video in train if group(_stem(video.id, train_folder))}
        chosen = choose_groups(train, VALIDATION_SHARE)
        train, val = [v for v in train if v.group not in chosen], [v for v in train if v.group in chosen]
        if not val:
            raise StairError(
                f"{root} cannot be split: no class has two recordings or people that can be parted. Add videos, make "
                "train/ and val/ folders, or pass --group-pattern '.*' to treat every file as a recording of its own."
            )
        note = _describe(classes, train, val, grouped)
    return Dataset("folders", "custom", 1, root, None, classes, tuple(train), tuple(val), note)


def _stem(video: str, part: str) -> str:
    """The path below the class's folder, less its extension: in ".mp4", a pattern would find the person p4."""
    return video.removeprefix(part).partition("/")[2].rpartition(".")[0]


def _parts(root: Path, suffixes: tuple[str, ...]) -> tuple[str, str | None]:
    """The prefixes of the training and the validation ids: "" where the classes lie in the root itself."""
    folders = {name.lower(): name for name in subfolders(root)}
    train = next((folders[name] for name in TRAIN_NAMES if name in folders), None)
    val = next((folders[name] for name in VAL_NAMES if name in folders), None)
    if train and val:
        return f"{train}/", f"{val}/"
    # Beside other folders of videos, `train` is a class.
    if train and not any(next(walk(root / name, suffixes), None) for name in folders.values() if name != train):
        return f"{train}/", None
    return "", None


def _grouper(pattern: str | None) -> Callable[[str], str]:
    """A function from a `_stem` to its recording or person, or "". Groups span the classes."""
    try:
        expression = re.compile(pattern) if pattern else None
    except (re.error, OverflowError) as error:
        raise UsageError(f"--group-pattern {pattern!r} is not a regular expression: {error}") from None

    def group(path: str) -> str:
        if expression and (match := expression.search(path)):
            return " ".join(filter(None, match.groups())) or match[0]
        if "/" in path:
            return path.partition("/")[0]
        return match[1] if (match := UCF_GROUP.search(path)) else ""

    return group


def _describe(classes: tuple[str, ...], train: list[Video], val: list[Video], grouped: set[str]) -> str:
    total = len(train) + len(val)
    note = f"There is no val/ folder, so {len(val):,} of the {total:,} files were set aside for validation."
    if grouped:
        note += " Each recording or person stays on one side."
        if groups := sorted({video.group for video in val if video.id in grouped}):
            more = f" and {len(groups) - 5:,} more" if groups[5:] else ""
            note += f" Validation has {', '.join(groups[:5])}{more}."
    if single := total - len(grouped):
        note += (
            f" {single:,} files name no recording or person and were split one by one. If some share one, "
            "the score will be too high: put those in a subfolder, or pass --group-pattern."
        )
    if absent := sorted({video.label for video in train} - {video.label for video in val}):
        note += f" Too few recordings to validate: {', '.join(classes[label] for label in absent)}."
    return note
