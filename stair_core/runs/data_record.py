"""What a run records of its dataset."""

import msgspec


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
    fingerprint: str

    def __getitem__(self, key: str) -> object:  # TEMPORARY
        return getattr(self, key)

    def same_videos(self, other: "DatasetId") -> bool:
        """Whether both have the same videos with the same labels, on the same sides of the split."""
        return self.fingerprint == other.fingerprint


class DatasetRecord(DatasetId, frozen=True, kw_only=True):
    """The `dataset` entry of recipe.json."""

    root: str
    lists: str | None = None
    classes: tuple[str, ...]
    train: Counts
    val: Counts
    group_pattern: str | None = None
    generated: bool = False  # the demo's videos

    @property
    def id(self) -> DatasetId:
        return DatasetId(**{name: getattr(self, name) for name in DatasetId.__struct_fields__})
