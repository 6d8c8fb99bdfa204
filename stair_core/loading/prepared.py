"""The videos of a dataset that can really be read, once the cache is filled."""

import functools
import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stair_core.cache.source import Source
from stair_core.cache.store import Cache
from stair_core.console import say
from stair_core.datasets import Dataset, Video
from stair_core.errors import StairError
from stair_core.loading.loader import OpenSource
from stair_core.parallel.world import World
from stair_core.streams import Stream


@dataclass(frozen=True)
class PreparedDataset:
    dataset: Dataset
    open_source: OpenSource
    missing: frozenset[str] = frozenset()
    unreadable: frozenset[str] = frozenset()

    def usable(self, videos: Iterable[Video]) -> list[Video]:
        return [video for video in videos if video.id not in self.missing and video.id not in self.unreadable]

    def coverage(self, videos: Sequence[Video]) -> dict[str, int]:
        present = sum(video.id not in self.missing for video in videos)
        return {"listed": len(videos), "present": present, "readable": len(self.usable(videos))}

    def identities(self, videos: Iterable[Video]) -> NDArray[np.uint64]:
        """A hash of each file's name and size: it finds a video again in another split or folder, and names none."""
        root = str(self.dataset.root)
        names = (f"{v.id.rpartition('/')[2]} {os.stat(f'{root}/{v.id}').st_size}" for v in videos)  # noqa: PTH116
        digests = (hashlib.blake2b(os.fsencode(name), digest_size=8).digest() for name in names)
        return np.frombuffer(b"".join(digests), "<u8")

    def record(self) -> dict[str, Any]:
        """The `dataset` entry of recipe.json."""
        dataset = self.dataset
        return {
            "name": dataset.name,
            "version": dataset.version,
            "split": dataset.split,
            "root": str(dataset.root),
            "lists": dataset.lists and str(dataset.lists.resolve()),
            "fingerprint": dataset.fingerprint,
            "classes": dataset.classes,
            "train": self.coverage(dataset.train),
            "val": self.coverage(dataset.val),
        }


def prepare_dataset(
    dataset: Dataset, streams: Sequence[Stream], cache: Cache, world: World, training: bool = True
) -> PreparedDataset:
    """Fill the cache, each rank taking a share, and tell the user what cannot be used."""
    train = dataset.train if training else ()
    ids = {dataset.path(video): video.id for video in world.share(train + dataset.val)}
    failures = [(ids[path], path.exists()) for path in cache.fill(list(ids), streams, world.resources)]
    failures = [failure for part in world.gather(failures) for failure in part]
    prepared = PreparedDataset(
        dataset,
        functools.partial(_cached_source, cache, dataset.root, tuple(streams)),
        missing=frozenset(name for name, exists in failures if not exists),
        unreadable=frozenset(name for name, exists in failures if exists),
    )
    for part, videos in (("training", train), ("validation", dataset.val)):
        _announce(prepared, part, videos, world)
    return prepared


def _cached_source(cache: Cache, root: Path, streams: Sequence[Stream], video: str) -> Source:
    return cache.source(root / video, streams)


def _announce(prepared: PreparedDataset, part: str, videos: Sequence[Video], world: World) -> None:
    if not videos:
        return
    usable, dataset = prepared.usable(videos), prepared.dataset
    if not usable:
        raise world.fail(
            StairError(f"none of the {len(videos)} {part} videos of {dataset.root} can be read. See `stair check`.")
        )
    if len(usable) < len(videos):
        missing = len(videos) - prepared.coverage(videos)["present"]
        unreadable = len(videos) - len(usable) - missing
        say(f"Going on with {len(usable)} of {len(videos)} {part} videos: {missing} missing, {unreadable} unreadable.")
    if empty := sorted(set(range(len(dataset.classes))) - {video.label for video in usable}):
        say(f"Classes kept without {part} videos ({len(empty)}): {', '.join(dataset.classes[i] for i in empty)}")
