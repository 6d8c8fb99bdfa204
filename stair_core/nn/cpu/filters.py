"""Moving between Chainer's weights and stacks of transformed filters, one matrix for each point.

This is done afresh for each block of channels, just before its use: the transformed filters of a whole network would
be several times the size of its weights, and slower to fetch from memory than to compute.
"""

from typing import NamedTuple

from stair_core.nn.backend import Ints
from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.matrices import Stack, new_stack
from stair_core.nn.cpu.simd import LINE, SQUARE, Pointer, at, inner_kernel, prefetch, transpose
from stair_core.nn.cpu.threads import parallel
from stair_core.nn.cpu.tiles import ADD, READ, WRITE
from stair_core.nn.cpu.transforms import Transform, apply, strips_for


class Filtering(NamedTuple):
    """Where the taps go."""

    places: Array  # rows of tap, element and phase, with a column for each tap that ever meets the image
    elements: int
    phases: int
    points: int
    transform: Transform  # from elements to points
    adjoint: Transform


def expand_filters(weights: Array, filtering: Filtering, outputs: slice, inputs: slice, by_output: bool) -> Stack:
    """Matrices (outputs, phases x inputs) if `by_output`, or else their transposes."""
    shape = (outputs.stop - outputs.start, filtering.phases * (inputs.stop - inputs.start))
    rows, columns = shape if by_output else shape[::-1]
    stack = new_stack("filters", filtering.points, rows, columns, weights.dtype)
    raw = _raw(filtering, stack)
    if filtering.places.shape[1] < filtering.elements * filtering.phases:
        raw.data.fill(0)
    _move(weights, filtering, outputs, inputs, raw, by_output, READ)
    if raw is not stack:
        _apply(filtering.transform, stack, raw)
    return stack


def contract_filters(
    weights: Array, filtering: Filtering, outputs: slice, inputs: slice, stack: Stack, mode: int
) -> None:
    """The adjoint of `expand_filters` by output. The mode is WRITE or ADD."""
    raw = _raw(filtering, stack)
    if raw is not stack:
        _apply(filtering.adjoint, raw, stack)
    if mode == WRITE and filtering.places.shape[1] < weights[0, 0].size:
        weights[outputs, inputs] = 0
    _move(weights, filtering, outputs, inputs, raw, True, mode)


def _raw(filtering: Filtering, stack: Stack) -> Stack:
    if filtering.points == 1:
        return stack
    return new_stack("raw", filtering.elements, stack.rows, stack.columns, stack.data.dtype)


def _apply(transform: Transform, target: Stack, source: Stack) -> None:
    def work(rows: slice) -> None:
        start, layout = rows.start * target.pitch, (target.plane, source.plane, (rows.stop - rows.start) * target.pitch)
        apply(transform, target.data[start:], source.data[start:], layout, strips_for(transform, target.data.dtype))

    parallel(target.rows, max(target.data.size, source.data.size), work)


def _move(
    weights: Array, filtering: Filtering, outputs: slice, inputs: slice, raw: Stack, by_output: bool, mode: int
) -> None:
    counts, steps = weights[outputs, inputs].shape[:2], (weights[0].size, weights[0, 0].size)
    taps, elements, phases = filtering.places
    offsets = elements * raw.plane + phases * counts[1] * (1 if by_output else raw.pitch)
    corner = weights.reshape(-1)[outputs.start * steps[0] + inputs.start * steps[1] :]
    (rows, columns), steps = (counts, steps) if by_output else (counts[::-1], steps[::-1])

    def work(share: slice) -> None:
        arrays = corner[share.start * steps[0] :], raw.data[share.start * raw.pitch :]
        shape = (share.stop - share.start, columns, raw.pitch)
        _move_block(*arrays, shape, steps, taps, offsets, mode)

    parallel(rows, 2 * rows * columns * len(taps), work)


@inner_kernel
def _move_block(weights: Array, raw: Array, shape: Ints, steps: Ints, taps: Array, offsets: Array, mode: int) -> None:
    (rows, columns, pitch), (row_step, step) = shape, steps
    # The filters of different outputs fall into the same cache sets, so stay with a few of them for a while.
    stay = 32 if step > row_step else 1
    for first_row in range(0, rows, stay):
        for column in range(0, columns, SQUARE):
            for row in range(first_row, min(first_row + stay, rows)):
                filters, values = at(weights, row * row_step + column * step), at(raw, row * pitch + column)
                _move_filters(filters, values, min(SQUARE, columns - column), steps, taps, offsets, mode)


@inner_kernel
def _move_filters(
    filters: Pointer, values: Pointer, count: int, steps: Ints, taps: Array, offsets: Array, mode: int
) -> None:
    """Tap t of filter i goes with values[offsets[t] + i]. The filters of a later row are prefetched."""
    row_step, step = steps
    for i in range(count):
        for line in range((taps[-1] - taps[0]) // LINE + 1):
            prefetch(at(filters, 4 * row_step + i * step + taps[0] + LINE * line))
    t = 0
    while t < len(taps):
        first = min(t, len(taps) - SQUARE)  # the last square may overlap the one before
        whole = count == SQUARE and mode != ADD and first >= 0 and len(taps) - t > 1
        if whole and taps[first + SQUARE - 1] - taps[first] == SQUARE - 1:
            transpose(at(filters, taps[first]), step, values, at(offsets, first), mode == READ)
            t += SQUARE
            continue
        weight, value = at(filters, taps[t]), at(values, offsets[t])
        for i in range(count):
            if mode == READ:
                value[i] = weight[i * step]
            else:
                weight[i * step] = value[i] + weight[i * step] if mode == ADD else value[i]
        t += 1
