"""The innermost loops, as Numba intrinsics over LLVM's vector types, which it maps to any processor's registers.

The convolution multiplies thousands of small matrices where they lie. BLAS would copy each one first, and a loop
left to the compiler does not keep its sums in registers.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

VECTOR_BYTES = 64 if binding.get_host_cpu_features().get("avx512f") else 32
ROWS = 6  # 6 x 2 vectors of sums, 2 of B and 1 of A fill AVX2's 16 registers


@intrinsic
def at(_: Any, base: Any, offset: Any) -> Any:
    """A pointer `offset` elements past a pointer or the start of an array. Indexing it checks nothing."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(base)(context, builder, args[0]).data if isinstance(base, types.Array) else args[0]
        return builder.gep(start, [args[1]])

    return types.CPointer(base.dtype)(base, types.intp), build


class _Emitter:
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

    def broadcast(self, pointer: Any, offset: Any, lanes: int) -> Any:
        one = self.load(pointer, offset, 1)
        return self.builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(cgutils.int32_t, lanes), None))

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        name = f"llvm.fmuladd.v{a.type.count}f{self.bits}"
        function = cgutils.get_or_insert_function(self.builder.module, ir.FunctionType(a.type, [a.type] * 3), name)
        return self.builder.call(function, [a, b, c])

    def counter(self) -> Any:
        return cgutils.alloca_once_value(self.builder, cgutils.intp_t(0))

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
def multiply_rows(_: Any, c: Any, a: Any, b: Any, shape: Any, strides: Any, accumulate: Any) -> Any:
    """C (+)= A B through pointers, for `shape` (m, k, n) with m <= ROWS and n a whole number of vectors.

    `strides` are those of C's rows, A's rows, A's columns and B's rows, in elements.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit = _Emitter(context, builder, c.dtype)
        m, k, n = cgutils.unpack_tuple(builder, args[3])
        strides = cgutils.unpack_tuple(builder, args[4])
        for rows in range(1, ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", m, m.type(rows))):
                columns = emit.counter()
                for lanes in (2 * emit.lanes, emit.lanes):
                    with emit.steps(columns, lanes, n) as column:
                        c_block, b_block = builder.gep(args[0], [column]), builder.gep(args[2], [column])
                        _multiply_block(emit, c_block, args[1], b_block, (rows, k, lanes), strides, args[5])

    index = types.intp
    return types.void(c, a, b, types.UniTuple(index, 3), types.UniTuple(index, 4), types.boolean), build


def _multiply_block(emit: _Emitter, c: Any, a: Any, b: Any, shape: Any, strides: Any, accumulate: Any) -> None:
    builder, (rows, k, lanes), (c_row, a_row, a_column, b_row) = emit.builder, shape, strides
    sums = {cgutils.intp_t(row): cgutils.alloca_once_value(builder, emit.zeros(lanes)) for row in range(rows)}
    with emit.steps(emit.counter(), 1, k) as step:
        right = emit.load(b, builder.mul(step, b_row), lanes)
        column = builder.gep(a, [builder.mul(step, a_column)])
        for row, total in sums.items():
            left = emit.broadcast(column, builder.mul(row, a_row), lanes)
            builder.store(emit.multiply_add(left, right, builder.load(total)), total)
    with builder.if_then(accumulate):
        for row, total in sums.items():
            builder.store(builder.fadd(builder.load(total), emit.load(c, builder.mul(row, c_row), lanes)), total)
    for row, total in sums.items():
        emit.store(builder.load(total), c, builder.mul(row, c_row))


def _run(combine: Any) -> Any:
    """An intrinsic (target, source, n) that sets target[:n] piece by piece, without memcpy's cost on short runs."""

    @intrinsic
    def run(_: Any, target: Any, source: Any, n: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
            emit = _Emitter(context, builder, target.dtype)
            done = emit.counter()
            for lanes in (emit.lanes, emit.lanes // 2, 1):
                with emit.steps(done, lanes, args[2]) as i:
                    emit.store(combine(emit, emit.load(args[0], i, lanes), emit.load(args[1], i, lanes)), args[0], i)

        return types.void(target, source, types.intp), build

    return run


copy_run = _run(lambda emit, old, new: new)
add_run = _run(lambda emit, old, new: emit.builder.fadd(old, new))
clear_run = _run(lambda emit, old, new: emit.zeros(old.type.count))
