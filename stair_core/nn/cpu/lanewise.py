"""The innermost loops of `narrow`.

A list is a pointer to rows of `Regions.pixels` or `.taps`, and their number. ROWS entries of the first list have their
sums in registers while the second list goes by. If it has fewer, its last entry is done again, to the same effect.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stair_core.nn.cpu.simd import ROWS, VECTORS, Emitter

index = cgutils.intp_t


@intrinsic
def write_pixel_sums(
    _: Any, out: Any, pitch: Any, values: Any, weights: Any, width: Any, pixels: Any, taps: Any
) -> Any:
    """out[target * pitch + (c ^ r)] = the sum of values[source + distance, c] * weights[tap, r, c] over taps and r."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit, (out, pitch, values, weights, width, pixels, taps) = (
            Emitter(context, builder, signature.args[0].dtype),
            args,
        )
        sources, targets = _first_entries(emit, values, pixels)
        places = [builder.gep(out, [builder.mul(target, pitch)]) for target in targets]
        for place in places:
            emit.prefetch(place)
            emit.prefetch(builder.gep(place, [index(emit.lanes - 1)]))
        totals = [cgutils.alloca_once_value(builder, emit.zeros(emit.lanes)) for _ in places]
        with emit.steps(emit.counter(), VECTORS, width) as r:

            def factors(tap: Any) -> list[Any]:
                own = _vector(emit, weights, builder.add(builder.mul(tap, width), r))
                return [emit.load(own, index(i * emit.lanes), emit.lanes) for i in range(VECTORS)]

            for total, sums in zip(totals, _sums(emit, sources, taps, factors), strict=True):
                for i in range(1, VECTORS):
                    sums[0] = builder.fadd(sums[0], _swapped(builder, sums[i], i))
                builder.store(builder.fadd(builder.load(total), _swapped_by(builder, sums[0], r)), total)
        for total, place in zip(totals, places, strict=True):
            emit.store(builder.load(total), place, index(0))

    return types.void(out, types.intp, values, weights, types.intp, pixels, taps), build


@intrinsic
def add_tap_sums(_: Any, out: Any, values: Any, gradients: Any, width: Any, taps: Any, pixels: Any) -> Any:
    """out[tap, r, c] += the sum of values[source + distance, c] * gradients[target, c ^ r] over the pixels."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit, (out, values, gradients, width, taps, pixels) = Emitter(context, builder, signature.args[0].dtype), args
        sources, numbers = _first_entries(emit, values, taps)
        for r in range(0, emit.lanes, VECTORS):  # unrolled, since only a constant swap is one instruction

            def factors(target: Any, r: int = r) -> list[Any]:
                gradient = emit.load(_vector(emit, gradients, target), index(0), emit.lanes)
                return [_swapped(builder, gradient, r + i) for i in range(VECTORS)]

            with builder.if_then(builder.icmp_signed("<", index(r), width)):
                results = []
                for tap, sums in zip(numbers, _sums(emit, sources, pixels, factors), strict=True):
                    own = _vector(emit, out, builder.add(builder.mul(tap, width), index(r)))
                    for i, total in enumerate(sums):
                        place = own, index(i * emit.lanes)
                        results.append((builder.fadd(emit.load(*place, emit.lanes), total), *place))
                for result in results:
                    emit.store(*result)

    return types.void(out, values, gradients, types.intp, taps, pixels), build


def _vector(emit: Emitter, pointer: Any, number: Any) -> Any:
    return emit.builder.gep(pointer, [emit.builder.mul(number, index(emit.lanes))])


def _entry(builder: Any, table: Any, row: Any) -> list[Any]:
    return [builder.load(builder.gep(table, [builder.add(builder.shl(row, index(1)), index(i))])) for i in (0, 1)]


def _first_entries(emit: Emitter, values: Any, entries: Any) -> tuple[list[Any], list[Any]]:
    """Their places in `values`, and their second numbers."""
    builder = emit.builder
    table, count = cgutils.unpack_tuple(builder, entries)
    last = builder.sub(count, index(1))
    rows = [
        _entry(builder, table, builder.select(builder.icmp_signed("<", index(i), count), index(i), last))
        for i in range(ROWS)
    ]
    return [emit.opaque(_vector(emit, values, row[0])) for row in rows], [row[1] for row in rows]


def _sums(emit: Emitter, sources: list[Any], entries: Any, factors: Callable[[Any], list[Any]]) -> list[list[Any]]:
    """ROWS x VECTORS sums over the entries: the value so far from each source, times each of the entry's factors."""
    builder = emit.builder
    table, count = cgutils.unpack_tuple(builder, entries)
    sums = [[cgutils.alloca_once_value(builder, emit.zeros(emit.lanes)) for _ in range(VECTORS)] for _ in sources]
    with emit.steps(emit.counter(), 1, count) as step:
        distance, number = _entry(builder, table, step)
        right = factors(number)
        for source, row in zip(sources, sums, strict=True):
            left = emit.load(_vector(emit, source, distance), index(0), emit.lanes)
            for total, factor in zip(row, right, strict=True):
                builder.store(emit.multiply_add(left, factor, builder.load(total)), total)
    return [[builder.load(total) for total in row] for row in sums]


def _swapped(builder: Any, vector: Any, r: int) -> Any:
    """Lane c goes to lane c ^ r."""
    count = vector.type.count
    order = ir.Constant(ir.VectorType(cgutils.int32_t, count), [c ^ r for c in range(count)])
    return builder.shuffle_vector(vector, vector, order)


def _swapped_by(builder: Any, vector: Any, r: Any) -> Any:
    """The same for a multiple of VECTORS that is known only at run time."""
    for bit in (1 << i for i in range(VECTORS.bit_length() - 1, vector.type.count.bit_length() - 1)):
        is_set = builder.icmp_signed("!=", builder.and_(r, index(bit)), index(0))
        vector = builder.select(is_set, _swapped(builder, vector, bit), vector)
    return vector
