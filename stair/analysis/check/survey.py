"""Opening each of a dataset's videos, and looking for leaks between its two sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from flow.files.foreign import FlowDir
from stair_core.console import progress_bar
from stair_core.datasets import Dataset, Video, locate
from stair_core.datasets.foreign_flow import flow_faults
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
    def trainable(self) -> bool:
        return sum(map(bool, self.per_class(self.dataset.train))) > 1

    @property
    def sound(self) -> bool:
        empty = self.empty_classes(self.dataset.train) + self.empty_classes(self.dataset.val)
        return self.trainable and not (self.missing or self.unreadable or self.leaks or empty)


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
    if dataset.flow_dir:
        unreadable = flow_faults(FlowDir(dataset.flow_dir, dataset.flow_bound), dataset, present)
        present = [video for video in present if video.id not in unreadable]
    outcomes = ordered_map(partial(_inspect, dataset, quick), present, threads)
    with progress_bar("Checking", len(present), " videos") as bar:
        for video, outcome in zip(present, outcomes, strict=True):
            if isinstance(outcome, VideoInfo):
                readable[video.id] = outcome
            else:
                unreadable[video.id] = outcome
            bar.update()
    return Survey(dataset, quick, readable, missing, unreadable, _leaks(dataset, readable))


def _inspect(dataset: Dataset, quick: bool, video: Video) -> VideoInfo | str:
    path, span = locate(dataset.root, video.id)
    try:
        if not quick:
            return verify(path, span)
        return replace(probe(path), seconds=span[1] - span[0]) if span else probe(path)
    except VideoError as error:
        return str(error)


def _leaks(dataset: Dataset, readable: dict[str, VideoInfo]) -> dict[str, str]:
    ids = {video.id for video in dataset.train}
    groups = {video.group: video for video in dataset.train}
    originals = {dataset.contents.get(video.file): video for video in dataset.train if video.id in readable}
    leaks = {}
    for video in dataset.val:
        original = originals.get(dataset.contents.get(video.file, ""))
        if video.id in ids:
            leaks[video.id] = "is listed for training too"
        elif original and original.file != video.file:
            leaks[video.id] = f"is a copy of {original.id}"
        elif other := groups.get(video.group):
            leaks[video.id] = f"shares its recording or person ({video.group}) with {other.id}"
    return leaks
