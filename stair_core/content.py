"""Knowing a video by what it holds, from a small part of its bytes."""

import hashlib
import os
import stat
from pathlib import Path

from stair_core.numbered import numbered_frames

# pathlib would triple the time that a large dataset takes.
# ruff: noqa: PTH116, PTH123, PTH208

NO_CONTENT = "0" * 32

END_BYTES = 1 << 14  # containers keep their header and their index at the ends
# Many small parts, because uncompressed videos of one scene differ only in a few rows of each frame.
PARTS, PART_BYTES = 48, 1 << 10
SAMPLED_FRAMES = 6
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fall evenly, and never in step with the frames


def content_id(video: str | Path) -> str:
    """32 hexadecimal digits that copies of a file, or of a folder of frames, have in common. Raises OSError."""
    status = os.stat(video)
    digest = hashlib.sha256()
    if stat.S_ISDIR(status.st_mode):
        frames = [f"{video}/{name}" for name in numbered_frames(os.listdir(video))]
        digest.update(repr([os.stat(frame).st_size for frame in frames]).encode())
        for frame in frames[:: len(frames) // SAMPLED_FRAMES + 1] + frames[-1:]:
            digest.update(content_id(frame).encode())
    elif not status.st_size:  # a pipe too, which would make us wait for ever
        return NO_CONTENT
    else:
        digest.update(b"%d " % status.st_size)
        with open(video, "rb", buffering=0) as file:
            for offset, length in _parts(status.st_size):
                digest.update(os.pread(file.fileno(), length, offset))
    return digest.hexdigest()[:32]


def _parts(size: int) -> list[tuple[int, int]]:
    if size <= 2 * END_BYTES + PARTS * PART_BYTES:
        return [(0, size)]
    between = size - 2 * END_BYTES - PART_BYTES
    inner = sorted((END_BYTES + int(n * _GOLDEN % 1 * between), PART_BYTES) for n in range(1, PARTS + 1))
    return [(0, END_BYTES), *inner, (size - END_BYTES, END_BYTES)]


def file_state(video: str | Path) -> str:
    """What changes whenever the content may have, found without reading any. Raises OSError."""
    status = os.stat(video)
    if not stat.S_ISDIR(status.st_mode):
        return _state(status)
    with os.scandir(video) as entries:  # a frame that is written again leaves its folder's times alone
        states = sorted(f"{entry.name} {_state(entry.stat())}" for entry in entries if entry.is_file())
    return hashlib.sha256(os.fsencode("/".join(states))).hexdigest()[:32]


def _state(status: os.stat_result) -> str:
    # Copying tools restore size and mtime, but none can set the ctime.
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_ino}"
