"""Moving between images and stacks of transformed tiles: one matrix for each point, with one row for each tile."""

import functools
from typing import Any, NamedTuple

from stair_core.jit import kernel
from stair_core.nn.backend import Ints
from stair_core.nn.cpu.arrays import Array, as_volume
from stair_core.nn.cpu.matrices import Stack, new_stack
from stair_core.nn.cpu.simd import LINE, Pointer, add_run, at, clear_run, copy_run, inner_kernel, prefetch
from stair_core.nn.cpu.threads import scratch
from stair_core.nn.cpu.transforms import Transform, apply, strips_for

TOGETHER = 128  # narrow tiles go through the transform side by side, in about so many columns
READ, WRITE, ADD = range(3)


class Tiling(NamedTuple):
    """How images (N, Z, Y, X, C) are cut into tiles, which are numbered through the batch.

    Pixels outside the image count as zero. A tile has a row of (phases, channels) for each of its elements.
    """

    tiles: Ints
    step: Ints
    pixels: Array  # rows of z, y, x, element and phase, with a column for each pixel of the first tile
    run: int  # how many of these in a row have the same element, and neighbouring phases
    elements: int
    phases: int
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
    raw = new_stack("raw", tiling.elements, max(1, TOGETHER // stack.pitch), stack.columns, image.dtype)
    span = (tiles.start, tiles.stop, channels.start, channels.stop)
    runs = scratch("runs", 5 * tiling.pixels.shape[1], tiling.pixels.dtype).reshape(-1, 5)
    space = runs, strips_for(transform, image.dtype)
    _convert(as_volume(image), tiling[:4], transform, span, stack, row, raw, space, mode)


@inner_kernel
def _convert(
    image: Array, grid: Any, transform: Transform, span: Any, stack: Stack, row: int, raw: Stack, space: Any, mode: int
) -> None:
    (tiles, step, pixels, run), (runs, strips), (_, depth, height, length, channels) = grid, space, image.shape
    first, last, channel, width = span[0], span[1], span[2], span[3] - span[2]
    run = run if width == channels else 1  # pixels are contiguous only with all their channels
    count = pixels.shape[1] // run
    for i in range(count):
        z, y, x = pixels[0, i * run], pixels[1, i * run], pixels[2, i * run]
        runs[i, 0] = ((z * height + y) * length + x) * channels
        runs[i, 1] = pixels[3, i * run] * raw.plane + pixels[4, i * run] * width
        runs[i, 2], runs[i, 3], runs[i, 4] = z, y, x
    direct, sizes = len(transform.passes) == 0, (count, run, width, step[2] * channels)
    for start in range(first, last, raw.rows):
        together = min(raw.rows, last - start)
        points = stack.data[(row + start - first) * stack.pitch :]
        elements = points if direct else raw.data
        columns = (together - 1) * stack.pitch + stack.padded
        if mode != READ and not direct:
            apply(transform, elements, points, (raw.plane, stack.plane, columns), strips)
        for i in range(together):
            rest, x = divmod(start + i, tiles[2])
            rest, y = divmod(rest, tiles[1])
            sample, z = divmod(rest, tiles[0])
            z, y, x = z * step[0], y * step[1], x * step[2]
            corner = at(image, (((sample * depth + z) * height + y) * length + x) * channels + channel)
            bounds = (-z, depth - z, -y, height - y, -x, length - x)
            _move_tile(corner, at(elements, i * stack.pitch), at(runs, 0), sizes, bounds, mode)
        if mode == READ and not direct:
            apply(transform, points, elements, (stack.plane, raw.plane, columns), strips)


@inner_kernel
def _move_tile(corner: Pointer, row: Pointer, runs: Pointer, sizes: Ints, bounds: Ints, mode: int) -> None:
    """Each run has its offsets from `corner` and from `row`, and its z, y and x, which are valid within `bounds`."""
    (count, run, width, ahead), (z0, z1, y0, y1, x0, x1) = sizes, bounds
    last = at(runs, 5 * (count - 1))  # the first and last runs are opposite corners of the tile
    if runs[2] >= z0 and runs[3] >= y0 and runs[4] >= x0 and last[2] < z1 and last[3] < y1 and last[4] + run <= x1:
        for i in range(count):
            _move_run(at(corner, runs[5 * i]), at(row, runs[5 * i + 1]), run * width, ahead, mode)
        return
    for i in range(count):
        entry = at(runs, 5 * i)
        start, stop = max(x0 - entry[4], 0), min(x1 - entry[4], run)
        if not (z0 <= entry[2] < z1 and y0 <= entry[3] < y1):
            stop = 0
        if mode == READ and stop - start < run:
            clear_run(at(row, entry[1]), run * width)
        if start < stop:
            pixels, values = at(corner, entry[0] + start * width), at(row, entry[1] + start * width)
            _move_run(pixels, values, (stop - start) * width, ahead, mode)


@functools.partial(kernel, inline="always")
def _move_run(pixels: Pointer, values: Pointer, n: int, ahead: int, mode: int) -> None:
    """`ahead` leads to the same run of the next tile."""
    for i in range(0, n, LINE):
        prefetch(at(pixels, ahead + i))
    if mode == READ:
        copy_run(values, pixels, n)
    elif mode == WRITE:
        copy_run(pixels, values, n)
    else:
        add_run(pixels, values, n)
