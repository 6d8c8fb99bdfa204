"""What was found in each video. It is kept in the user's cache, so a census resumes, and takes more datasets later."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import msgspec

from stair_core.datasets.dataset import digest
from stair_core.files import user_cache_dir, write_file
from stair_core.streams import FrameSpec, Span

SHOWS = ("multi-body", "single-body", "face", "hands", "none")
PUBLISHED = {"multi-body": 39.4, "single-body": 51.6, "none": 4.4}  # percent of STAIR Actions; we lack the other two
PAPER = "STAIR Actions, as published"
CAUTION = "Found by DETR and SigLIP. The paper used OpenPose, so its shares are not comparable with these."
FRAMES = FrameSpec(short_side=256, max_fps=None)
VERSION = "1"  # of the models, prompts and thresholds


class Finding(msgspec.Struct, frozen=True):
    shows: str
    time: float  # of the frame that decided
    boxes: list[list[float]]  # left, top, right and bottom, as shares of that frame


@dataclass(frozen=True)
class Subject:
    """A video to look at."""

    id: str
    path: Path
    span: Span | None
    content: str

    def __str__(self) -> str:
        return str(self.path)

    @property
    def _kept(self) -> Path:
        return user_cache_dir() / "census" / f"{digest([VERSION, self.content, repr(self.span)])}.json"

    def finding(self) -> Finding | None:
        try:
            return msgspec.json.decode(self._kept.read_bytes(), type=Finding)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def keep(self, finding: Finding) -> None:
        write_file(self._kept, msgspec.json.encode(finding))


@dataclass(frozen=True)
class Census:
    name: str
    findings: dict[Subject, Finding]

    def percents(self) -> list[float]:
        """In the order of SHOWS."""
        counts = Counter(finding.shows for finding in self.findings.values())
        return [100 * counts[shows] / len(self.findings) for shows in SHOWS]
