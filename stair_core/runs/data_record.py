"""What a run records of its dataset."""

import base64
from collections.abc import Iterable

import msgspec

MARK = 4  # characters for each video
NO_MARK = "-" * MARK


def mark_videos(contents: Iterable[str | None]) -> str:
    """The start of each `content_id`, and a gap for each video that could not be used."""
    return "".join(base64.b64encode(bytes.fromhex(each[:6])).decode() if each else NO_MARK for each in contents)


class Counts(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The videos of one side of a split."""

    listed: int
    present: int  # on disk
    readable: int


class DatasetId(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Which data it is. metrics.json has this much of the data that was scored."""

    name: str
    version: str
    split: int
    fingerprint: str  # of the classes, and the videos' names and labels
    content: str = ""  # of the videos that are there; version 0.1.0 recorded none
    missing: int = 0
    flow_dir: str | None = None  # of flow that another tool made
    flow_bound: float | None = None

    def same_videos(self, other: "DatasetId") -> bool:
        """Whether both have the same videos with the same labels, on the same sides of the split.

        A video that either of them lacks does not count, so videos may go missing and come back.
        """
        if self.fingerprint != other.fingerprint:
            return False
        if self.content == other.content or not (self.content and other.content):
            return True
        if isinstance(self, DatasetRecord) and isinstance(other, DatasetRecord) and self.marks and other.marks:
            return not self.changed(other)
        return self.missing != other.missing


class DatasetRecord(DatasetId, frozen=True, kw_only=True):
    """The `dataset` entry of recipe.json."""

    root: str
    lists: str | None = None
    train_list: str | None = None
    val_list: str | None = None
    classes: tuple[str, ...]
    train: Counts
    val: Counts
    group_pattern: str | None = None
    split_by_name: bool = False  # as version 0.1.0, which began the run, split class folders
    generated: bool = False  # the demo's videos
    marks: str = ""  # see `mark_videos`; training first, then validation

    @property
    def id(self) -> DatasetId:
        return DatasetId(**{name: getattr(self, name) for name in DatasetId.__struct_fields__})

    def changed(self, other: "DatasetRecord") -> list[int]:
        """The places of the videos that both could use, and that differ."""
        ours, theirs = (
            [marks[i : i + MARK] for i in range(0, len(marks), MARK)] for marks in (self.marks, other.marks)
        )
        pairs = enumerate(zip(ours, theirs, strict=False))
        return [place for place, (a, b) in pairs if a != b and NO_MARK not in (a, b)]
