"""Moving between Chainer's weights and stacks of transformed filters, one matrix for each point.

This is done afresh for each block of channels, just before its use: the transformed filters of a whole network would
be several times the size of its weights, and slower to fetch from memory than to compute.
"""

from typing import Any, NamedTuple

from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.matrices import Stack, Transform, apply, inner_kernel, new_stack, strips_for
from stair_core.nn.cpu.simd import at
from stair_core.nn.cpu.tiles import READ, WRITE


class Filtering(NamedTuple):
    """Where the taps go."""

    places: Array  # (tap, element, phase) for each tap that ever meets the image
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
    if len(filtering.places) < filtering.elements * filtering.phases:
        raw.data.fill(0)
    _move(_flat(weights), filtering.places, _span(outputs, inputs), raw, by_output, READ)
    if raw is not stack:
        _apply(filtering.transform, stack, raw, strips_for(filtering.transform))
    return stack


def contract_filters(
    weights: Array, filtering: Filtering, outputs: slice, inputs: slice, stack: Stack, mode: int
) -> None:
    """The adjoint of `expand_filters` by output. The mode is WRITE or ADD."""
    raw = _raw(filtering, stack)
    if raw is not stack:
        _apply(filtering.adjoint, raw, stack, strips_for(filtering.adjoint))
    if mode == WRITE and len(filtering.places) < weights[0, 0].size:
        weights[outputs, inputs] = 0
    _move(_flat(weights), filtering.places, _span(outputs, inputs), raw, True, mode)


def _flat(weights: Array) -> Array:
    return weights.reshape(*weights.shape[:2], -1)


def _raw(filtering: Filtering, stack: Stack) -> Stack:
    if filtering.points == 1:
        return stack
    return new_stack("raw", filtering.elements, stack.rows, stack.columns, stack.data.dtype)


def _span(outputs: slice, inputs: slice) -> tuple[int, int, int, int]:
    return outputs.start, outputs.stop - outputs.start, inputs.start, inputs.stop - inputs.start


@inner_kernel
def _apply(transform: Transform, target: Stack, source: Stack, strips: Array) -> None:
    layout = (target.plane, source.plane, target.rows * target.pitch)
    apply(transform, at(target.data, 0), at(source.data, 0), layout, strips)


@inner_kernel
def _move(weights: Array, places: Array, span: Any, raw: Stack, by_output: bool, mode: int) -> None:
    first_output, outputs, first_input, inputs = span
    input_step, output_step = weights.shape[2], weights.shape[1] * weights.shape[2]
    corner = at(weights, first_output * output_step + first_input * input_step)
    if by_output:
        rows, row_step, columns, column_step, phase_step = outputs, output_step, inputs, input_step, inputs
    else:
        rows, row_step, columns, column_step, phase_step = inputs, input_step, outputs, output_step, inputs * raw.pitch
    for row in range(rows):
        for i in range(len(places)):
            weight = at(corner, row * row_step + places[i, 0])
            value = at(raw.data, places[i, 1] * raw.plane + places[i, 2] * phase_step + row * raw.pitch)
            if mode == READ:
                for column in range(columns):
                    value[column] = weight[column * column_step]
            elif mode == WRITE:
                for column in range(columns):
                    weight[column * column_step] = value[column]
            else:
                for column in range(columns):
                    weight[column * column_step] += value[column]
