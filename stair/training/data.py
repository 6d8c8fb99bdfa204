"""The data that a command names, opened and made ready for a kind of model."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stair.catalogue import reads_images
from stair_core.cache.source import Source
from stair_core.cache.store import Cache
from stair_core.datasets import Dataset, ImageSource, open_dataset, open_image_folders
from stair_core.loading.prepared import PreparedDataset, prepare_dataset
from stair_core.parallel.world import World
from stair_core.streams import FrameSpec, Stream

# How the README.txt of the demo's dataset begins.
GENERATED = "These videos are generated"


@dataclass(frozen=True)
class DataChoice:
    root: Path | None  # None stands for a run's own data
    lists: Path | None = None
    split: int | None = None
    group_pattern: str | None = None
    train_list: Path | None = None
    val_list: Path | None = None
    flow_dir: Path | None = None
    flow_bound: float | None = None

    def open(self, kind: str, whole: bool = False) -> Dataset:
        """With `whole`, class folders that have no split of their own are all for validation."""
        if reads_images(kind):
            return open_image_folders(self.root)
        return open_dataset(self.root, self.lists, self.split or 1, self.group_pattern, whole=whole)

    def record(self, prepared: PreparedDataset) -> dict[str, Any]:
        """The `dataset` entry of recipe.json."""
        return prepared.record() | {"group_pattern": self.group_pattern, "generated": is_generated(self.root)}


def is_generated(folder: Path) -> bool:
    marker = folder / "README.txt"
    return marker.is_file() and marker.read_bytes().startswith(GENERATED.encode())


def make_ready(
    dataset: Dataset, kind: str, streams: Sequence[Stream], cache: Cache, world: World, training: bool = True
) -> PreparedDataset:
    if reads_images(kind):  # an image is as quick to read as a cached frame
        return PreparedDataset(dataset, functools.partial(_image_source, dataset.root, streams[0].frames))
    return prepare_dataset(dataset, streams, cache, world, training)


def _image_source(root: Path, spec: FrameSpec, image: str) -> Source:
    return ImageSource(root / image, spec)
