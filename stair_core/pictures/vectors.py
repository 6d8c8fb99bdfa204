"""Vectors of integers for Numba's intrinsics. LLVM spreads one of any length over the processor's registers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import ArrayLike

Value = Any  # of llvmlite


class Vectors:
    """Writes the body of an intrinsic. In `arguments`, an array is the address of its first element."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value).data if hasattr(kind, "ndim") else value
            for kind, value in zip(signature.args, args, strict=True)
        ]

    def _address(self, array: Value, at: Value | int, lanes: int) -> Value:
        element = self.builder.gep(array, [cgutils.intp_t(at) if isinstance(at, int) else at])
        return self.builder.bitcast(element, ir.VectorType(array.type.pointee, lanes).as_pointer())

    def load(self, array: Value, at: Value | int, lanes: int) -> Value:
        return self.builder.load(self._address(array, at, lanes), align=1)

    def store(self, array: Value, at: Value | int, vector: Value) -> None:
        self.builder.store(vector, self._address(array, at, vector.type.count), align=1)

    def plus(self, at: Value, steps: int, stride: Value | int = 1) -> Value:
        step = at.type(stride) if isinstance(stride, int) else stride
        return self.builder.add(at, self.builder.mul(step, at.type(steps)))

    def pick(self, lanes: ArrayLike, first: Value, second: Value = None) -> Value:
        """These lanes of one vector, or of two that are laid end to end."""
        order = np.ravel(lanes).tolist()
        return self.builder.shuffle_vector(first, second or first, ir.VectorType(cgutils.int32_t, len(order))(order))

    def join(self, first: Value, second: Value) -> Value:
        return self.pick(range(2 * first.type.count), first, second)

    def spread(self, number: Value | int, like: Value) -> Value:
        """The number in each lane."""
        if isinstance(number, int):
            return like.type([number] * like.type.count)
        one = self.builder.insert_element(like, self.builder.trunc(number, like.type.element), cgutils.int32_t(0))
        return self.pick([0] * like.type.count, one)

    def cast(self, vector: Value, bits: int, signed: bool = True) -> Value:
        widen = self.builder.sext if signed else self.builder.zext
        change = widen if bits > vector.type.element.width else self.builder.trunc
        return change(vector, ir.VectorType(ir.IntType(bits), vector.type.count))

    def clip(self, vector: Value, low: int, high: int) -> Value:
        for beyond, limit in (("<", self.spread(low, vector)), (">", self.spread(high, vector))):
            vector = self.builder.select(self.builder.icmp_signed(beyond, vector, limit), limit, vector)
        return vector

    def dot_pairs(self, first: Value, second: Value) -> Value:
        """Multiply 16-bit lanes, and add each two neighbours in 32 bits. On x86 that is one instruction."""
        products = self.builder.mul(self.cast(first, 32), self.cast(second, 32))
        return self.builder.add(*(self.pick(range(i, first.type.count, 2), products) for i in (0, 1)))
