"""The header of a baseline JPEG (ITU-T T.81, annex B), as the tables that our decoder works from."""

import functools
import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

QUANTISATION, FRAME, HUFFMAN, RESTART_INTERVAL, SCAN = 0xDB, 0xC0, 0xC4, 0xDD, 0xDA  # each after FF
FIRST_RESTART, END = 0xD0, 0xD9  # likewise. Restart markers count from D0 to D7, and round again.
MAX_SIDE = 8192  # of a frame, as coded and as scaled

# How libjpeg describes the components of a grey and of a 4:2:0 picture: in the frame's header, and in the scan's.
GREY = bytes.fromhex("01 011100"), bytes.fromhex("01 0100 003f00")
COLOUR = bytes.fromhex("03 012200 021101 031101"), bytes.fromhex("03 0100 0211 0311 003f00")

# The place in a block of each coefficient, in the order of coding. Along both axes the even frequencies come first,
# and each two rows are interleaved, as the inverse transform wants them.
FREQUENCIES = [0, 2, 4, 6, 1, 3, 5, 7]
_ROWS, _COLUMNS = np.argsort(FREQUENCIES)[sorted(np.ndindex(8, 8), key=lambda at: (sum(at), at[1 - sum(at) % 2]))].T
PLACES = _ROWS // 2 * 16 + _COLUMNS * 2 + _ROWS % 2

# A code and the sign after it have 17 bits at most, and start with six ones if they have over 10.
# So the next 17 bits, w, find their entry at max(w >> SHORT_SHIFT, w - LONG_OFFSET).
SLOTS, SHORT_SHIFT = 3072, 7
LONG_OFFSET = 2**17 - SLOTS


class Header(NamedTuple):
    height: int
    width: int
    colour: bool
    interval: int  # the units in a cell, which runs from one restart marker to the next
    steps: NDArray[np.int16]  # of quantisation, (2, 64): for luma and for chroma, at their PLACES
    codes: NDArray[np.uint32]  # (4 * SLOTS,): luma's DC and AC, then chroma's

    @property
    def unit(self) -> int:
        """The side of a minimum coded unit, in pixels."""
        return 16 if self.colour else 8


@functools.lru_cache(maxsize=64)
def parse(header: bytes) -> Header:
    """Of the bytes before the coded data. Raises ValueError unless they are as the module `jpeg` writes them."""
    parts, at = {}, 2
    try:
        while at < len(header):
            marker, length = struct.unpack_from(">xBH", header, at)
            body = header[at + 4 : at + 2 + length]
            parts[(marker, body[0]) if marker in (QUANTISATION, HUFFMAN) else marker] = body
            at += 2 + length
        (depth, height, width), components = struct.unpack_from(">BHH", parts[FRAME]), (parts[FRAME][5:], parts[SCAN])
        colour, (interval,) = components == COLOUR, struct.unpack(">H", parts[RESTART_INTERVAL])
        steps = np.empty((2, 64), np.int16)
        steps[:, PLACES] = [list(parts[QUANTISATION, table][1:]) for table in (0, colour)]
        codes = _codes(*(parts[HUFFMAN, ac + table] for table in (0, colour) for ac in (0, 16)))
    except (struct.error, LookupError):
        raise ValueError("its JPEG header is incomplete") from None
    result = Header(height, width, colour, interval, steps, codes)
    if depth != 8 or components not in (GREY, COLOUR) or not interval or -(-width // result.unit) % interval:
        raise ValueError("it is another kind of JPEG")
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE * (1 if colour else 2)):  # flow has dx above dy
        raise ValueError(f"a picture of {width}x{height} is over the limit of {MAX_SIDE} pixels a side, or empty")
    return result


@functools.lru_cache(maxsize=4)
def _codes(*tables: bytes) -> NDArray[np.uint32]:
    return np.concatenate([_look_up_table(table) for table in tables])


def _look_up_table(table: bytes) -> NDArray[np.uint32]:
    """An entry has four fields, from the highest bits down.

    16 bits: what to add to the bits of code and value, taken as one number, to get the coefficient
     6 bits: all set if the block ends
     4 bits: the zeros before the coefficient
     6 bits: the length of code and value
    """
    lengths = np.repeat(np.arange(1, 17), list(table[1:17]))
    zeros, size = np.divmod(np.array(list(table[17:]), int), 16)
    ends_block = (size == 0) & (zeros != 15) & (table[0] >= 16)
    fields = np.where(ends_block, 63 << 10, zeros << 6) | lengths + size
    # Codes count upwards, the shortest first. A value whose first bit is 0 is negative.
    spans = 2**17 >> lengths
    code = (np.cumsum(spans) - spans) // spans
    offsets = -(code << size)[:, None] - np.outer((1 << size) - 1, (1, 0))
    entries = np.append(offsets % 2**16 << 16 | fields[:, None], 63 << 10 | 31)  # the last for bits that are no code
    bits = np.arange(2**17)
    by_bits = entries[np.searchsorted(np.cumsum(np.repeat(spans // 2, 2)), bits, "right")]
    slots, result = np.maximum(bits >> SHORT_SHIFT, bits - LONG_OFFSET), np.zeros(SLOTS, np.uint32)
    result[slots] = by_bits
    if (result[slots] != by_bits).any():
        raise ValueError("its Huffman codes are not the standard's")
    return result
