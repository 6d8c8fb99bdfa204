"""Applying Winograd's matrices along each axis of a tile, to many columns at once."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stair_core.nn.cpu import winograd
from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.simd import Emitter, at, inner_kernel
from stair_core.nn.cpu.threads import scratch

STRIP = 32  # columns that go through all the axes together

# (points, elements, transposed). Each is compiled to straight code, with its coefficients as constants.
MATRICES = [
    (points, elements, transposed)
    for points in range(3, winograd.MAX_POINTS + 1)
    for elements in range(2, points + 1)
    for transposed in (False, True)
]


class Transform(NamedTuple):
    """A pass for each axis that has more than one point. There may be none."""

    passes: Array  # for each: its place in MATRICES, rows, columns, and the points on the axes before and after it
    largest: int  # the most points at any stage


def make_transform(shapes: Sequence[tuple[int, int]], transposed: bool) -> Transform:
    """From elements to points, or back if `transposed`, given the (points, elements) of each axis."""
    points, elements = (list(side) for side in zip(*shapes, strict=True))
    targets, sizes = (elements, points) if transposed else (points, elements)
    largest = math.prod(points)
    # Shrinking the most first, and growing the most last, leaves the least work for the other passes.
    axes = sorted((axis for axis, shape in enumerate(shapes) if shape[0] > 1), key=lambda i: targets[i] / sizes[i])
    passes = []
    for axis in axes:
        index = MATRICES.index((*shapes[axis], transposed))
        passes.append((index, targets[axis], sizes[axis], math.prod(sizes[:axis]), math.prod(sizes[axis + 1 :])))
        sizes[axis] = targets[axis]
    return Transform(np.array(passes, np.intp).reshape(-1, 5), largest)


def strips_for(transform: Transform, dtype: np.dtype[Any]) -> Array:
    """The working space that `apply` needs."""
    return scratch("strips", 2 * transform.largest * STRIP, dtype)


@inner_kernel
def apply(transform: Transform, target: Array, source: Array, layout: tuple[int, int, int], strips: Array) -> None:
    """target = transform @ source, where `layout` is the stride from point to point in each, and their columns."""
    passes = transform.passes
    for start in range(0, layout[2], STRIP):
        width = min(STRIP, layout[2] - start)
        old, old_pitch = at(source, start), layout[1]
        for i in range(len(passes)):
            index, rows, columns, before, after = passes[i, 0], passes[i, 1], passes[i, 2], passes[i, 3], passes[i, 4]
            new, pitch = at(strips, i % 2 * transform.largest * STRIP), width
            if i == len(passes) - 1:
                new, pitch = at(target, start), layout[0]
            # Prefetch only what lies outside the strips.
            ahead = (2 * STRIP if i == len(passes) - 1 else 0, 2 * STRIP if i == 0 else 0)
            for j in range(before):
                out, into = at(new, j * rows * after * pitch), at(old, j * columns * after * old_pitch)
                _multiply_by(index, out, into, (after, width, pitch, old_pitch, *ahead))
            old, old_pitch = new, pitch


@intrinsic
def _multiply_by(_: Any, index: Any, target: Any, source: Any, layout: Any) -> Any:
    """target[i, j, :] = sum of MATRICES[index][i, k] source[k, j, :].

    `layout` has those two lengths, then, for the target and the source, the stride of j and the distance to prefetch.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit, end = Emitter(context, builder, target.dtype), builder.append_basic_block("end")
        count, width, target_pitch, source_pitch, target_ahead, source_ahead = cgutils.unpack_tuple(builder, args[3])
        target_step, source_step = builder.mul(count, target_pitch), builder.mul(count, source_pitch)
        switch, zero = builder.switch(args[0], end), cgutils.intp_t(0)
        for i, (points, elements, transposed) in enumerate(MATRICES):
            builder.position_at_end(builder.append_basic_block("matrix"))
            switch.add_case(cgutils.intp_t(i), builder.block)
            butterflies, terms = winograd.factors(points, elements)
            first, second = (butterflies.T, terms.T) if transposed else (terms, butterflies)
            with emit.steps(emit.counter(), 1, count) as j, emit.steps(emit.counter(), emit.lanes, width) as column:
                into = builder.gep(args[2], [builder.add(builder.mul(j, source_pitch), column)])
                out = builder.gep(args[1], [builder.add(builder.mul(j, target_pitch), column)])
                rows = []
                for row in emit.walk(into, source_step, first.shape[1]):
                    rows.append(emit.load(row, zero, emit.lanes))
                    emit.prefetch(builder.gep(row, [source_ahead]))
                rows = [_combine(emit, weights, rows) for weights in first]
                for weights, row in zip(second, emit.walk(out, target_step, len(second)), strict=True):
                    emit.store(_combine(emit, weights, rows), row, zero)
                    emit.prefetch(builder.gep(row, [target_ahead]))
            builder.branch(end)
        builder.position_at_end(end)

    return types.void(types.intp, target, source, types.UniTuple(types.intp, 6)), build


def _combine(emit: Emitter, weights: Array, rows: list[Any]) -> Any:
    # LLVM turns weights of 1 and -1 into plain additions.
    terms = [(row.type([float(w)] * emit.lanes), row) for w, row in zip(weights, rows, strict=True) if w]
    total = emit.builder.fmul(*terms[0])
    for weight, row in terms[1:]:
        total = emit.multiply_add(weight, row, total)
    return total
