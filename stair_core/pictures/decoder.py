"""Decoding the cells of a JPEG that lie under a crop."""

import functools
import threading
from typing import Any

import numpy as np
from numba import uintp
from numpy.typing import NDArray

from stair_core.jit import kernel
from stair_core.pictures import huffman
from stair_core.pictures.blocks import PIXELS, factors_for, inverse_dct, to_rgb
from stair_core.pictures.header import parse

Array = NDArray[Any]
Edges = tuple[int, int, int, int]  # top, bottom, left, right
Layout = tuple[int, int, int]  # the units in a row and in a cell, and the pixels on the side of a block

BAND = 2**16  # coefficients that are decoded before they are transformed. Many more would not stay in the cache.


class Cells:
    """The cells under one crop of pictures that share a header, and the memory to decode them in."""

    def __init__(self, header: bytes, edges: Edges | None, reduce: int) -> None:
        self.header = info = parse(header)
        height, width, unit = -(-info.height // reduce), -(-info.width // reduce), info.unit // reduce
        top, bottom, left, right = edges or (0, height, 0, width)
        if not (0 <= top < bottom <= height and 0 <= left < right <= width):
            raise ValueError(f"its {width}x{height} pixels do not hold the crop")
        cell = unit * info.interval
        down, across = -(-height // unit), -(-width // cell)
        rows, columns = np.arange(top // unit, -(-bottom // unit)), np.arange(left // cell, -(-right // cell))
        self.numbers, self.total = rows[:, None] * across + columns, down * across
        self.crop = slice(top % unit, top % unit + bottom - top), slice(left % cell, left % cell + right - left)
        self.layout = len(columns) * info.interval, info.interval, 8 // reduce
        self.plan, self.factors = huffman.cell_plan(info.colour, info.interval), _factors(header, reduce)
        row = len(columns) * len(self.plan) // 2
        self.blocks = np.zeros((min(len(rows), max(1, BAND // row)), row), np.int16)  # zero again after each band
        # A block is written as 8x8 pixels at any scale, so the planes have a margin.
        self.shape = len(rows) * unit + 8, -(-(len(columns) * cell + 8) // PIXELS) * PIXELS

    def decode(self, coded: Array) -> NDArray[np.uint8]:
        planes = np.empty((3 if self.header.colour else 1, *self.shape), np.uint8)
        tables = self.header.codes, self.plan, *self.factors
        if not _read(planes, self.blocks, coded, self.total, self.numbers, self.layout, tables):
            self.blocks.fill(0)
            raise ValueError("its data does not match its size and restart markers")
        if not self.header.colour:
            return planes[0][self.crop]
        rgb = np.empty((*self.shape, 3), np.uint8)
        _convert(rgb, planes, self.crop[0].start, self.crop[0].stop, self.layout[2] == 8)
        return rgb[self.crop]


class _Recent(threading.local):
    """The frames of a clip have one header and one crop. Cells hold working memory, so each thread has its own."""

    def __init__(self) -> None:
        self.cells = functools.lru_cache(maxsize=2)(Cells)


_recent = _Recent()


def decode(header: bytes, coded: Array, edges: Edges | None, reduce: int) -> NDArray[np.uint8]:
    return _recent.cells(header, edges, reduce).decode(coded)


@functools.lru_cache(maxsize=64)
def _factors(header: bytes, reduce: int) -> tuple[Array, Array]:
    """For luma and for chroma. As in libjpeg, a reduced picture gets chroma for each of its pixels."""
    luma, chroma = parse(header).steps
    return factors_for(luma, 8 // reduce), factors_for(chroma, min(8, 16 // reduce))


@kernel
def _read(planes: Array, blocks: Array, coded: Array, total: int, numbers: Array, layout: Layout, tables: Any) -> bool:
    """Fill `planes` from the cells with these `numbers` (rows, columns) out of `total`. False for damaged data."""
    codes, plan, luma, chroma = tables
    length, starts = len(plan) // 2, np.empty(total + 1, np.intp)
    data = np.empty(len(coded) + huffman.RUN + huffman.MOST_BYTES * length, np.uint8)
    if not huffman.split_cells(coded, data, starts):
        return False
    for top in range(0, len(numbers), len(blocks)):
        band = numbers[top : top + len(blocks)]
        lanes = np.zeros(4 * band.size, np.intp)
        for i, cell in enumerate(band.flat):
            lanes[4 * i], lanes[4 * i + 1], lanes[4 * i + 3] = 8 * starts[cell], 8 * starts[cell + 1], i * length
        if not huffman.decode_cells(data, lanes, codes, plan, blocks.reshape(-1)):
            return False
        _transform(planes, top, top + len(band), blocks.reshape(-1), layout, luma, chroma)
    return True


@kernel
def _transform(planes: Array, top: int, bottom: int, blocks: Array, layout: Layout, luma: Array, chroma: Array) -> None:
    """Blocks go from left to right and downwards, so what one writes beyond its own pixels is written over."""
    (across, interval, side), (count, height, pitch) = layout, planes.shape
    wide, chroma_side, k = 2 if count == 3 else 1, min(8, 2 * side), 0
    for row in range(top, bottom):
        for first in range(0, across, interval):
            y = cb = cr = 0  # a block's first coefficient is coded as its change within the cell
            for column in range(first, first + interval):
                for i in range(wide * wide):
                    y += blocks[uintp(k)]
                    corner = ((wide * row + i // 2) * pitch + wide * column + i % 2) * side
                    inverse_dct(planes, corner, pitch, blocks, k, y, luma)
                    k += 64
                if count == 3:
                    cb, cr = cb + blocks[uintp(k)], cr + blocks[uintp(k + 64)]
                    corner = height * pitch + (row * pitch + column) * chroma_side
                    inverse_dct(planes, corner, pitch, blocks, k, cb, chroma)
                    inverse_dct(planes, corner + height * pitch, pitch, blocks, k + 64, cr, chroma)
                    k += 128


@kernel
def _convert(rgb: Array, planes: Array, top: int, bottom: int, halved: bool) -> None:
    _, height, pitch = planes.shape
    for row in range(top, bottom):
        for column in range(0, pitch, PIXELS):
            at = row * pitch + column
            if halved:
                blue = (height + row // 2) * pitch + column // 2
                to_rgb(rgb, 3 * at, planes, at, blue, blue + height * pitch, 2)
            else:
                to_rgb(rgb, 3 * at, planes, at, at + height * pitch, at + 2 * height * pitch, 1)
