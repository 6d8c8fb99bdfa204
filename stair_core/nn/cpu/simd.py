"""The innermost loops, as Numba intrinsics over LLVM's vector types, which it maps to any processor's registers.

The convolution multiplies thousands of small matrices where they lie. BLAS would copy each one first, and a loop
left to the compiler does not keep its sums in registers.
"""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stair_core.jit import VECTOR_BYTES, kernel

Pointer = Any

# A product keeps ROWS x VECTORS sums in registers, beside a row of B and one value of A. That is 15 of AVX2's 16
# registers, and 29 of AVX-512's 32. Arm also has 32, but each of our vectors takes two of them.
ROWS, VECTORS = 6, 4 if VECTOR_BYTES == 64 else 2
SQUARE = 8  # the side of the blocks that are transposed in registers
LINE = 16  # elements in a cache line, for float32


def inner_kernel(function: Any) -> Any:
    """A kernel that allocates nothing, so needs no reference counts: with threads, those are atomic and slow."""
    return kernel(function, _nrt=False)


@intrinsic
def at(_: Any, base: Any, offset: Any) -> Any:
    """A pointer `offset` elements past a pointer or the start of an array. Indexing it checks nothing."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(base)(context, builder, args[0]).data if isinstance(base, types.Array) else args[0]
        return builder.gep(start, [args[1]])

    return types.CPointer(base.dtype)(base, types.intp), build


class Emitter:
    """Loops and unaligned vector access for one element type."""

    def __init__(self, context: Any, builder: Any, dtype: Any) -> None:
        self.builder, self.element, self.bits = builder, context.get_value_type(dtype), dtype.bitwidth
        self.lanes = VECTOR_BYTES * 8 // self.bits

    def load(self, pointer: Any, offset: Any, lanes: int) -> Any:
        return self.builder.load(self._vector_at(pointer, offset, lanes), align=self.bits // 8)

    def store(self, value: Any, pointer: Any, offset: Any) -> None:
        self.builder.store(value, self._vector_at(pointer, offset, value.type.count), align=self.bits // 8)

    def _vector_at(self, pointer: Any, offset: Any, lanes: int) -> Any:
        vector = ir.VectorType(self.element, lanes)
        return self.builder.bitcast(self.builder.gep(pointer, [offset]), vector.as_pointer())

    def zeros(self, lanes: int) -> Any:
        return ir.Constant(ir.VectorType(self.element, lanes), None)

    def spread(self, one: Any, lanes: int) -> Any:
        """A vector of one element, repeated."""
        return self.builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(cgutils.int32_t, lanes), None))

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self._call(f"llvm.fmuladd.v{a.type.count}f{self.bits}", c.type, a, b, c)

    def multiply_add_pairs(self, a: Any, b: Any, c: Any) -> Any:
        """For one register each, of which a and b hold pairs of bf16. LLVM accepts those as int32."""
        pairs = (self.builder.bitcast(each, ir.VectorType(cgutils.int32_t, self.lanes)) for each in (a, b))
        return self._call("llvm.x86.avx512bf16.dpbf16ps.512", c.type, c, *pairs)

    def _call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def prefetch(self, pointer: Any) -> None:
        number, address = cgutils.int32_t, self.builder.bitcast(pointer, cgutils.voidptr_t)
        self._call("llvm.prefetch.p0", ir.VoidType(), address, number(0), number(3), number(1))

    def opaque(self, value: Any) -> Any:
        """`value`, with its origin hidden from the optimiser. It costs no instruction."""
        return self.builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], side_effect=False)

    def walk(self, pointer: Any, stride: Any, count: int) -> Iterator[Any]:
        """`count` pointers in one register. LLVM would keep each in its own, and run out."""
        for _ in range(count):
            pointer = self.opaque(pointer)
            yield pointer
            pointer = self.builder.gep(pointer, [stride])

    def counter(self, start: int = 0) -> Any:
        return cgutils.alloca_once_value(self.builder, cgutils.intp_t(start))

    @contextlib.contextmanager
    def steps(self, counter: Any, step: int, stop: Any) -> Iterator[Any]:
        """Loop while a whole step fits before `stop`, leaving `counter` where a loop of smaller steps can go on."""
        builder = self.builder
        test, body, end = (builder.append_basic_block(name) for name in ("test", "body", "end"))
        builder.branch(test)
        builder.position_at_end(test)
        index = builder.load(counter)
        after = builder.add(index, cgutils.intp_t(step), flags=["nsw"])
        builder.cbranch(builder.icmp_signed("<=", after, stop), body, end)
        builder.position_at_end(body)
        yield index
        builder.store(after, counter)
        builder.branch(test).set_metadata("llvm.loop", self._leave_alone())
        builder.position_at_end(end)

    def _leave_alone(self) -> Any:
        # These loops are often only a few steps long, so unrolling them costs time to run and to compile.
        module = self.builder.module
        loop = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = (loop, module.add_metadata(["llvm.loop.unroll.disable"]))
        return loop


@intrinsic
def multiply_rows(_: Any, c: Any, a: Any, b: Any, shape: Any, strides: Any, accumulate: Any, ahead: Any) -> Any:
    """C (+)= A B through pointers, for `shape` (m, k, n) with m <= ROWS and n a whole number of vectors.

    `strides` are those of C's rows, A's rows, A's columns and B's rows, in elements. `ahead` has pairs of a pointer and
    a number of bytes by which it advances with each step of the innermost loop, prefetching; it is returned advanced.
    If A and B are uint32, each element is a pair of bf16.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit = Emitter(context, builder, c.dtype)
        left, right = (builder.bitcast(pointer, args[0].type) for pointer in args[1:3])
        m, k, n = cgutils.unpack_tuple(builder, args[3])
        strides, streams = cgutils.unpack_tuple(builder, args[4]), cgutils.alloca_once_value(builder, args[6])
        for rows in range(1, ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", m, m.type(rows))):
                columns = emit.counter()
                for lanes in (emit.lanes * vectors for vectors in (4, 2, 1) if vectors <= VECTORS):
                    with emit.steps(columns, lanes, n) as column:
                        matrices = builder.gep(args[0], [column]), left, builder.gep(right, [column])
                        _multiply_block(emit, matrices, (rows, k, lanes), strides, args[5], streams, a != c)
        return builder.load(streams)

    return ahead(c, a, b, types.UniTuple(types.intp, 3), types.UniTuple(types.intp, 4), types.boolean, ahead), build


def _multiply_block(
    emit: Emitter, matrices: Any, shape: Any, strides: Any, accumulate: Any, streams: Any, in_pairs: bool
) -> None:
    builder, (c, a, b), (rows, k, width), (c_row, a_row, a_column, b_row) = emit.builder, matrices, shape, strides
    index, lanes = cgutils.intp_t, emit.lanes if in_pairs else width
    multiply_add, columns = emit.multiply_add_pairs if in_pairs else emit.multiply_add, range(0, width, lanes)
    places = itertools.product(range(rows), columns)
    sums = {place: cgutils.alloca_once_value(builder, emit.zeros(lanes)) for place in places}

    def in_c(row: int, column: int) -> Any:
        return builder.add(builder.mul(index(row), c_row), index(column))

    for place in itertools.product(range(rows), range(0, width, LINE)):
        emit.prefetch(builder.gep(c, [in_c(*place)]))
    with emit.steps(emit.counter(), 1, k) as step:
        for i in range(streams.allocated_type.count):
            pointer, advance = (cgutils.gep_inbounds(builder, streams, 0, i, field) for field in (0, 1))
            emit.prefetch(builder.load(pointer))
            later = builder.gep(builder.bitcast(builder.load(pointer), cgutils.voidptr_t), [builder.load(advance)])
            builder.store(builder.bitcast(later, pointer.type.pointee), pointer)
        right = {j: emit.load(b, builder.add(builder.mul(step, b_row), index(j)), lanes) for j in columns}
        column = builder.gep(a, [builder.mul(step, a_column)])
        for i in range(rows):
            left = emit.spread(emit.load(column, builder.mul(index(i), a_row), 1), lanes)
            for j in columns:
                builder.store(multiply_add(left, right[j], builder.load(sums[i, j])), sums[i, j])
    with builder.if_then(accumulate):
        for place, total in sums.items():
            builder.store(builder.fadd(builder.load(total), emit.load(c, in_c(*place), lanes)), total)
    for place, total in sums.items():
        emit.store(builder.load(total), c, in_c(*place))


@intrinsic
def copy_run(_: Any, target: Any, source: Any, n: Any) -> Any:
    """target[:n] = source[:n], without the cost of calling memcpy."""
    return types.void(target, source, types.intp), _run(lambda emit, old, new: new, repeatable=True)


@intrinsic
def clear_run(_: Any, target: Any, n: Any) -> Any:
    return types.void(target, types.intp), _run(lambda emit, old, new: emit.zeros(old.type.count), repeatable=True)


@intrinsic
def add_run(_: Any, target: Any, source: Any, n: Any) -> Any:
    return types.void(target, source, types.intp), _run(lambda emit, old, new: emit.builder.fadd(old, new), False)


def _run(combine: Any, repeatable: bool) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit, target, source, n = Emitter(context, builder, signature.args[0].dtype), args[0], args[-2], args[-1]
        done = emit.counter()

        def piece(i: Any, lanes: int) -> None:
            emit.store(combine(emit, emit.load(target, i, lanes), emit.load(source, i, lanes)), target, i)

        for lanes in (2 * emit.lanes, emit.lanes, emit.lanes // 2, 1):
            with emit.steps(done, lanes, n) as i:
                piece(emit.opaque(i), lanes)  # or LLVM would make this a call of memset
            if repeatable and lanes > 1:  # one more piece, overlapping the last, finishes the run
                with builder.if_then(builder.icmp_signed(">=", n, n.type(lanes))):
                    with builder.if_then(builder.icmp_signed("<", builder.load(done), n)):
                        piece(builder.sub(n, n.type(lanes)), lanes)
                    builder.store(n, done)

    return build


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Start to fetch a cache line. Any address is harmless."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        Emitter(context, builder, pointer.dtype).prefetch(args[0])

    return types.void(pointer), build


@intrinsic
def transpose(_: Any, even: Any, stride: Any, listed: Any, offsets: Any, to_listed: Any) -> Any:
    """Copy a SQUARE x SQUARE block, transposed, between the rows even[i * stride] and the rows listed[offsets[i]]."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit, index = Emitter(context, builder, even.dtype), cgutils.intp_t
        one = [(args[0], builder.mul(args[1], index(i))) for i in range(SQUARE)]
        other = [(args[2], builder.load(builder.gep(args[3], [index(i)]))) for i in range(SQUARE)]
        with builder.if_else(args[4]) as branches:
            for branch, (sources, targets) in zip(branches, ((one, other), (other, one)), strict=True):
                with branch:
                    rows = _transposed(builder, [emit.load(*source, SQUARE) for source in sources])
                    for row, target in zip(rows, targets, strict=True):
                        emit.store(row, *target)

    return types.void(even, types.intp, listed, offsets, types.boolean), build


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    # Swap the off-diagonal blocks of each size in turn.
    n, order = len(rows), ir.VectorType(cgutils.int32_t, len(rows))
    for size in (1 << bit for bit in reversed(range(n.bit_length() - 1))):
        upper = ir.Constant(order, [n + j - size if j & size else j for j in range(n)])
        lower = ir.Constant(order, [n + j if j & size else j + size for j in range(n)])
        rows = [builder.shuffle_vector(rows[i & ~size], rows[i | size], lower if i & size else upper) for i in range(n)]
    return rows
