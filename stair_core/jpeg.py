"""JPEG frames of which a crop can be decoded alone.

Most of decoding is Huffman decoding, which normally cannot skip anything. Restart markers cut the stream into
independent cells. The cells under a crop, behind a header with their size, are a smaller JPEG with the very same
pixels. The markers cost 3% in size, and any JPEG reader takes them.
"""

import struct

import numpy as np
from numpy.typing import NDArray

MCU = 16  # pixels a side, at 4:2:0
SMALLEST_CUT = 160  # a frame with a shorter side is quicker to decode whole
START_OF_FRAME, START_OF_SCAN, RESTART_INTERVAL, END = b"\xff\xc0", b"\xff\xda", b"\xff\xdd\x00\x04", b"\xff\xd9"
FIRST_RESTART = 0xD0  # the markers count from FF D0 to FF D7, and round again


def encode(frame: NDArray[np.uint8], quality: int) -> bytes:
    """RGB at 4:2:0, as video is already. Full chroma would take a third longer to decode, for 0.6 dB."""
    import cv2

    height, width, _ = frame.shape
    across = -(-width // MCU)
    interval = 0 if min(height, width) < SMALLEST_CUT else 1 if across % 2 else 2  # so that no cell spans two rows
    options = (cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_RST_INTERVAL, interval)
    return cv2.imencode(".jpg", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def cut(record: bytes, top: int, bottom: int, left: int, right: int) -> tuple[bytes, int, int]:
    """A JPEG that holds at least these pixels of one that `encode` wrote, and the row and column at which it starts."""
    scan = record.index(START_OF_SCAN)
    if (found := record.find(RESTART_INTERVAL, 0, scan)) < 0:
        return record, 0, 0
    size_at = record.rindex(START_OF_FRAME, 0, scan) + 5
    height, width = struct.unpack_from(">HH", record, size_at)
    cell = MCU * max(1, record[found + 5])
    down, across = -(-height // MCU), -(-width // cell)
    rows, columns = range(top // MCU, min(down, -(-bottom // MCU))), range(left // cell, min(across, -(-right // cell)))
    if len(rows) * len(columns) > 0.85 * down * across:
        return record, 0, 0

    start = scan + 14  # the scan's header, for three components
    data = np.frombuffer(record, np.uint8, offset=start)
    escapes = (data[:-1] == 0xFF).nonzero()[0]
    # Cell i, with the marker that ends it, is data[edges[i] : edges[i + 1]]. FF 00 is no marker, but the byte FF.
    edges = np.concatenate(((0,), escapes[data[escapes + 1] != 0] + 2))
    if len(edges) != down * across + 1 or not (rows and columns):
        raise ValueError("its restart markers do not match its size")
    bounds = edges[np.arange(rows.start * across, rows.stop * across, across)[:, None] + [*columns, columns.stop]]
    body = np.concatenate([data[first:last] for first, last in bounds[:, :: len(columns)].tolist()])
    ends = (bounds[:, 1:] - bounds[:, :-1]).cumsum() - 1
    body[ends] = FIRST_RESTART + np.arange(len(ends)) % 8
    y, x = rows.start * MCU, columns.start * cell
    size = struct.pack(">HH", min(rows.stop * MCU, height) - y, min(columns.stop * cell, width) - x)
    return b"".join((record[:size_at], size, record[size_at + 4 : start], body.data[:-2], END)), y, x
