"""Convolution as a stack of matrix products, one for each point: outputs = tiles @ filters.

Both gradients are the adjoints of these same steps, so strides and padding need no code of their own. The work goes in
blocks that stay in the cache. Small filters are transformed once and meet one block of tiles after another; large
ones go a block of channels at a time, past tiles that are transformed once.
"""

import functools
import itertools
import math
from collections.abc import Callable

from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.filters import contract_filters, expand_filters
from stair_core.nn.cpu.matrices import Stack, add_into_first, multiply, new_stack
from stair_core.nn.cpu.plan import ConvPlan
from stair_core.nn.cpu.simd import LINE, ROWS
from stair_core.nn.cpu.threads import each, parallel, shares, thread_count
from stair_core.nn.cpu.tiles import ADD, WRITE, Tiling, contract, expand


def _length(span: slice) -> int:
    return int(span.stop - span.start)


def _shift(span: slice, by: int) -> slice:
    return slice(span.start + by, span.stop + by)


def _cut(span: slice, size: int, unit: int) -> list[slice]:
    """Nearly equal blocks of about `size` at most, in whole units but for the last."""
    units = -(-_length(span) // unit)
    count = -(-units // -(-size // unit))
    edges = [min(span.start + units * i // count * unit, span.stop) for i in range(count + 1)]
    return [slice(*pair) for pair in itertools.pairwise(edges)]


class Group:
    """The work for one group of channels. `y` is the output, or its gradient."""

    def __init__(self, x: Array, w: Array, y: Array, plan: ConvPlan, index: int) -> None:
        self.x, self.w, self.y, self.plan = x, w, y.reshape(*y.shape[:-2], -1, len(w)), plan
        inputs, outputs = plan.problem.inputs, plan.problem.outputs
        self.inputs, self.first_input = slice(0, inputs), index * inputs  # w counts them from 0 in every group
        self.outputs = slice(index * outputs, (index + 1) * outputs)
        self.tiles = slice(0, len(x) * math.prod(plan.input.tiles))

    def forward(self) -> None:
        (self._forward_by_channels if self.plan.blocks.by_channels else self._forward_by_tiles)()

    def backward(self, gx: Array | None, gw: Array | None) -> None:
        """Add this group's share to `gx`, and write its part of `gw`."""
        (self._backward_by_channels if self.plan.blocks.by_channels else self._backward_by_tiles)(gx, gw)

    def _forward_by_tiles(self) -> None:
        filters = expand_filters(self.w, self.plan.filter, self.outputs, self.inputs, by_output=False)

        def work(share: slice) -> None:
            for tiles in self._tile_blocks(share):
                self._write_outputs(self._input_tiles(tiles, self.inputs), filters, tiles, self.outputs)

        parallel(self.tiles.stop, self.plan.cycles, work)

    def _forward_by_channels(self) -> None:
        def work(tiles: slice, inputs: Stack, outputs: slice) -> None:
            filters = expand_filters(self.w, self.plan.filter, outputs, self.inputs, by_output=False)
            self._write_outputs(inputs, filters, tiles, outputs)

        for tiles in self._tile_blocks(self.tiles):
            inputs = self._shared_tiles(self.x, self.plan.input, tiles, _shift(self.inputs, self.first_input))
            self._for_channel_blocks(self.outputs, functools.partial(work, tiles, inputs))

    def _backward_by_tiles(self, gx: Array | None, gw: Array | None) -> None:
        plan, unit = self.plan, 1
        if gx is not None:
            filters = expand_filters(self.w, plan.filter, self.outputs, self.inputs, by_output=True)
            unit = math.prod(plan.input.tiles)  # the tiles of one sample overlap, so one thread must add them up
        parts = [slice(s.start * unit, s.stop * unit) for s in shares(self.tiles.stop // unit, 2 * plan.cycles)]
        totals = [self._filter_gradient(f"total {i}", self.inputs) for i in range(len(parts))]

        def work(part: int) -> None:
            for i, tiles in enumerate(self._tile_blocks(parts[part])):
                outputs = self._stack("outputs", _length(tiles), _length(self.outputs))
                expand(self.y, plan.output, tiles, self.outputs, outputs)
                if gw is not None:
                    multiply(totals[part], outputs, self._input_tiles(tiles, self.inputs), True, i > 0)
                if gx is not None:
                    self._add_input_gradient(gx, outputs, filters, tiles, self.inputs)

        each(work, range(len(parts)))
        if gw is not None:
            contract_filters(gw, plan.filter, self.outputs, self.inputs, add_into_first(totals), WRITE)

    def _backward_by_channels(self, gx: Array | None, gw: Array | None) -> None:
        def work(tiles: slice, outputs: Stack, inputs: slice) -> None:
            if gw is not None:
                total = self._filter_gradient("filters", inputs)
                multiply(total, outputs, self._input_tiles(tiles, inputs), True, False)
                contract_filters(gw, self.plan.filter, self.outputs, inputs, total, ADD if tiles.start else WRITE)
            if gx is not None:
                filters = expand_filters(self.w, self.plan.filter, self.outputs, inputs, by_output=True)
                self._add_input_gradient(gx, outputs, filters, tiles, inputs)

        for tiles in self._tile_blocks(self.tiles):
            outputs = self._shared_tiles(self.y, self.plan.output, tiles, self.outputs)
            self._for_channel_blocks(self.inputs, functools.partial(work, tiles, outputs))

    def _tile_blocks(self, tiles: slice) -> list[slice]:
        return _cut(tiles, self.plan.blocks.tiles, ROWS)

    def _for_channel_blocks(self, channels: slice, work: Callable[[slice], object]) -> None:
        blocks = _cut(channels, min(self.plan.blocks.channels, _length(channels) // thread_count() or 1), LINE)
        parallel(len(blocks), self.plan.cycles, lambda share: [work(block) for block in blocks[share]])

    def _stack(self, name: str, rows: int, columns: int) -> Stack:
        return new_stack(name, self.plan.filter.points, rows, columns, self.x.dtype)

    def _filter_gradient(self, name: str, inputs: slice) -> Stack:
        return self._stack(name, _length(self.outputs), self.plan.filter.phases * _length(inputs))

    def _input_tiles(self, tiles: slice, inputs: slice) -> Stack:
        stack = self._stack("inputs", _length(tiles), self.plan.filter.phases * _length(inputs))
        expand(self.x, self.plan.input, tiles, _shift(inputs, self.first_input), stack)
        return stack

    def _shared_tiles(self, image: Array, tiling: Tiling, tiles: slice, channels: slice) -> Stack:
        stack = self._stack("shared", _length(tiles), tiling.phases * _length(channels))

        def work(rows: slice) -> None:
            expand(image, tiling, _shift(rows, tiles.start), channels, stack, rows.start)

        parallel(stack.rows, 2 * stack.data.size, work)
        return stack

    def _write_outputs(self, inputs: Stack, filters: Stack, tiles: slice, outputs: slice) -> None:
        product = self._stack("outputs", inputs.rows, filters.columns)
        multiply(product, inputs, filters, False, False)
        contract(self.y, self.plan.output, tiles, outputs, product, WRITE)

    def _add_input_gradient(self, gx: Array, outputs: Stack, filters: Stack, tiles: slice, inputs: slice) -> None:
        product = self._stack("inputs", outputs.rows, filters.columns)
        multiply(product, outputs, filters, False, False)
        contract(gx, self.plan.input, tiles, _shift(inputs, self.first_input), product, ADD)
