"""OpenCV's bilinear filter for bytes, with its integers and its rounding.

OpenCV fetches the two sources of each value one by one. Here a shuffle takes those of four values from one load.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic
from numpy.typing import NDArray

from stair_core.jit import kernel
from stair_core.pictures.vectors import Value, Vectors

Array = NDArray[Any]

HAS_SHUFFLE = "+avx2" in (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
WINDOW, GROUP = 16, 4  # one load of so many bytes serves so many values
STEP = 16  # values in one vector
ONE = 2048  # as a weight
NO_BYTE = 0x80  # the shuffle gives a zero for it, which widens the byte before


class Plan(NamedTuple):
    rows: NDArray[np.intp]  # (height, 2): the two sources of each row
    row_weights: NDArray[np.int16]
    windows: NDArray[np.intp]  # the first byte of each group's window
    picks: NDArray[np.uint16]  # (values, 2): the two sources of each value of a row, in its window
    weights: NDArray[np.int16]


def _taps(old: int, new: int, clamp: bool) -> tuple[NDArray[np.intp], NDArray[np.int16]]:
    places = ((np.arange(new) + 0.5) * (1 / (new / old)) - 0.5).astype(np.float32)
    if clamp:
        places = places.clip(0, old - 1)
    before = np.floor(places)
    weights = np.stack([1 - (places - before), places - before], axis=1)
    return (before.astype(np.intp)[:, None] + (0, 1)).clip(0, old - 1), np.rint(weights * ONE).astype(np.int16)


def resize(out: NDArray[np.uint8], image: NDArray[np.uint8], flip: bool) -> bool:
    """Resize (H, W) or (H, W, C) into `out`, mirrored with `flip`. Returns False where the kernel does not apply."""
    channels = image.shape[2:]
    alike = out.dtype == image.dtype == np.uint8 and out.shape[2:] == channels
    if not (HAS_SHUFFLE and alike and image.size and out.strides[1:] == image.strides[1:] == (*channels, 1)):
        return False
    if plan := _plan(image.shape[:2], out.shape[:2], math.prod(channels), bool(flip)):
        _resize(out.reshape(len(out), -1), image.reshape(len(image), -1), *plan)
    return bool(plan)


@functools.lru_cache(maxsize=256)
def _plan(old: tuple[int, int], new: tuple[int, int], channels: int, flip: bool) -> Plan | None:
    """None if the picture is too narrow, or shrinks so much that the sources of a group do not fit one window."""
    if old[1] * channels < WINDOW or new[1] * channels < STEP:
        return None
    columns, weights = (taps[:: -1 if flip else 1] for taps in _taps(old[1], new[1], clamp=True))
    values = np.minimum(np.arange(-(-new[1] * channels // STEP) * STEP), new[1] * channels - 1)
    sources = (columns[values // channels] * channels + values[:, None] % channels).reshape(-1, 2 * GROUP)
    windows = np.minimum(sources.min(axis=1), old[1] * channels - WINDOW)
    picks = sources - windows[:, None]
    if picks.max() >= WINDOW:
        return None
    picks = (picks | NO_BYTE << 8).astype(np.uint16)
    return Plan(*_taps(old[0], new[0], clamp=False), windows, picks, weights[values // channels])


@kernel
def _resize(
    out: Array, image: Array, rows: Array, row_weights: Array, windows: Array, picks: Array, weights: Array
) -> None:
    """`out` and `image` are (height, width * channels), with no gaps in a row. The rest is their Plan."""
    length = len(weights)
    lines, held = np.empty(2 * length, np.int16), np.full(2, -1)  # the last even and odd rows, resized across
    for y in range(len(out)):
        for row in rows[y]:
            if held[row % 2] != row:
                held[row % 2] = row
                for x in range(0, length, STEP):
                    _across(lines, row % 2 * length + x, image, row * image.strides[0], x, windows, picks, weights)
        upper, lower, target = rows[y, 0] % 2 * length, rows[y, 1] % 2 * length, y * out.strides[0]
        upper_weight, lower_weight = row_weights[y, 0], row_weights[y, 1]
        for start in range(0, length, STEP):
            x = min(start, out.shape[1] - STEP)
            _down(out, target + x, lines, upper + x, lower + x, upper_weight, lower_weight)


@intrinsic
def _across(_: Any, line: Any, to: Any, image: Any, row: Any, x: Any, windows: Any, picks: Any, weights: Any) -> Any:
    def build(context: Any, builder: Any, *call: Any) -> None:
        emit = Vectors(context, builder, *call)
        line, to, image, row, x, windows, picks, weights = emit.arguments
        pairs, first = builder.add(x, x), builder.udiv(x, x.type(GROUP))

        def half(i: int) -> Value:
            starts = (builder.load(builder.gep(windows, [emit.plus(first, 2 * i + j)])) for j in range(2))
            loaded = emit.join(*(emit.load(image, builder.add(row, start), WINDOW) for start in starts))
            kind = ir.FunctionType(loaded.type, [loaded.type] * 2)
            shuffle = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pshuf.b")
            order = builder.bitcast(emit.load(picks, emit.plus(pairs, STEP * i), STEP), loaded.type)
            sources = builder.bitcast(builder.call(shuffle, [loaded, order]), ir.VectorType(ir.IntType(16), STEP))
            return emit.dot_pairs(sources, emit.load(weights, emit.plus(pairs, STEP * i), STEP))

        total = emit.join(half(0), half(1))
        emit.store(line, to, emit.cast(builder.ashr(total, emit.spread(4, total)), 16))

    return types.void(line, types.intp, image, types.intp, types.intp, windows, picks, weights), build


@intrinsic
def _down(_: Any, out: Any, to: Any, lines: Any, upper: Any, lower: Any, upper_weight: Any, lower_weight: Any) -> Any:
    def build(context: Any, builder: Any, *call: Any) -> None:
        emit = Vectors(context, builder, *call)
        out, to, lines, upper, lower, upper_weight, lower_weight = emit.arguments

        def share(at: Value, weight: Value) -> Value:
            line = emit.load(lines, at, STEP)
            product = builder.mul(emit.cast(line, 32), emit.cast(emit.spread(weight, line), 32))
            return emit.cast(builder.ashr(product, emit.spread(16, product)), 16)

        total = builder.add(share(upper, upper_weight), share(lower, lower_weight))
        two = emit.spread(2, total)
        emit.store(out, to, emit.cast(builder.ashr(builder.add(total, two), two), 8))

    return types.void(out, types.intp, lines, types.intp, types.intp, types.int16, types.int16), build
