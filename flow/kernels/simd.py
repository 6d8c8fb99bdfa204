"""The primitives of `pixel` for Numba, on as many neighbouring pixels as the processor's vectors hold.

Numba gains a vector of float32, which mixes with plain numbers and never widens. So the same source that describes
one pixel compiles to vector code, whatever an automatic vectoriser would have made of its borders and gathers.
The lanes past the end of a row hold arbitrary values.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from flow.kernels import pixel
from flow.kernels.pixel import LANES, At, Planes

Value = Any  # of llvmlite

INT, INDEX, FLOAT = ir.IntType(32), ir.IntType(64), ir.FloatType()
FLOATS, INTS, HALF = ir.VectorType(FLOAT, LANES), ir.VectorType(INT, LANES), ir.VectorType(FLOAT, LANES // 2)
FOUR = ir.VectorType(FLOAT, 4)
IOTA = ir.Constant(INTS, list(range(LANES)))
CONTRACT = ("contract",)  # a * b + c may be fused; nothing is reordered


class LanesType(types.Type):
    pass


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, FLOATS if kind == Vector else ir.VectorType(ir.IntType(1), LANES))


Vector, Mask = LanesType("flow.Vector"), LanesType("flow.Mask")


def total(a: float) -> float:
    """The sum of the lanes."""
    raise NotImplementedError("only in compiled code")


def store_split(planes: Planes, channel: int, at: At, value: float) -> None:
    """Store the even lanes from `at` on, and the odd ones in the row below."""
    raise NotImplementedError("only in compiled code")


def load_split(planes: Planes, channel: int, at: At) -> float:
    raise NotImplementedError("only in compiled code")


class Emitter(ir.IRBuilder):
    """A builder that goes on where Numba's has got to."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        super().__init__(builder.block)
        self.context = context

    def argument(self, kind: Any, value: Value) -> Value:
        if isinstance(kind, types.Array):
            return self.context.make_array(kind)(self.context, self, value)
        if isinstance(kind, types.BaseTuple):
            return [self.argument(*item) for item in zip(kind, cgutils.unpack_tuple(self, value), strict=True)]
        return self.context.cast(self, value, kind, types.int64) if isinstance(kind, types.Integer) else value

    def shuffle(self, a: Value, b: Value, lanes: Sequence[int]) -> Value:
        return self.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT, len(lanes)), list(lanes)))

    def shuffle_fours(self, a: Value, b: Value, lanes: Sequence[int]) -> Value:
        """The same shuffle in each group of four lanes, where 0 to 3 are `a`'s and 4 to 7 are `b`'s."""
        return self.shuffle(a, b, [group + i % 4 + i // 4 * LANES for group in range(0, LANES, 4) for i in lanes])

    def join(self, parts: Sequence[Value]) -> Value:
        if len(parts) == 1:
            return parts[0]
        a, b = self.join(parts[: len(parts) // 2]), self.join(parts[len(parts) // 2 :])
        return self.shuffle(a, b, range(2 * a.type.count))

    def splat(self, a: Value) -> Value:
        one = self.insert_element(ir.VectorType(a.type, LANES)(ir.Undefined), a, INT(0))
        return self.shuffle(one, one, [0] * LANES)

    def real(self, a: Value) -> Value:
        if a.type == FLOATS:
            return a
        return self.splat(self.sitofp(a, FLOAT) if a.type == INDEX else self.fptrunc(a, FLOAT))

    def ints(self, a: Value) -> Value:
        return self.splat(self.trunc(a, INT))

    def intrinsic(self, name: str, a: Value) -> Value:
        kind = ir.FunctionType(FLOATS, [FLOATS])
        return self.call(cgutils.get_or_insert_function(self.module, kind, f"llvm.{name}.v{LANES}f32"), [a])

    def pointer(self, planes: Any, channel: Value, at: Sequence[Value], kind: ir.Type = FLOATS) -> Value:
        offset = self.mul(at[2], INDEX(4))
        for axis, index in enumerate((at[0], channel, at[1])):
            offset = self.add(offset, self.mul(index, self.extract_value(planes.strides, axis)))
        return self.bitcast(self.gep(self.bitcast(planes.data, cgutils.voidptr_t), [offset]), kind.as_pointer())

    def read(self, planes: Any, channel: Value, at: Sequence[Value], kind: ir.Type = FLOATS) -> Value:
        return self.load(self.pointer(planes, channel, at, kind), align=4, typ=kind)

    def write(self, planes: Any, channel: Value, at: Sequence[Value], value: Value) -> None:
        self.store(value, self.pointer(planes, channel, at, value.type), align=4)


def define(function: Any, result: Any, emit: Callable[..., Value], only_for: LanesType | None = None) -> None:
    """Teach Numba `function`; with `only_for`, just for the calls that have an argument of that type."""

    @infer_global(function)
    class Template(AbstractTemplate):
        def generic(self, args: tuple[Any, ...], keywords: Any) -> Any:
            return result(*args) if only_for is None or only_for in args else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
        emitter = Emitter(context, builder)
        value = emit(emitter, *map(emitter.argument, signature.args, args))
        builder.position_at_end(builder.block)
        if isinstance(value, list):
            return context.make_tuple(builder, result, value)
        return context.get_dummy_value() if value is None else value

    patterns = [(LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)]
    for pattern in patterns if only_for else [(types.VarArg(types.Any),)]:
        lower_builtin(function, *pattern)(lower)


def arithmetic(name: str) -> Callable[..., Value]:
    return lambda e, a, b: getattr(e, name)(e.real(a), e.real(b), flags=CONTRACT)


def comparison(symbol: str) -> Callable[..., Value]:
    return lambda e, a, b: e.fcmp_ordered(symbol, e.real(a), e.real(b))


def emit_near(e: Emitter, planes: Any, channel: Value, at: Sequence[Value], dy: Value, dx: Value) -> Value:
    height, width = e.extract_value(planes.shape, 2), e.extract_value(planes.shape, 3)
    y, x, zero = e.add(at[1], dy), e.add(at[2], dx), INDEX(0)
    y = e.select(e.icmp_signed("<", y, zero), zero, y)
    y = e.select(e.icmp_signed("<", y, height), y, e.sub(height, INDEX(1)))
    columns, last = e.add(e.ints(x), IOTA), e.sub(width, INDEX(1))
    values = e.read(planes, channel, (at[0], y, x))
    # dx is a constant once this is inlined, so a border that cannot be crossed costs nothing.
    for needed, crossed, border in (("<", "<", zero), ("!=", ">", last)):
        repeated = e.splat(e.read(planes, channel, (at[0], y, border), FLOAT))
        repeated = e.select(e.icmp_signed(crossed, columns, e.ints(border)), repeated, values)
        values = e.select(e.icmp_signed(needed, dx, zero), repeated, values)
    return values


def emit_taps(e: Emitter, planes: Any, item: Value, channel: Value, y: Value, x: Value, dy: Value) -> list[Value]:
    """One short load for each lane and a transposition, which is several times quicker than four gathers."""
    pitch = e.ints(e.ashr(e.extract_value(planes.strides, 2), INDEX(2)))
    offsets = e.add(e.mul(e.fptosi(y, INTS), pitch), e.fptosi(x, INTS))
    runs = [
        e.read(planes, channel, (item, dy, e.zext(e.extract_element(offsets, INT(lane)), INDEX)), FOUR)
        for lane in range(LANES)
    ]
    a, b, c, d = (e.join(runs[lane::4]) for lane in range(4))
    zipped = [(e.shuffle_fours(a, b, half), e.shuffle_fours(c, d, half)) for half in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [e.shuffle_fours(*pair, quarter) for pair in zipped for quarter in ((0, 1, 4, 5), (2, 3, 6, 7))]


def emit_total(e: Emitter, a: Value) -> Value:
    for halving in range(1, LANES.bit_length()):
        a = e.fadd(a, e.shuffle(a, a, [lane ^ (LANES >> halving) for lane in range(LANES)]))
    return e.extract_element(a, INT(0))


def emit_store_split(e: Emitter, planes: Any, channel: Value, at: Sequence[Value], a: Value) -> None:
    e.write(planes, channel, at, e.shuffle(a, a, range(0, LANES, 2)))
    e.write(planes, channel, (at[0], e.add(at[1], INDEX(1)), at[2]), e.shuffle(a, a, range(1, LANES, 2)))


def emit_load_split(e: Emitter, planes: Any, channel: Value, at: Sequence[Value]) -> Value:
    even, odd = (e.read(planes, channel, (at[0], y, at[2]), HALF) for y in (at[1], e.add(at[1], INDEX(1))))
    return e.shuffle(even, odd, [lane // 2 + lane % 2 * (LANES // 2) for lane in range(LANES)])


define(operator.add, Vector, arithmetic("fadd"), Vector)
define(operator.sub, Vector, arithmetic("fsub"), Vector)
define(operator.mul, Vector, arithmetic("fmul"), Vector)
define(operator.truediv, Vector, arithmetic("fdiv"), Vector)
define(operator.lt, Mask, comparison("<"), Vector)
define(operator.gt, Mask, comparison(">"), Vector)
define(operator.and_, Mask, Emitter.and_, Mask)
define(pixel.sqrt, Vector, lambda e, a: e.intrinsic("sqrt", a))
define(pixel.floor, Vector, lambda e, a: e.intrinsic("floor", a))
define(pixel.minimum, Vector, lambda e, a, b: e.select(e.fcmp_ordered("<", a, b), a, b))
define(pixel.maximum, Vector, lambda e, a, b: e.select(e.fcmp_ordered(">", a, b), a, b))
define(pixel.select, Vector, Emitter.select)
define(pixel.real, Vector, Emitter.real)
define(pixel.column, Vector, lambda e, x: e.sitofp(e.add(e.ints(x), IOTA), FLOATS))
define(pixel.my_rows, types.UniTuple(types.int64, 2), lambda e: [INDEX(0), INDEX(1)])
define(pixel.my_columns, types.UniTuple(types.int64, 2), lambda e: [INDEX(0), INDEX(LANES)])
define(pixel.extent, types.UniTuple(types.int64, 3), lambda e, a: [e.extract_value(a.shape, i) for i in (0, 2, 3)])
define(pixel.load, Vector, Emitter.read)
define(pixel.store, types.none, Emitter.write)
define(pixel.near, Vector, emit_near)
define(pixel.taps, types.UniTuple(Vector, 4), emit_taps)
define(total, types.float32, emit_total)
define(store_split, types.none, emit_store_split)
define(load_split, Vector, emit_load_split)
