"""Whether a folder of another tool's flow covers a dataset."""

from collections.abc import Hashable, Sequence
from typing import Protocol

from stair_core.datasets.dataset import Dataset, Video
from stair_core.errors import StairError, UsageError


class FlowFolder(Protocol):
    def find(self, name: str) -> Hashable | None: ...

    def check(self, name: str) -> None: ...


def flow_faults(folder: FlowFolder, dataset: Dataset, videos: Sequence[Video]) -> dict[str, str]:
    """Why each of these videos that has no usable flow has none. Raises if flow cannot be matched to videos."""
    owners: dict[Hashable, Video] = {}
    for video in dataset.videos:
        if video.id != video.file:
            raise UsageError(
                "--flow-dir has the flow of whole videos, not of rows with a start and an end. Leave it out."
            )
        if (place := folder.find(video.id)) and (other := owners.setdefault(place, video)) != video:
            raise StairError(
                f"{other.id} and {video.id} would get the same flow from {dataset.flow_dir}. "
                "Keep the flow in subfolders that are named like those of the videos."
            )
    faults = {}
    for video in videos:
        try:
            folder.check(video.id)
        except (StairError, OSError) as error:
            faults[video.id] = str(error)
    return faults
