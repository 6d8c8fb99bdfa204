"""JPEG pictures that are quick to decode, and of which a crop can be decoded alone.

Most of decoding is Huffman decoding, which normally cannot skip anything. Restart markers cut the stream into
independent cells, which our decoder takes several at a time. The markers cost 3% in size, and any reader takes them.
"""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stair_core.pictures.header import END, FIRST_RESTART, FRAME, RESTART_INTERVAL, SCAN

SMALLEST_MARKED = 160  # the shortest side that is worth the start of our decoder


def encode(frame: NDArray[np.uint8], quality: int) -> bytes:
    """RGB at 4:2:0, as video is already. Full chroma would take a third longer to decode, for 0.6 dB."""
    import cv2

    height, width, _ = frame.shape
    across = -(-width // 16)
    interval = 0 if min(height, width) < SMALLEST_MARKED else 1 if across % 2 else 2  # so that no cell spans two rows
    options = (cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_RST_INTERVAL, interval)
    return cv2.imencode(".jpg", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def stack(strips: Sequence[bytes]) -> bytes:
    """One JPEG with a cell for each of these, which are grey, 8 pixels high, and alike in width and quality."""
    first = strips[0]
    size_at, (scan, start) = first.index(bytes((0xFF, FRAME))) + 5, _scan(first)
    (width,) = struct.unpack_from(">H", first, size_at + 2)
    parts = [first[:size_at], struct.pack(">H", 8 * len(strips)), first[size_at + 2 : scan]]
    parts += struct.pack(">BBHH", 0xFF, RESTART_INTERVAL, 4, -(-width // 8)), first[scan:start]
    for i, strip in enumerate(strips):
        parts += strip[start:-1], bytes([FIRST_RESTART + i % 8 if i + 1 < len(strips) else END])
    return b"".join(parts)


def decode_marked(
    record: bytes, crop: tuple[slice, slice] | None = None, reduce: int = 1, channels: int = 3
) -> NDArray[np.uint8] | None:
    """The pixels of what `encode` or `stack` wrote. `crop` is of the picture at 1/`reduce` scale.

    None unless it has markers and so many channels. Raises ValueError if it is damaged.
    """
    scan, start = _scan(record)
    if record.find(bytes((0xFF, RESTART_INTERVAL)), 0, scan) < 0 or record[scan + 4 : scan + 5] != bytes([channels]):
        return None
    from stair_core.pictures.decoder import decode

    edges = (crop[0].start, crop[0].stop, crop[1].start, crop[1].stop) if crop else None
    return decode(record[:start], np.frombuffer(record, np.uint8, offset=start), edges, reduce)


def _scan(record: bytes) -> tuple[int, int]:
    """Where the header of the scan starts, and where the coded data does."""
    scan = record.index(bytes((0xFF, SCAN)))
    return scan, scan + 2 + int.from_bytes(record[scan + 2 : scan + 4])
