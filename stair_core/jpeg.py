"""JPEG frames of which a crop can be decoded alone.

Most of decoding is Huffman decoding, which normally cannot skip anything. Restart markers cut the stream into
independent cells. The cells under a crop, behind a header with their size, are a smaller JPEG with the very same
pixels. The markers cost 3% in size, and any JPEG reader takes them.
"""

import functools
import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MCU = 16  # pixels a side, at 4:2:0
SMALLEST_CUT = 160  # a frame with a shorter side is quicker to decode whole
START_OF_FRAME, START_OF_SCAN, RESTART_INTERVAL = b"\xff\xc0", b"\xff\xda", b"\xff\xdd\x00\x04"
FIRST_RESTART, END = 0xD0, 0xD9  # after FF. Restart markers count from D0 to D7, and round again.


def encode(frame: NDArray[np.uint8], quality: int) -> bytes:
    """RGB at 4:2:0, as video is already. Full chroma would take a third longer to decode, for 0.6 dB."""
    import cv2

    height, width, _ = frame.shape
    across = -(-width // MCU)
    interval = 0 if min(height, width) < SMALLEST_CUT else 1 if across % 2 else 2  # so that no cell spans two rows
    options = (cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_RST_INTERVAL, interval)
    return cv2.imencode(".jpg", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR), options)[1].tobytes()


class _Cut(NamedTuple):
    header: bytes
    cells: int  # in the whole frame
    edges: NDArray[np.intp]  # (rows, columns + 1): the number of each cell that is kept, and of the next in its row
    markers: NDArray[np.uint8]  # for the ends of those cells
    top: int
    left: int


def cut(record: bytes, top: int, bottom: int, left: int, right: int) -> tuple[bytes, int, int]:
    """A JPEG that holds at least these pixels of one that `encode` wrote, and the row and column at which it starts."""
    start = record.index(START_OF_SCAN) + 14  # the scan's header, for three components
    if not (plan := _plan(record[:start], top, bottom, left, right)):
        return record, 0, 0
    data = np.frombuffer(record, np.uint8, offset=start - 2)
    escapes = (data[:-1] == 0xFF).nonzero()[0]
    # Cell i, with the marker that ends it, is data[starts[i] : starts[i + 1]]. FF 00 is no marker, but the byte FF.
    starts = np.concatenate(((0,), escapes[data[1:][escapes] != 0])) + 2
    if len(starts) != plan.cells + 1:
        raise ValueError("its restart markers do not match its size")
    bounds, memory = starts[plan.edges], data.data
    body = bytearray().join([memory[row[0] : row[-1]] for row in bounds.tolist()])
    np.frombuffer(body, np.uint8)[(bounds[:, 1:] - bounds[:, :-1]).cumsum() - 1] = plan.markers
    return plan.header + body, plan.top, plan.left


@functools.lru_cache(maxsize=16)  # the frames of a clip have one header and one crop
def _plan(header: bytes, top: int, bottom: int, left: int, right: int) -> _Cut | None:
    if (found := header.find(RESTART_INTERVAL)) < 0:
        return None
    size_at = header.rindex(START_OF_FRAME, 0, found) + 5
    height, width = struct.unpack_from(">HH", header, size_at)
    cell = MCU * max(1, header[found + 5])
    down, across = -(-height // MCU), -(-width // cell)
    rows, columns = range(top // MCU, min(down, -(-bottom // MCU))), range(left // cell, min(across, -(-right // cell)))
    if not 0 < len(rows) * len(columns) <= 0.9 * down * across:
        return None
    y, x = rows.start * MCU, columns.start * cell
    size = struct.pack(">HH", min(rows.stop * MCU, height) - y, min(columns.stop * cell, width) - x)
    edges = across * np.array(rows)[:, None] + np.arange(columns.start, columns.stop + 1)
    markers = np.append(FIRST_RESTART + np.arange(len(rows) * len(columns) - 1) % 8, END).astype(np.uint8)
    return _Cut(header[:size_at] + size + header[size_at + 4 :], down * across, edges, markers, y, x)
