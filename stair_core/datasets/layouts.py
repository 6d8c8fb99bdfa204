"""Telling a folder's layout, and opening it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from stair_core.datasets import lists as readers
from stair_core.datasets.dataset import Dataset, digest, entries
from stair_core.datasets.folders import read_folders
from stair_core.errors import StairError, UsageError
from stair_core.listing import IMAGE_SUFFIXES, VIDEO_SUFFIXES, subfolders


class Layout(NamedTuple):
    name: str
    folder: str  # that the official lists unpack into
    splits: Callable[[Path], list[int]]
    read: Callable[[Path, int], readers.Listed]


LAYOUTS = (
    Layout("stair", "STAIR-actions", readers.stair_splits, readers.read_stair),
    Layout("ucf101", "ucfTrainTestlist", readers.ucf101_splits, readers.read_ucf101),
    Layout("hmdb51", "testTrainMulti_7030_splits", readers.hmdb51_splits, readers.read_hmdb51),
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
    root: Path, lists: Path | None = None, split: int = 1, group_pattern: str | None = None, whole: bool = False
) -> Dataset:
    """Index a dataset without opening a video. With `whole`, class folders that have no val/ are all validation."""
    root = _existing(root)
    found = _find_lists(root, lists)
    if split not in (valid := found[0].splits(found[1]) if found else [1]):
        raise UsageError(f"{lists or root} has no split {split}. It has: {', '.join(map(str, valid))}")
    if not found:
        return read_folders(root, VIDEO_SUFFIXES, group_pattern, whole)
    layout, folder = found
    if group_pattern:
        raise UsageError(
            f"--group-pattern is for class folders, but the lists in {folder} fix the split. Leave it out."
        )
    classes, train, val = layout.read(folder, split)
    if not (train and val):
        raise StairError(
            f"split {split} in {folder} lists {len(train)} training and {len(val)} validation videos, and needs both. "
            f"The splits there: {', '.join(map(str, valid))}"
        )
    version = OFFICIAL.get((layout.name, split, digest(classes, sorted(entries(train)), sorted(entries(val)))))
    videos = _video_root(root, classes)
    kept_apart = lists or videos != root
    return Dataset(layout.name, version or "custom", split, videos, folder if kept_apart else None, classes, train, val)


def open_image_folders(root: Path) -> Dataset:
    """Class folders of images, as ImageNet has. `ImageSource` reads them."""
    return read_folders(_existing(root), IMAGE_SUFFIXES, None, whole=False)


def available_splits(root: Path, lists: Path | None = None) -> list[int]:
    found = _find_lists(_existing(root), lists)
    return found[0].splits(found[1]) if found else [1]


def _existing(folder: Path) -> Path:
    if not folder.is_dir():
        raise StairError(f"{folder} is not a folder. Name the dataset's folder.")
    return folder.resolve()  # the cache knows a video by its path


def _find_lists(root: Path, lists: Path | None) -> tuple[Layout, Path] | None:
    base = _existing(lists) if lists else root
    found = [(layout, base) for layout in LAYOUTS if layout.splits(base)]
    found = found or [(layout, base / layout.folder) for layout in LAYOUTS if layout.splits(base / layout.folder)]
    if len(found) > 1:
        names = " and ".join(f"{layout.name} ({folder})" for layout, folder in found)
        raise UsageError(f"{base} holds the lists of {names}. Pass a folder with only one dataset's as --lists.")
    if lists and not found:
        expected = "videolist_train.txt (STAIR Actions), trainlist01.txt (UCF101) or CLASS_test_split1.txt (HMDB51)"
        raise UsageError(f"--lists {lists} holds no split list. Expected {expected}.")
    return found[0] if found else None


def _video_root(root: Path, classes: tuple[str, ...]) -> Path:
    """The root, or its one subfolder with the classes, as when the videos' archive is unpacked beside the lists."""
    names = set(classes)
    children = subfolders(root)
    if names.intersection(children):
        return root
    holders = [child for child in children if names.intersection(subfolders(root / child))]
    return (root / holders[0]).resolve() if len(holders) == 1 else root
