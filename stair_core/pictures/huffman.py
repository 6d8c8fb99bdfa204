"""Huffman decoding of many cells at once.

Within a cell each symbol must wait for the one before it, and libjpeg's branches on them cannot be predicted. Here the
cells take turns, a symbol each and without branches, so the processor works on several at a time.

Numba checks no index, so each must be within bounds for any data at all.
"""

import functools
from typing import Any

import numpy as np
from numba import types, uintp
from numba.extending import intrinsic
from numpy.typing import NDArray

from stair_core.jit import kernel
from stair_core.pictures.header import END, FIRST_RESTART, LONG_OFFSET, PLACES, SHORT_SHIFT, SLOTS
from stair_core.pictures.vectors import Vectors

Array = NDArray[Any]

RUN = 32  # bytes that are searched for FF at once
MOST_BYTES = 4  # for a coefficient: a symbol passes one at least, and has 31 bits at most


@functools.cache
def cell_plan(colour: bool, interval: int) -> Array:
    """For each coefficient of a cell, in the order of coding: where its table starts in the codes, and its place."""
    block, k = np.divmod(np.arange(64 * (6 if colour else 1) * interval), 64)
    chroma = (block % 6 >= 4) & colour
    return np.stack([SLOTS * (2 * chroma + (k > 0)), 64 * block + PLACES[k]], axis=1).astype(np.uint32).ravel()


@kernel
def split_cells(coded: Array, data: Array, starts: Array) -> bool:
    """Copy `coded` to `data` without markers and escapes, so that cell i is data[starts[i] : starts[i + 1]].

    `data` is RUN bytes longer than `coded`, or more. Returns whether the markers are those of so many cells.
    """
    read = written = cell = starts[0] = 0
    while read + 1 < len(coded):
        if read + RUN < len(coded):
            plain = _copy_run(data, written, coded, read)
        else:
            data[written], plain = coded[read], np.intp(coded[read] != 0xFF)
        read, written = read + plain, written + plain
        if read + 1 < len(coded) and coded[read] == 0xFF:
            data[written], marker, read = 0xFF, coded[read + 1], read + 2
            if marker == 0:  # FF 00 is the byte FF
                written += 1
                continue
            starts[cell + 1] = written
            if cell + 2 == len(starts) or marker != FIRST_RESTART + cell % 8:
                return cell + 2 == len(starts) and marker == END
            cell += 1
    return False


@intrinsic
def _copy_run(_: Any, target: Any, to: Any, source: Any, at: Any) -> Any:
    """Copy RUN bytes, and return how many of them come before the first FF."""

    def build(context: Any, builder: Any, *call: Any) -> Any:
        emit = Vectors(context, builder, *call)
        target, to, source, at = emit.arguments
        run = emit.load(source, at, RUN)
        emit.store(target, to, run)
        found = builder.bitcast(builder.icmp_signed("==", run, emit.spread(-1, run)), type(at.type)(RUN))
        return builder.zext(builder.cttz(found, context.get_constant(types.boolean, False)), at.type)

    return types.intp(target, types.intp, source, types.intp), build


@kernel
def decode_cells(data: Array, lanes: Array, codes: Array, plan: Array, coefficients: Array) -> bool:
    """Write the coefficients that are not zero. Returns whether each cell ended where its data does.

    `lanes` is used up. It has four numbers for each cell: its next bit, the bit of its end, the coefficients that it
    has passed, and where they go. A damaged cell reads on past its end, so `data` must have room for that.
    """
    stop, total, sound = len(lanes), len(plan) // 2, True
    while stop:
        for i in range(stop - 4, -4, -4):
            bit, k = lanes[uintp(i)], lanes[uintp(i + 2)]
            bits = _bits_from(data, bit)
            first = np.intp(bits >> uintp(47))
            entry = np.intp(codes[uintp(plan[uintp(2 * k)] + max(first >> SHORT_SHIFT, first - LONG_OFFSET))])
            bit += entry & 63
            k = k + (entry >> 6 & 15) | entry >> 10 & 63  # the end of a block writes a zero to its last place
            if k < total:  # always, unless the cell is damaged
                value = np.intp(bits >> uintp(-entry & 63)) + (entry >> 16)
                coefficients[uintp(lanes[uintp(i + 3)] + plan[uintp(2 * k + 1)])] = value
            lanes[uintp(i)], lanes[uintp(i + 2)] = bit, k + 1
            if k + 1 >= total:
                sound &= k + 1 == total and 0 <= lanes[i + 1] - bit < 8
                stop -= 4
                for field in range(4):
                    lanes[i + field] = lanes[stop + field]
    return sound


@intrinsic
def _bits_from(_: Any, data: Any, bit: Any) -> Any:
    """A number whose highest 57 bits at least are those from `bit` on."""

    def build(context: Any, builder: Any, *call: Any) -> Any:
        emit = Vectors(context, builder, *call)
        data, bit = emit.arguments
        word = builder.bswap(builder.bitcast(emit.load(data, builder.lshr(bit, bit.type(3)), 8), bit.type))
        return builder.shl(word, builder.and_(bit, bit.type(7)))

    return types.uint64(data, types.int64), build
