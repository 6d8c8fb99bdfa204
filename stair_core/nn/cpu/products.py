"""The product of two large matrices, for fully connected layers and 1x1x1 convolutions.

BLAS copies both matrices first. With a small batch, copying the weights takes as long as multiplying by them.
"""

import functools
import operator
from typing import NamedTuple

import numpy as np

from stair_core.jit import VECTOR_BYTES, kernel
from stair_core.nn.backend import Ints
from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.matrices import BLOCK, DEPTH_BLOCK, Stack, lanes, new_stack, panel_rows
from stair_core.nn.cpu.simd import ROWS, SQUARE, VECTORS, Pointer, at, copy_run, inner_kernel, multiply_rows, transpose
from stair_core.nn.cpu.threads import parallel

FEW = 96  # rows, for which fetching the right-hand matrix counts for as much as the arithmetic
SHALLOW, DEEP = 64, 1024  # depths of blocks

Runs = tuple[Pointer, int, int, int]  # where the first starts, how many there are, their length, and their distance


class Matrix(NamedTuple):
    """Element (i, j) is data[i * down + j * across], and one of these two is 1."""

    data: Array
    down: int
    across: int


def product(a: Array, b: Array) -> Array:
    """a @ b, C-contiguous. Matrices of uint32 hold pairs of bf16, as `pairs` makes them, and give float32."""
    (m, k), n, dtype = a.shape, b.shape[1], np.result_type(a, b)
    sums = np.float32 if dtype == np.uint32 else dtype
    if not m * k * n:
        return np.zeros((m, n), sums)
    if not b.flags.c_contiguous and 4 * m * (k + n) < k * n:  # it is less work to transpose a and the result
        return np.ascontiguousarray(product(b.T, a.T).T)
    a, b, unit = a.astype(dtype, "A", copy=False), b.astype(dtype, "A", copy=False), lanes(dtype)
    padded, cycles = n + -n % unit, m * k * n / unit + a.size + b.size
    new = functools.partial(np.empty, (m, padded), sums)

    def fill(c: Array, rows: slice = slice(0, m), depth: slice = slice(0, k), columns: slice = slice(0, n)) -> Array:
        shape = *a[rows, depth].shape, b[:, columns].shape[1]
        _fill(_matrix(c, rows, columns), _matrix(a, rows, depth), _matrix(b, depth, columns), shape)
        return c[:, :n]  # the padding may hold anything

    # The longest side is shared among the threads.
    if k > 2 * max(m, n):
        c = functools.reduce(operator.iadd, parallel(k, cycles, lambda share: fill(new(), depth=share)))
    elif m >= n:
        c = new()
        parallel(m, cycles, lambda share: fill(c, rows=share))
    else:
        c = new()
        parallel(padded // unit, cycles, lambda share: fill(c, columns=slice(share.start * unit, share.stop * unit)))
    return np.ascontiguousarray(c[:, :n])


def _matrix(array: Array, rows: slice, columns: slice) -> Matrix:
    down, across = (array.shape[1], 1) if array.flags.c_contiguous else (1, len(array))
    return Matrix(array.ravel("K")[rows.start * down + columns.start * across :], down, across)


def _fill(c: Matrix, a: Matrix, b: Matrix, shape: Ints) -> None:
    (m, k, n), dtype = shape, b.data.dtype
    unit, few = VECTORS * lanes(dtype), m <= FEW and b.across == 1
    # Blocks are long in the direction in which the matrix that comes from memory is contiguous.
    deepest = min(k, DEPTH_BLOCK if a.across > 1 else SHALLOW if few else max(BLOCK // n, DEEP))
    right = new_stack("filters", 1, deepest, min(n, max(BLOCK // deepest // unit, 1) * unit), dtype)
    left = new_stack("inputs", 1, deepest, min(m, 4 * BLOCK // deepest) * (a.across > 1), dtype)
    _multiply(c, a, b, shape, left, right, np.arange(SQUARE) * right.pitch)


@inner_kernel
def _multiply(c: Matrix, a: Matrix, b: Matrix, shape: Ints, left: Stack, right: Stack, offsets: Array) -> None:
    """Blocks of b are copied to `right`. So are those of a to `left` if it is transposed, to spread over the cache."""
    (m, k, n), size, transposed = shape, c.data.itemsize, a.across > 1
    unit, tallest = VECTOR_BYTES // size, left.columns if transposed else m
    strides = (c.down, 1, left.pitch, right.pitch) if transposed else (c.down, a.down, 1, right.pitch)
    for top in range(0, m, tallest):
        for start in range(0, k, right.rows):
            height, depth = min(tallest, m - top), min(right.rows, k - start)
            block, next_a = at(a.data, top * a.down + start * a.across), _upcoming(a, top, start + depth, height, depth)
            if transposed:
                _copy_rows(left, block, a.across, depth, height)
                block = at(left.data, 0)
            for first in range(0, n, right.columns):
                width, source = min(right.columns, n - first), at(b.data, start * b.down + first * b.across)
                if b.across == 1:
                    _copy_rows(right, source, b.down, depth, width)
                else:
                    _copy_columns(right, source, b.across, depth, width, offsets)
                i, j = (start, first + width) if first + width < n else (start + depth, 0)
                next_b = _upcoming(b, i, j, min(right.rows, k - i), min(right.columns, n - j))
                width, row = width + -width % unit, 0
                while row < height:
                    rows, panel = panel_rows(height - row), at(block, row * strides[1])
                    if not transposed:
                        next_a = _upcoming(a, row + rows, start, ROWS, depth)
                    for column in range(0, width, VECTORS * unit):
                        out = at(c.data, (top + row) * c.down + first + column)
                        sides = rows, depth, min(VECTORS * unit, width - column)
                        (next_a, one), (next_b, other) = _next_run(next_a, size, depth), _next_run(next_b, size, depth)
                        multiply_rows(out, panel, at(right.data, column), sides, strides, start > 0, (one, other))
                    row += rows


@functools.partial(kernel, inline="always")
def _upcoming(matrix: Matrix, i: int, j: int, rows: int, columns: int) -> Runs:
    """A block that is to be fetched from memory during the arithmetic before its turn."""
    count, length, step = (rows, columns, matrix.down) if matrix.across == 1 else (columns, rows, matrix.across)
    if length == step and count <= ROWS:
        count, length = 1, count * length
    return at(matrix.data, i * matrix.down + j * matrix.across), count, length, step


@functools.partial(kernel, inline="always")
def _next_run(runs: Runs, size: int, steps: int) -> tuple[Runs, tuple[Pointer, int]]:
    """The other runs, and the first as `multiply_rows` prefetches it in so many steps."""
    start, count, length, step = runs
    pace = -(-length * size // steps) if count > 0 else 0
    return (at(start, step * (count > 1)), count - 1, length, step), (start, pace)


@inner_kernel
def _copy_rows(target: Stack, source: Pointer, down: int, rows: int, columns: int) -> None:
    for i in range(rows):
        copy_run(at(target.data, i * target.pitch), at(source, i * down), columns)


@inner_kernel
def _copy_columns(target: Stack, source: Pointer, across: int, rows: int, columns: int, offsets: Array) -> None:
    """In squares, of which the last of a side may overlap the one before."""
    if min(rows, columns) < SQUARE:
        for j in range(columns):
            for i in range(rows):
                target.data[i * target.pitch + j] = source[j * across + i]
        return
    for j in range(0, columns, SQUARE):
        column = min(j, columns - SQUARE)
        for i in range(0, rows, SQUARE):
            row = min(i, rows - SQUARE)
            corner = at(target.data, row * target.pitch + column)
            transpose(at(source, column * across + row), across, corner, at(offsets, 0), True)
