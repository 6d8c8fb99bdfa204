"""An ONNX graph in the making, for a batch of any size."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, helper

from stair.prediction.export.tracing import Shape


class CannotExport(Exception):
    """The message follows "it"."""


class Value(NamedTuple):
    """A tensor of the graph, and a transposition of it that is put off: most are undone by the next layer."""

    name: str
    axes: Shape | None = None


class Graph:
    def __init__(self, first_input: str) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, NDArray[Any]] = {}
        self._first_input = first_input
        self._names: dict[int, str] = {}  # of constants, by the array's identity

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        """An input is a Value, an array, a float, or a list of integers."""
        return self.add_several(operator, 1, *inputs, **attributes)[0]

    def add_several(self, operator: str, count: int, *inputs: Any, **attributes: Any) -> list[Value]:
        names = [self._name(each) for each in inputs]
        outputs = [f"{operator}_{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return [Value(name) for name in outputs]

    def elementwise(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        """`add`, for an operator to which the order of axes makes no difference."""
        orders = {each.axes if isinstance(each, Value) else None for each in inputs if not isinstance(each, float)}
        if len(orders) > 1:
            return self.add(operator, *inputs, **attributes)
        plain = (Value(each.name) if isinstance(each, Value) else each for each in inputs)
        return self.add(operator, *plain, **attributes)._replace(axes=orders.pop())

    def transpose(self, x: Value | NDArray[Any], axes: Sequence[int]) -> Value:
        name, before = x if isinstance(x, Value) else Value(self._name(x))
        after = tuple((before or range(len(axes)))[axis] for axis in axes)
        return Value(name, None if after == tuple(range(len(axes))) else after)

    def shape(self, fixed: Sequence[int], per_sample: Sequence[int]) -> Value | list[int]:
        """The shape `fixed + per_sample * batch`."""
        if not any(per_sample):
            return list(fixed)
        batch = self.add("Shape", Value(self._first_input), end=1)
        return self.add("Add", self.add("Mul", batch, list(per_sample)), list(fixed))

    def name_output(self, name: str, value: Value) -> None:
        self.nodes.append(helper.make_node("Identity", [self._name(value)], [name]))

    def is_like(self, other: "Graph") -> bool:
        pairs = zip(self.constants.values(), other.constants.values(), strict=True)
        return self.nodes == other.nodes and all(a is b or np.array_equal(a, b, equal_nan=True) for a, b in pairs)

    def _name(self, x: Any) -> str:
        if isinstance(x, Value):
            return x.name if x.axes is None else self.add("Transpose", Value(x.name), perm=x.axes).name
        array = x if isinstance(x, np.ndarray) else np.array(x, np.float32 if isinstance(x, float) else np.int64)
        name = self._names.setdefault(id(array), f"constant_{len(self.constants)}")
        self.constants[name] = array
        return name
