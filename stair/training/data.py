"""The data that a command names, opened and made ready for a kind of model."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from stair.catalogue import reads_images
from stair_core.cache.source import Source
from stair_core.cache.store import Cache
from stair_core.content import content_id
from stair_core.datasets import Dataset, ImageSource, open_dataset, open_image_folders
from stair_core.datasets.images import unreadable_images
from stair_core.datasets.layouts import Identify, reopen_first_split
from stair_core.errors import StairError, UsageError
from stair_core.listing import IMAGE_SUFFIXES
from stair_core.loading.prepared import PreparedDataset, announce, prepare_dataset, record_of
from stair_core.parallel.world import World
from stair_core.runs.data_record import DatasetRecord
from stair_core.streams import FrameSpec, Stream, adapted

# How the README.txt of the demo's dataset begins.
GENERATED = "These videos are generated"


@dataclass(frozen=True)
class DataChoice:
    """DATA, and the options that go with it."""

    root: Path | None  # None stands for a run's own data
    lists: Path | None = None
    split: int | None = None
    group_pattern: str | None = None
    train_list: Path | None = None
    val_list: Path | None = None
    flow_dir: Path | None = None
    flow_bound: float | None = None
    classes: Sequence[str] = ()  # of the model that is to be scored

    def open(
        self, kind: str = "", cache: Cache | None = None, earlier: DatasetRecord | None = None, whole: bool = False
    ) -> Dataset:
        """The `cache` remembers the videos' contents. `earlier` is the data of the run that is to go on.

        With `whole`, data that has no split of its own is all for validation.
        """
        assert self.root
        if self.flow_bound and not self.flow_dir:
            raise UsageError("--flow-bound describes the images in --flow-dir. Give that too, or leave it out.")
        identify, images = cache.index.content if cache else content_id, reads_images(kind)
        dataset = earlier and self._as_first_split(earlier, images, identify)
        dataset = dataset or self._as_named(images, identify, whole)
        if self.flow_dir and dataset.name == "folders" and dataset.root in self.flow_dir.resolve().parents:
            raise UsageError(f"{self.flow_dir} lies among the class folders, and would count as a class. Move it out.")
        if cache:
            dataset.refuse_inside(cache.root)
        return replace(dataset, flow_dir=self.flow_dir, flow_bound=self.flow_bound, generated=is_generated(self.root))

    def open_to_score(self, kind: str, cache: Cache, trained: DatasetRecord, classes: Sequence[str]) -> Dataset:
        """A run's own data, wherever it has been moved, is split as it was. Other data is split only if it says how."""
        split, pattern = self.split or trained.split, self.group_pattern or trained.group_pattern
        own = replace(self, split=split, group_pattern=pattern, classes=classes)
        if not self.root:
            if not Path(trained.root).is_dir():
                raise StairError(f"the run's videos are no longer in {trained.root}. Give their new folder as DATA.")
            own = replace(own, root=Path(trained.root))
            if trained.flow_dir and not self.flow_dir:
                own = replace(own, flow_dir=Path(trained.flow_dir), flow_bound=self.flow_bound or trained.flow_bound)
            if not (self.lists or self.train_list or self.val_list):
                paths = [Path(p) if p else None for p in (trained.lists, trained.train_list, trained.val_list)]
                own = replace(own, lists=paths[0], train_list=paths[1], val_list=paths[2])
            if not (self.train_list or self.val_list):
                return own.open(kind, cache, trained).spelled_as(classes)
        with suppress(StairError):
            if (dataset := own.open(kind, cache, trained)).fingerprint == trained.fingerprint:
                return dataset.spelled_as(classes)
        other = replace(own, split=self.split, group_pattern=self.group_pattern)
        return other.open(kind, cache, whole=True).spelled_as(classes)

    def _as_named(self, images: bool, identify: Identify, whole: bool) -> Dataset:
        assert self.root
        if images:
            if self.lists or self.train_list or self.val_list:
                raise UsageError("images are read from class folders, not from lists. Leave the lists out.")
            return open_image_folders(self.root, identify)
        return open_dataset(
            self.root,
            self.lists,
            self.split or 1,
            self.group_pattern,
            whole,
            train_list=self.train_list,
            val_list=self.val_list,
            identify=identify,
            classes=self.classes,
        )

    def _as_first_split(self, earlier: DatasetRecord, images: bool, identify: Identify) -> Dataset | None:
        """The data of a run that version 0.1.0 began, which may have been split in another way than it is today."""
        by_name = earlier.split_by_name or not earlier.content
        if self.root and by_name and earlier.name == "folders" and self.split in (None, 1):
            with suppress(StairError):
                dataset = reopen_first_split(self.root, self.group_pattern, images, identify)
                if dataset.fingerprint == earlier.fingerprint and not (self.lists or self.train_list or self.val_list):
                    return dataset
        return None


def is_generated(folder: Path) -> bool:
    marker = folder / "README.txt"
    return marker.is_file() and marker.read_bytes().startswith(GENERATED.encode())


def difference(dataset: Dataset, earlier: DatasetRecord) -> str | None:
    """Why a run that began on `earlier` cannot go on with this data."""
    now = record_of(dataset)
    if (pattern := earlier.group_pattern) != now.group_pattern:  # it decides the holdout too
        return f"it has --group-pattern {pattern!r}" if pattern else "it has no --group-pattern"
    if now.fingerprint != earlier.fingerprint:
        since = ", which has changed since" * (earlier.root == now.root and earlier.split == now.split)
        return f"it was trained on other videos or another split, from {earlier.root}{since}"
    if changed := now.changed(earlier):
        example = dataset.path((dataset.train + dataset.val)[changed[0]])
        return f"it was trained on other videos of the same names. {len(changed):,} differ, such as {example}"
    moved = now.flow_dir and earlier.flow_dir and not Path(earlier.flow_dir).exists()
    if (now.flow_dir != earlier.flow_dir and not moved) or now.flow_bound != earlier.flow_bound:
        bound = f" --flow-bound {earlier.flow_bound:g}" if earlier.flow_bound else ""
        return f"it has --flow-dir {earlier.flow_dir}{bound}" if earlier.flow_dir else "it has no --flow-dir"
    return None


def rate_of(dataset: Dataset) -> float | None:
    """The frames a second that a model learns from it. Images have none, and another tool's flow cannot be adapted."""
    from stair_core.video import training_rate

    videos = dataset.train or dataset.val
    if dataset.flow_dir or videos[0].id.lower().endswith(IMAGE_SUFFIXES):
        return None
    return training_rate([dataset.path(video) for video in videos[:: len(videos) // 1000 + 1]])


def streams_for(dataset: Dataset, streams: Sequence[Stream], fps: float | None) -> list[Stream]:
    """The official videos are read as they are, and a user's without black bars and at about `fps`."""
    as_they_are = dataset.version != "custom" or dataset.flow_dir
    return [stream if as_they_are else adapted(stream, fps) for stream in streams]


def make_ready(
    dataset: Dataset,
    kind: str,
    streams: Sequence[Stream],
    cache: Cache,
    world: World,
    training: bool = True,
    fps: float | None = None,
) -> PreparedDataset:
    """Fill the cache, and tell the user what cannot be used. `fps` is the rate of the model's training videos."""
    videos = (dataset.train if training else ()) + dataset.val
    if reads_images(kind):  # an image is as quick to read as a cached frame
        spec = streams[0].frames
        unusable = world.on_root(functools.partial(unreadable_images, dataset, videos, spec, cache, world.resources))
        prepared = PreparedDataset(dataset, functools.partial(_image_source, dataset.root, spec), unusable)
    elif dataset.flow_dir:
        from stair.training.flow_dir import prepare_with_flow

        prepared = prepare_with_flow(dataset, videos, streams, cache, world)
    else:
        prepared = prepare_dataset(dataset, videos, streams_for(dataset, streams, fps), cache, world)
    announce(prepared, training, world)
    return prepared


def _image_source(root: Path, spec: FrameSpec, image: str) -> Source:
    return ImageSource(root / image, spec)
