"""Opening each of a dataset's videos, and looking for leaks between its two sides."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from stair_core.console import progress_bar
from stair_core.datasets import Dataset, Video
from stair_core.parallel.pool import ordered_map
from stair_core.video import VideoError, VideoInfo, probe, verify


@dataclass(frozen=True)
class Survey:
    """Videos are keyed by id."""

    dataset: Dataset
    quick: bool
    readable: dict[str, VideoInfo]
    missing: list[str]
    unreadable: dict[str, str]  # the causes
    leaks: dict[str, str]  # how training gives each of these validation videos away

    def per_class(self, videos: Sequence[Video]) -> list[int]:
        """How many of these are readable, by label."""
        counts = [0] * len(self.dataset.classes)
        for video in videos:
            counts[video.label] += video.id in self.readable
        return counts

    def empty_classes(self, videos: Sequence[Video]) -> list[str]:
        return [name for name, count in zip(self.dataset.classes, self.per_class(videos), strict=True) if not count]

    @property
    def sound(self) -> bool:
        empty = self.empty_classes(self.dataset.train) + self.empty_classes(self.dataset.val)
        return not (self.missing or self.unreadable or self.leaks or empty)


def survey_dataset(dataset: Dataset, quick: bool, threads: int) -> Survey:
    present, missing = [], []
    for video in dataset.videos:
        try:
            dataset.path(video).stat()
        except FileNotFoundError:
            missing.append(video.id)
            continue
        except OSError:
            pass  # the decoder names the cause
        present.append(video)
    readable, unreadable = {}, {}
    outcomes = ordered_map(partial(_inspect, dataset, quick), present, threads)
    with progress_bar("Checking", len(present), " videos") as bar:
        for video, outcome in zip(present, outcomes, strict=True):
            if isinstance(outcome, VideoInfo):
                readable[video.id] = outcome
            else:
                unreadable[video.id] = outcome
            bar.update()
    return Survey(dataset, quick, readable, missing, unreadable, _copies(dataset, readable) | _shared_groups(dataset))


def _inspect(dataset: Dataset, quick: bool, video: Video) -> VideoInfo | str:
    try:
        return (probe if quick else verify)(dataset.path(video))
    except VideoError as error:
        return str(error)


def _shared_groups(dataset: Dataset) -> dict[str, str]:
    ids, groups = {video.id for video in dataset.train}, {video.group: video.id for video in dataset.train}
    return {
        video.id: "is listed for training too"
        if video.id in ids
        else f"shares its recording or person ({video.group}) with {groups[video.group]}"
        for video in dataset.val
        if video.group in groups
    }


def _copies(dataset: Dataset, readable: dict[str, VideoInfo]) -> dict[str, str]:
    """Validation videos with the bytes of a training video. Only files whose size occurs on both sides are read."""
    train, val = (
        {video: dataset.path(video).stat().st_size for video in part if video.id in readable}
        for part in (dataset.train, dataset.val)
    )
    shared = set(train.values()) & set(val.values())

    def content(video: Video) -> bytes:
        with dataset.path(video).open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    originals = {content(video): video.id for video, size in train.items() if size in shared}
    return {
        video.id: f"is a copy of {original}"
        for video, size in val.items()
        if size in shared and (original := originals.get(content(video)))
    }
