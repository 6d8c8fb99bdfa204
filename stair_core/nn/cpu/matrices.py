"""Products of stacks of matrices."""

from typing import Any, NamedTuple

import numpy as np

from stair_core.jit import VECTOR_BYTES
from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.simd import LINE, ROWS, VECTORS, at, inner_kernel, multiply_rows
from stair_core.nn.cpu.threads import parallel, scratch

BLOCK = 1024 * VECTOR_BYTES  # so many elements of the right-hand matrix stay in the second-level cache
DEPTH_BLOCK = 256


class Stack(NamedTuple):
    """`count` matrices in scratch memory. Rows are padded to whole vectors, with values that mean nothing."""

    data: Array
    count: int  # type: ignore[assignment]
    rows: int
    columns: int
    padded: int  # columns, padding included
    pitch: int  # from row to row
    plane: int  # from matrix to matrix


def lanes(dtype: np.dtype[Any]) -> int:
    return VECTOR_BYTES // dtype.itemsize


def new_stack(name: str, count: int, rows: int, columns: int, dtype: np.dtype[Any]) -> Stack:
    # Strides of a large power of two would put everything that a loop touches into the same few cache sets.
    padded = columns + -columns % lanes(dtype)
    pitch = padded if padded % (8 * LINE) else padded + LINE
    plane = (-(-rows * pitch // LINE) | 1) * LINE
    return Stack(scratch(name, count * plane, dtype), count, rows, columns, padded, pitch, plane)


def add_into_first(stacks: list[Stack]) -> Stack:
    def work(share: slice) -> None:
        with np.errstate(all="ignore"):  # the padding may hold anything
            for stack in stacks[1:]:
                stacks[0].data[share] += stack.data[share]

    parallel(stacks[0].data.size, stacks[0].data.size * (len(stacks) - 1), work)
    return stacks[0]


@inner_kernel
def panel_rows(rest: int) -> int:
    """How many of the remaining rows to take. A last panel of one or two would be slow."""
    return rest if rest <= ROWS else ROWS if rest >= 2 * ROWS else rest // 2


@inner_kernel
def multiply(c: Stack, a: Stack, b: Stack, transpose: bool, accumulate: bool) -> None:
    """c (+)= a b, or with a transposed, for each matrix of the stacks."""
    a_row, a_column = (1, a.pitch) if transpose else (a.pitch, 1)
    strides = (c.pitch, a_row, a_column, b.pitch)
    # The next matrices are fetched evenly over the steps that these take, so that memory and arithmetic overlap.
    size, widest = c.data.itemsize, BLOCK // DEPTH_BLOCK
    steps = -(-c.rows // ROWS) * -(-b.padded * size // (VECTORS * VECTOR_BYTES)) * b.rows
    a_pace, b_pace = min(-(-a.plane * size // steps), LINE * size), min(-(-b.plane * size // steps), LINE * size)
    for i in range(c.count):
        more = i + 1 < c.count
        ahead = (at(a.data, (i + more) * a.plane), a_pace * more), (at(b.data, (i + more) * b.plane), b_pace * more)
        for k in range(0, b.rows, DEPTH_BLOCK):
            left = at(a.data, i * a.plane + k * a_column)
            for n in range(0, b.padded, widest):
                depth, width = min(DEPTH_BLOCK, b.rows - k), min(widest, b.padded - n)
                right, row = at(b.data, i * b.plane + k * b.pitch + n), 0
                while row < c.rows:
                    rows = panel_rows(c.rows - row)
                    out = at(c.data, i * c.plane + row * c.pitch + n)
                    shape, add = (rows, depth, width), accumulate or k > 0
                    ahead = multiply_rows(out, at(left, row * a_row), right, shape, strides, add, ahead)
                    row += rows
