"""Telling a folder's layout, and opening it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from stair_core.content import content_id
from stair_core.datasets import lists as readers
from stair_core.datasets.dataset import Dataset, Video, digest, entries, video_file
from stair_core.datasets.finding import Finder
from stair_core.datasets.folders import read_folders
from stair_core.datasets.groups import Grouper, join_groups
from stair_core.datasets.own_lists import find_lists, read_own_lists, unread_lists
from stair_core.datasets.splitting import split_off
from stair_core.errors import StairError, UsageError
from stair_core.listing import FIRST_VIDEO_SUFFIXES, IMAGE_SUFFIXES, VIDEO_SUFFIXES

Identify = Callable[[str], str]  # `content_id`, or something that remembers it


class Layout(NamedTuple):
    name: str
    splits: Callable[[Path], list[int]]
    read: Callable[[Path, int], readers.Listed]


LAYOUTS = (
    Layout("stair", readers.stair_splits, readers.read_stair),
    Layout("ucf101", readers.ucf101_splits, readers.read_ucf101),
    Layout("hmdb51", readers.hmdb51_splits, readers.read_hmdb51),
)
# Where lists are looked for, in turn: as the official archives unpack, and as STAIR's repository and MMAction2 are.
LIST_FOLDERS = (
    ("STAIR-actions", "ucfTrainTestlist", "testTrainMulti_7030_splits"),
    ("STAIR-actions/data", "STAIR-actions-*/data", "data", "annotations"),
)

# Layout, split and a hash of the sorted entries. The lists themselves may not be redistributed.
OFFICIAL = {
    ("stair", 1, "430ebe99b90afaff"): "v1.0",
    ("stair", 1, "f9503fa7d9f04ecb"): "v1.1",
    ("ucf101", 1, "c688c4ddd2ff98ad"): "official",
    ("ucf101", 2, "230e3990628d41f9"): "official",
    ("ucf101", 3, "01f476b37a583f2b"): "official",
    ("hmdb51", 1, "b4c8eb3614dfa8ca"): "official",
    ("hmdb51", 2, "03b53bdcbadb1ed6"): "official",
    ("hmdb51", 3, "885fa20181b401b9"): "official",
}


def open_dataset(
    root: Path,
    lists: Path | None = None,
    split: int = 1,
    group_pattern: str | None = None,
    whole: bool = False,
    *,
    train_list: Path | None = None,
    val_list: Path | None = None,
    identify: Identify = content_id,
    classes: Sequence[str] = (),
) -> Dataset:
    """Index a dataset without decoding a video.

    With `whole`, data that has no split of its own is all validation. `classes` are those of a model to be scored.
    """
    root, lists = _existing(root), lists and _existing(lists)
    own = train_list and train_list.absolute(), val_list and val_list.absolute()
    if lists and any(own):
        raise UsageError("--lists names a folder of lists, and --train-list or --val-list a file: give only one kind")
    found = None if any(own) else _find_official(lists or root)
    if split not in (valid := found[0].splits(found[1]) if found else [1]):
        raise UsageError(f"{lists or root} has no split {split}. It has: {', '.join(map(str, valid))}")
    if found:
        if group_pattern:
            raise UsageError(
                f"--group-pattern is for class folders, but the lists in {found[1]} fix the split. Leave it out."
            )
        dataset = _read_official(root, *found, split)
        return _identified(replace(dataset, lists=found[1] if lists or dataset.root != root else None), identify)

    group = Grouper(group_pattern)
    if any(files := own if any(own) else find_lists(lists or root)):
        dataset = read_own_lists(root, *files, group, whole, classes)
        if not any(own):
            dataset = replace(dataset, note=f"Found and used {' and '.join(str(file) for file in files if file)}.")
    elif lists:
        expected = "videolist_train.txt (STAIR Actions), trainlist01.txt (UCF101), CLASS_test_split1.txt (HMDB51)"
        raise UsageError(f"--lists {lists} holds no split list. Expected {expected} or train.txt.")
    else:
        dataset = read_folders(root, VIDEO_SUFFIXES, group)
        dataset = replace(dataset, note=f"{dataset.note} {unread_lists(root)}".strip())
    dataset = replace(dataset, lists=lists, group_pattern=group_pattern, train_list=own[0], val_list=own[1])
    return _with_two_sides(join_groups(_identified(dataset, identify)), whole)


def open_image_folders(root: Path, identify: Identify = content_id) -> Dataset:
    """Class folders of images, as ImageNet has. `ImageSource` reads them."""
    dataset = read_folders(_existing(root), IMAGE_SUFFIXES, Grouper(None))
    return _with_two_sides(join_groups(_identified(dataset, identify)))


def reopen_first_split(root: Path, group_pattern: str | None, images: bool, identify: Identify) -> Dataset:
    """Class folders as version 0.1.0 read and split them, by their names alone, for the runs that it began."""
    suffixes = IMAGE_SUFFIXES if images else FIRST_VIDEO_SUFFIXES
    dataset = read_folders(_existing(root), suffixes, Grouper(group_pattern), exact_names=True)
    return _with_two_sides(_identified(replace(dataset, group_pattern=group_pattern, split_by_name=True), identify))


def available_splits(root: Path, lists: Path | None = None) -> list[int]:
    found = _find_official(_existing(lists or root))
    return found[0].splits(found[1]) if found else [1]


def _existing(folder: Path) -> Path:
    if not folder.is_dir():
        raise StairError(f"{folder} is not a folder. Name the dataset's folder.")
    return folder.resolve()


def _identified(dataset: Dataset, identify: Identify) -> Dataset:
    contents = {}
    for file in dict.fromkeys(video.file for video in dataset.train + dataset.val):
        with suppress(OSError):  # whatever reads the video names the cause
            contents[file] = identify(video_file(dataset.root, file).path)
    return replace(dataset, contents=contents)


def _with_two_sides(dataset: Dataset, whole: bool = False) -> Dataset:
    if dataset.val:
        return dataset
    return replace(dataset, train=(), val=dataset.train) if whole else split_off(dataset)


def _find_official(base: Path) -> tuple[Layout, Path] | None:
    def places() -> Iterator[list[Path]]:
        yield [base]
        for patterns in LIST_FOLDERS:
            yield [folder for pattern in patterns for folder in sorted(base.glob(pattern))]

    for folders in places():
        found = [(layout, folder) for folder in folders for layout in LAYOUTS if layout.splits(folder)]
        if len(found) > 1:
            names = " and ".join(f"{layout.name} ({folder})" for layout, folder in found)
            raise UsageError(f"{base} holds the lists of {names}. Pass a folder with only one dataset's as --lists.")
        if found:
            return found[0]
    return None


def _read_official(root: Path, layout: Layout, folder: Path, split: int) -> Dataset:
    classes, train, val = layout.read(folder, split)
    if not (train and val):
        raise StairError(
            f"split {split} in {folder} lists {len(train)} training and {len(val)} validation videos, and needs both. "
            f"The splits there: {', '.join(map(str, layout.splits(folder)))}"
        )
    version = OFFICIAL.get((layout.name, split, digest(classes, sorted(entries(train)), sorted(entries(val)))))
    listed = [(video.id, classes[video.label]) for video in train + val]
    found = Finder(root).find(listed)
    if not found.present and folder == root / "data" and (beside := Finder(root.parent, depth=0).find(listed)).present:
        root, found = root.parent, beside  # DATA is STAIR's repository, which was cloned among the class folders
    videos = tuple(
        video if path == video.id else Video(path, video.label, video.group)
        for video, path in zip(train + val, found.paths, strict=True)
    )
    root, train, val = (root / found.base).resolve(), videos[: len(train)], videos[len(train) :]
    return Dataset(layout.name, version or "custom", split, root, folder, classes, train, val)
