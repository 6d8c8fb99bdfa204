"""Telling frames that are lost from a pause.

In a file with no index, FFmpeg passes over damage in silence, and the time jumps as it does at a pause. But damage
also leaves bytes that no packet accounts for, or a packet that is marked as torn.
"""

import math
import os
import re
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import av

from stair_core.streams import Span

NEARBY = 8  # steps in time, by which parsers and reordering may part a jump from its damage
SMALLEST_HOLE = 256  # bytes
SMALLEST_IN_ASF = 4096  # which pads its packets
LEAST_SHARE = 0.1  # of the bytes that the missing frames would have on average, which the hole must have
ZEROS = bytes(4096)

# The sync marks of MPEG's streams. Bytes that have them are stuffing, or belong to a packet that is yet to come.
_INTACT = re.compile(rb"G.{187}G.{187}G|G.{191}G.{191}G|\x00\x00\x01\xba", re.DOTALL)


@dataclass
class _Jump:
    start: float  # seconds
    end: float
    step: int
    torn: bool
    hole: tuple[int, int]  # the length and the middle of the largest nearby, in bytes


class Damage:
    """Is shown the packets of all streams, and the video's steps in time."""

    def __init__(self, path: Path, container: str, is_indexed: bool, is_bare: bool) -> None:
        self._path, self._is_indexed, self._is_bare = path, is_indexed, is_bare
        self._smallest = SMALLEST_IN_ASF if container == "asf" else SMALLEST_HOLE
        self.reach = 0  # the offset up to which the file is read
        self._bytes = self._zeros = self._torn = self._steps = 0
        self.largest = 0  # of the packets, in bytes
        self._padding = 0  # the largest hole that had no jump nearby
        self._last_step = 0.0
        self._holes = deque([(0, 0)], NEARBY)  # for each of the latest steps
        self._jumps: list[_Jump] = []

    @property
    def is_torn(self) -> bool:
        return self._torn > 0

    def see(self, packet: av.Packet) -> None:
        start = self.reach if packet.pos is None else packet.pos
        if self.reach and not self._is_indexed:  # with an index, each damaged packet gives an error of its own
            self._holes[-1] = max(self._holes[-1], (start - self.reach, (start + self.reach) // 2))
        self.reach = max(self.reach, start) + packet.size  # packets that share a page have one position
        self._bytes, self.largest = self._bytes + packet.size, max(self.largest, packet.size)
        if packet.is_corrupt:
            self._torn = NEARBY
        if self._is_bare:
            self._zeros += len(ZEROS) * bytes(packet).count(ZEROS)

    def step(self, start: float, end: float, is_joint: bool) -> None:
        """A joint between two recordings tears a packet too."""
        if end - start > 2 * self._last_step > 0:
            self._jumps.append(_Jump(start, end, self._steps, self.is_torn and not is_joint, max(self._holes)))
        since = self._steps - self._jumps[-1].step if self._jumps else math.inf
        if since < NEARBY:
            self._jumps[-1].hole = max(self._jumps[-1].hole, self._holes[-1])
        elif since >= 2 * NEARBY and len(self._holes) == NEARBY:
            self._padding = max(self._padding, self._holes[0][0])
        self._holes.append((0, 0))
        self._steps, self._torn, self._last_step = self._steps + 1, self._torn - 1, end - start

    def lost(self, fps: float, span: Span) -> int:
        """The frames that are missing from the span so far."""
        lengths = ((min(jump.end, span[1]) - max(jump.start, span[0])) * fps for jump in self._jumps)
        return sum(
            round(n) - 1 for n, jump in zip(lengths, self._jumps, strict=True) if n > 2.5 and self._is_loss(jump, fps)
        )

    def _is_loss(self, jump: _Jump, fps: float) -> bool:
        (length, middle), expected = jump.hole, (jump.end - jump.start) * fps * self._bytes / self._steps
        is_hole = length > max(self._smallest, 2 * self._padding, LEAST_SHARE * expected)
        return jump.torn or (is_hole and not _INTACT.search(read_bytes(self._path, max(middle - 1050, 0), 2100)))

    def zeroed(self, count: int) -> int:
        """A bare stream has no times. This is about how many more frames would fit into its runs of zeros."""
        return round(count * self._zeros / max(self._bytes - self._zeros, 1))


def read_bytes(path: Path, offset: int, length: int) -> bytes:
    with path.open("rb") as file:
        return os.pread(file.fileno(), length, offset)
