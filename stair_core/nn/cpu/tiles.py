"""Moving between images and stacks of transformed tiles: one matrix for each point, with one row for each tile."""

from typing import Any, NamedTuple

from stair_core.nn.cpu.arrays import Array, as_volume
from stair_core.nn.cpu.matrices import (
    STRIP,
    Pointer,
    Stack,
    Transform,
    Triple,
    apply,
    inner_kernel,
    new_stack,
    strips_for,
)
from stair_core.nn.cpu.simd import add_run, at, clear_run, copy_run

READ, WRITE, ADD = range(3)


class Tiling(NamedTuple):
    """How images (N, Z, Y, X, C) are cut into tiles, which are numbered through the batch.

    On each axis, phase f of element j of tile t is the pixel t * step - pad + j * phases + f; zero if outside.
    A tile's row holds (phases..., channels).
    """

    tiles: Triple
    step: Triple
    pad: Triple
    elements: Triple
    phases: Triple
    transform: Transform  # from elements to points
    adjoint: Transform


def expand(image: Array, tiling: Tiling, tiles: slice, channels: slice, stack: Stack, row: int = 0) -> None:
    """Put transformed tiles into `stack`, from `row` on."""
    _run(image, tiling, tiling.transform, tiles, channels, stack, row, READ)


def contract(image: Array, tiling: Tiling, tiles: slice, channels: slice, stack: Stack, mode: int) -> None:
    """The adjoint of `expand`. The mode is WRITE, or ADD where tiles overlap."""
    _run(image, tiling, tiling.adjoint, tiles, channels, stack, 0, mode)


def _run(
    image: Array, tiling: Tiling, transform: Transform, tiles: slice, channels: slice, stack: Stack, row: int, mode: int
) -> None:
    # Narrow tiles go through the transform several at a time.
    count, together = tiling.elements[0] * tiling.elements[1] * tiling.elements[2], max(1, STRIP // stack.pitch)
    raw = new_stack("raw", count, together, stack.columns, image.dtype)
    span = (tiles.start, tiles.stop, channels.start, channels.stop)
    _convert(as_volume(image), tiling[:5], transform, span, stack, row, raw, strips_for(transform), mode)


@inner_kernel
def _convert(
    image: Array,
    grid: Any,
    transform: Transform,
    span: Any,
    stack: Stack,
    row: int,
    raw: Stack,
    strips: Array,
    mode: int,
) -> None:
    first, last, channel, width = span[0], span[1], span[2], span[3] - span[2]
    direct = len(transform.passes) == 0
    for start in range(first, last, raw.rows):
        count = min(raw.rows, last - start)
        points = at(stack.data, (row + start - first) * stack.pitch)
        elements = points if direct else at(raw.data, 0)
        columns = (count - 1) * stack.pitch + stack.padded
        if mode != READ and not direct:
            apply(transform, elements, points, (raw.plane, stack.plane, columns), strips)
        for i in range(count):
            _move_tile(image, grid, start + i, channel, width, at(elements, i * stack.pitch), raw.plane, mode)
        if mode == READ and not direct:
            apply(transform, points, elements, (stack.plane, raw.plane, columns), strips)


@inner_kernel
def _move_tile(
    image: Array, grid: Any, tile: int, channel: int, width: int, row: Pointer, plane: int, mode: int
) -> None:
    tiles, step, pad, (nz, ny, nx), (fz, fy, fx) = grid
    _, depth, height, length, channels = image.shape
    tile, tx = divmod(tile, tiles[2])
    tile, ty = divmod(tile, tiles[1])
    sample, tz = divmod(tile, tiles[0])
    z0, y0, x0 = tz * step[0] - pad[0], ty * step[1] - pad[1], tx * step[2] - pad[2]
    # With all the channels and no padding, the phases along x are one run of memory.
    merged = width == channels and x0 >= 0 and x0 + nx * fx <= length
    pixels = fx if merged else 1
    for jz in range(nz):
        for pz in range(fz):
            z = z0 + jz * fz + pz
            for jy in range(ny):
                for py in range(fy):
                    y = y0 + jy * fy + py
                    limit = length if 0 <= z < depth and 0 <= y < height else 0
                    line = at(image, ((sample * depth + z) * height + y) * length * channels + channel)
                    cell = at(row, (jz * ny + jy) * nx * plane + (pz * fy + py) * fx * width)
                    for jx in range(nx):
                        px = 0
                        while px < fx:
                            x = x0 + jx * fx + px
                            pixel, value = at(line, x * channels), at(cell, jx * plane + px * width)
                            if not 0 <= x < limit:
                                if mode == READ:
                                    clear_run(value, value, pixels * width)
                            elif mode == READ:
                                copy_run(value, pixel, pixels * width)
                            elif mode == WRITE:
                                copy_run(pixel, value, pixels * width)
                            else:
                                add_run(pixel, value, pixels * width)
                            px += pixels
