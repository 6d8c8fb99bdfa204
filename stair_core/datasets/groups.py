"""Which videos show one recording or person, and so must stay on one side of a split."""

import re
from collections.abc import Iterable
from dataclasses import replace

from stair_core.content import NO_CONTENT
from stair_core.datasets.dataset import Dataset, Video, fold
from stair_core.errors import UsageError

UCF_GROUP = re.compile(r"_(g\d+)_c\d+\b")


class Grouper:
    """Finds the group in a video's path below its class, less the extension: ".mp4" would hold the person p4."""

    def __init__(self, pattern: str | None) -> None:
        try:
            self._expression = re.compile(pattern) if pattern else None
        except (re.error, OverflowError) as error:
            raise UsageError(f"--group-pattern {pattern!r} is not a regular expression: {error}") from None

    def __call__(self, path: str, by_subfolder: bool = True) -> str:
        """Empty if none is known. Groups span the classes."""
        if self._expression and (match := self._expression.search(path)):
            return " ".join(filter(None, match.groups())) or match[0]
        if by_subfolder and "/" in path:
            return path.partition("/")[0]
        return match[1] if (match := UCF_GROUP.search(path)) else ""

    def require_match(self, paths: list[str], where: object) -> None:
        if self._expression and not any(map(self._expression.search, paths)):
            pattern = self._expression.pattern
            raise UsageError(f"--group-pattern {pattern!r} matches no file's name in {where}, such as {paths[0]!r}")


def join_groups(dataset: Dataset) -> Dataset:
    """Make one group of those that differ only in spelling, or that hold copies of one video."""
    parents: dict[str, str] = {}
    first: dict[tuple[str, str], str] = {}

    def leader(group: str) -> str:
        while group in parents:
            group = parents[group]
        return group

    for video in dataset.train + dataset.val:
        content = dataset.contents.get(video.file, NO_CONTENT)
        for tie in ("name", fold(video.group)), ("content", video.file if content == NO_CONTENT else content):
            if (other := first.setdefault(tie, video.group)) != video.group:
                low, high = sorted((leader(other), leader(video.group)))
                if low != high:
                    parents[high] = low

    def joined(videos: Iterable[Video]) -> tuple[Video, ...]:
        return tuple(Video(v.id, v.label, leader(v.group)) if v.group in parents else v for v in videos)

    return replace(dataset, train=joined(dataset.train), val=joined(dataset.val))
