"""Telling frames that are lost from a pause.

In a file with no index, FFmpeg passes over damage in silence, and the time jumps as it does at a pause. But damage
also leaves bytes that no packet accounts for, or a packet that is marked as torn.
"""

import os
import statistics
from collections import deque
from pathlib import Path
from typing import NamedTuple

import av

from stair_core.streams import Span

RECENT = 8  # steps in time: parsers and reordering delay the jump that follows damage
SMALLEST_HOLE = 256  # bytes
LEAST_SHARE = 0.1  # of the bytes that the missing frames would have on average, which the hole must have
ZEROS = bytes(4096)

_STUFFING = b"\x47\x1f\xff"  # the header of a transport stream's null packet


class _Step(NamedTuple):
    start: float  # seconds
    end: float
    hole: tuple[int, int]  # the length and the middle of the largest nearby, in bytes
    torn: bool


class Damage:
    """Is shown the packets of all streams, and the video's steps in time."""

    def __init__(self, path: Path, is_indexed: bool, is_bare: bool) -> None:
        self._path, self._is_indexed, self._is_bare = path, is_indexed, is_bare
        self.reach = 0  # the offset up to which the file is read
        self._bytes = self._zeros = self._torn = self._steps = 0
        self._holes = deque([(0, 0)], RECENT)
        self._suspects: list[_Step] = []
        self._last: _Step | None = None

    @property
    def is_torn(self) -> bool:
        return self._torn > 0

    def see(self, packet: av.Packet) -> None:
        start = self.reach if packet.pos is None else packet.pos
        if self.reach and not self._is_indexed:  # with an index, each damaged packet gives an error of its own
            self._holes[-1] = max(self._holes[-1], (start - self.reach, (start + self.reach) // 2))
        self.reach = max(self.reach, start + packet.size)
        self._bytes += packet.size
        if packet.is_corrupt:
            self._torn = RECENT
        if self._is_bare:
            self._zeros += len(ZEROS) * bytes(packet).count(ZEROS)

    def step(self, start: float, end: float, is_joint: bool) -> None:
        """A joint between two recordings tears a packet too."""
        hole = max(self._holes)
        if self._last and (self._last.torn or hole[0] > SMALLEST_HOLE):
            self._suspects.append(self._last._replace(hole=hole))  # in ASF, a hole shows only after its jump
        self._last = _Step(start, end, hole, self.is_torn and not is_joint)
        self._holes.append((0, 0))
        self._steps, self._torn = self._steps + 1, self._torn - 1

    def lost(self, fps: float, span: Span) -> int:
        """The frames that are missing from the span so far."""
        # Holes at most steps are the container's own padding.
        is_padded = 2 * len(self._suspects) > self._steps > 2 * RECENT
        padding = statistics.median(step.hole[0] for step in self._suspects) if is_padded else 0
        lost = 0
        for start, end, (length, middle), torn in filter(None, [*self._suspects, self._last]):
            frames = (min(end, span[1]) - max(start, span[0])) * fps
            expected = (end - start) * fps * self._bytes / self._steps
            is_hole = length > max(SMALLEST_HOLE, 2 * padding, LEAST_SHARE * expected)
            if frames > 2.5 and (torn or (is_hole and _STUFFING not in read_bytes(self._path, middle, 400))):
                lost += round(frames) - 1
        return lost

    def zeroed(self, count: int) -> int:
        """A bare stream has no times. This is about how many more frames would fit into its runs of zeros."""
        return round(count * self._zeros / max(self._bytes - self._zeros, 1))


def read_bytes(path: Path, offset: int, length: int) -> bytes:
    with path.open("rb") as file:
        return os.pread(file.fileno(), length, offset)
