"""Products of stacks of matrices, and Kronecker products applied to their rows."""

from typing import Any, NamedTuple

import numpy as np

from stair_core.jit import kernel
from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.simd import ROWS, VECTOR_BYTES, at, multiply_rows
from stair_core.nn.cpu.threads import CACHE_LINE, scratch

Pointer = Any
Triple = tuple[int, int, int]

DEPTH_BLOCK, COLUMN_BLOCK = 256, 128  # so much of the right-hand matrix stays in the second-level cache
STRIP = 64  # columns that go through all three axes of a transform together


def inner_kernel(function: Any) -> Any:
    """A kernel that allocates nothing, so needs no reference counts: with threads, those are atomic and slow."""
    return kernel(function, _nrt=False)


class Stack(NamedTuple):
    """`count` matrices in scratch memory. Rows are padded to whole vectors, with values that mean nothing."""

    data: Array
    count: int  # type: ignore[assignment]
    rows: int
    columns: int
    padded: int  # columns, padding included
    pitch: int  # from row to row
    plane: int  # from matrix to matrix


def round_to_vectors(n: int, dtype: np.dtype[Any]) -> int:
    return n + -n % (VECTOR_BYTES // dtype.itemsize)


def new_stack(name: str, count: int, rows: int, columns: int, dtype: np.dtype[Any]) -> Stack:
    # Strides of a large power of two would put everything that a loop touches into the same few cache sets.
    line = CACHE_LINE // dtype.itemsize
    padded = round_to_vectors(columns, dtype)
    pitch = padded if padded % (8 * line) else padded + line
    plane = (-(-rows * pitch // line) | 1) * line
    return Stack(scratch(name, count * plane, dtype), count, rows, columns, padded, pitch, plane)


@inner_kernel
def _multiply(c: Pointer, a: Pointer, b: Pointer, shape: Triple, strides: Any, add: bool, repeat: Triple) -> None:
    """`multiply_rows` for any number of rows, repeated (count, step of C, step of B) times."""
    m, k, n = shape
    while m:
        rows = m if m <= ROWS else ROWS if m >= 2 * ROWS else m // 2  # a last panel of one or two rows would be slow
        for i in range(repeat[0]):
            multiply_rows(at(c, i * repeat[1]), a, at(b, i * repeat[2]), (rows, k, n), strides, add)
        c, a, m = at(c, rows * strides[0]), at(a, rows * strides[1]), m - rows


@inner_kernel
def multiply(c: Stack, a: Stack, b: Stack, transpose: bool, accumulate: bool) -> None:
    """c (+)= a b, or with a transposed, for each matrix of the stacks."""
    a_row, a_column = (1, a.pitch) if transpose else (a.pitch, 1)
    strides = (c.pitch, a_row, a_column, b.pitch)
    for i in range(c.count):
        for k in range(0, b.rows, DEPTH_BLOCK):
            left = at(a.data, i * a.plane + k * a_column)
            for n in range(0, b.padded, COLUMN_BLOCK):
                shape = (c.rows, min(DEPTH_BLOCK, b.rows - k), min(COLUMN_BLOCK, b.padded - n))
                out, right = at(c.data, i * c.plane + n), at(b.data, i * b.plane + k * b.pitch + n)
                _multiply(out, left, right, shape, strides, accumulate or k > 0, (1, i, i))


class Transform(NamedTuple):
    """The Kronecker product of one small matrix for each axis, as a list of passes. It may have none."""

    matrices: Array  # (passes, rows, columns), padded
    passes: Array  # for each: rows, columns, and how many points lie on the axes before and after its own
    largest: int  # the most points at any stage


def kronecker(matrices: list[Array], dtype: np.dtype[Any]) -> Transform:
    sizes = [matrix.shape[1] for matrix in matrices]
    side = max(max(matrix.shape) for matrix in matrices)
    # Shrinking the most first, and growing the most last, leaves the least work for the other passes.
    axes = sorted((i for i, m in enumerate(matrices) if m.size > 1), key=lambda i: len(matrices[i]) / sizes[i])
    padded, passes, largest = np.zeros((len(axes), side, side), dtype), np.zeros((len(axes), 4), np.intp), 1
    for i, axis in enumerate(axes):
        rows, columns = matrices[axis].shape
        padded[i, :rows, :columns] = matrices[axis]
        passes[i] = rows, columns, np.prod(sizes[:axis]), np.prod(sizes[axis + 1 :])
        largest = max(largest, int(np.prod(sizes)) // columns * max(rows, columns))
        sizes[axis] = rows
    return Transform(padded, passes, largest)


def strips_for(transform: Transform) -> Array:
    """The working space that `apply` needs."""
    return scratch("strips", 2 * transform.largest * STRIP, transform.matrices.dtype)


@inner_kernel
def apply(transform: Transform, target: Pointer, source: Pointer, layout: Triple, strips: Array) -> None:
    """target = transform @ source, where `layout` is the stride from point to point in each, and their columns."""
    matrices, passes, side = transform.matrices, transform.passes, transform.matrices.shape[1]
    for start in range(0, layout[2], STRIP):
        width = min(STRIP, layout[2] - start)
        old, old_pitch = at(source, start), layout[1]
        for i in range(len(passes)):
            rows, columns, before, after = passes[i, 0], passes[i, 1], passes[i, 2], passes[i, 3]
            new, pitch = at(strips, i % 2 * transform.largest * STRIP), width
            if i == len(passes) - 1:
                new, pitch = at(target, start), layout[0]
            matrix, strides = at(matrices, i * side * side), (after * pitch, side, 1, after * old_pitch)
            for j in range(before):
                out, into = at(new, j * rows * after * pitch), at(old, j * columns * after * old_pitch)
                _multiply(out, matrix, into, (rows, columns, width), strides, i < 0, (after, pitch, old_pitch))
            old, old_pitch = new, pitch
