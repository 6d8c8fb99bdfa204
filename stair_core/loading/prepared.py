"""The videos of a dataset that can really be read, once the cache is filled."""

import functools
import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stair_core.cache.source import Source
from stair_core.cache.store import Cache
from stair_core.console import say
from stair_core.datasets.dataset import Dataset, Video, digest, video_file
from stair_core.errors import StairError
from stair_core.loading.loader import OpenSource
from stair_core.parallel.world import World
from stair_core.runs.data_record import Counts, DatasetRecord, mark_videos
from stair_core.streams import Stream


@dataclass(frozen=True)
class PreparedDataset:
    dataset: Dataset
    open_source: OpenSource
    unusable: frozenset[str] = frozenset()  # ids

    def usable(self, videos: Iterable[Video]) -> list[Video]:
        return [video for video in videos if video.id not in self.unusable]

    def identities(self, videos: Iterable[Video]) -> NDArray[np.uint64]:
        """A number for each video's content. It finds a video again under any name, and names none.

        The spans of one recording share theirs.
        """
        contents = self.dataset.contents  # with another tool's flow, a video need not be there
        return np.array([int(contents.get(v.file, "")[:16] or digest([v.file]), 16) for v in videos], np.uint64)

    def count_seen(self, videos: Sequence[Video], trained_on: NDArray[np.uint64]) -> int:
        """How many of these a model was trained on. Models of version 0.1.0 know a video by its name and size."""
        paths = [self.dataset.path(video) for video in videos]
        names = (f"{path.name} {path.stat().st_size if path.exists() else ''}" for path in paths)
        by_name = np.frombuffer(b"".join(hashlib.blake2b(os.fsencode(n), digest_size=8).digest() for n in names), "<u8")
        return int((np.isin(self.identities(videos), trained_on) | np.isin(by_name, trained_on)).sum())

    def record(self) -> DatasetRecord:
        return record_of(self.dataset, self.unusable)


def record_of(dataset: Dataset, unusable: frozenset[str] = frozenset()) -> DatasetRecord:
    videos = dataset.train + dataset.val
    contents = [dataset.contents.get(video.file, "") for video in videos]

    def text(path: Path | None) -> str | None:
        return str(path.resolve()) if path else None

    return DatasetRecord(
        name=dataset.name,
        version=dataset.version,
        split=dataset.split,
        fingerprint=dataset.fingerprint,
        content=digest(contents),
        missing=contents.count(""),
        flow_dir=text(dataset.flow_dir),
        flow_bound=dataset.flow_bound,
        root=str(dataset.root),
        lists=text(dataset.lists),
        train_list=text(dataset.train_list),
        val_list=text(dataset.val_list),
        classes=dataset.classes,
        train=_coverage(dataset, dataset.train, unusable),
        val=_coverage(dataset, dataset.val, unusable),
        group_pattern=dataset.group_pattern,
        split_by_name=dataset.split_by_name,
        generated=dataset.generated,
        marks=mark_videos(None if v.id in unusable else each for v, each in zip(videos, contents, strict=True)),
    )


def _coverage(dataset: Dataset, videos: Sequence[Video], unusable: frozenset[str]) -> Counts:
    lost = [video for video in videos if video.id in unusable]
    missing = sum(video.file not in dataset.contents for video in lost)
    return Counts(listed=len(videos), present=len(videos) - missing, readable=len(videos) - len(lost))


def prepare_dataset(
    dataset: Dataset, videos: Sequence[Video], streams: Sequence[Stream], cache: Cache, world: World
) -> PreparedDataset:
    """Fill the cache with these videos, each rank taking a share."""
    ids = {dataset.file(video): video.id for video in world.share(videos)}
    failures = [ids[file] for file in cache.fill(list(ids), streams, world.resources)]
    unusable = frozenset(video for part in world.gather(failures) for video in part)
    return PreparedDataset(dataset, functools.partial(_cached_source, cache, dataset.root, tuple(streams)), unusable)


def _cached_source(cache: Cache, root: Path, streams: Sequence[Stream], video: str) -> Source:
    return cache.source(video_file(root, video), streams)


def announce(prepared: PreparedDataset, training: bool, world: World) -> None:
    """Tell the user what cannot be used, and raise if too little is left."""
    dataset = prepared.dataset
    for part, videos in (("training", dataset.train if training else ()), ("validation", dataset.val)):
        if not videos:
            continue
        counts, labels = _coverage(dataset, videos, prepared.unusable), {v.label for v in prepared.usable(videos)}
        if not labels:
            raise world.fail(
                StairError(f"none of the {len(videos)} {part} videos of {dataset.root} can be read. See `stair check`.")
            )
        if part == "training" and len(labels) == 1:
            raise world.fail(
                StairError(
                    f"{dataset.root} has readable training videos of one class only, {dataset.classes[labels.pop()]}. "
                    "Name the folder that holds a subfolder for each class, and see `stair check`."
                )
            )
        if counts.readable < counts.listed:
            lost = f"{counts.listed - counts.present} missing, {counts.present - counts.readable} unreadable"
            say(f"Going on with {counts.readable} of {counts.listed} {part} videos: {lost}.")
        if empty := [name for label, name in enumerate(dataset.classes) if label not in labels]:
            say(f"Classes kept without {part} videos ({len(empty)}): {', '.join(empty)}")
