"""From a function of Chainer variables to an ONNX model.

It is traced with batches of two sizes and of other values. What differs between the traces, but for the size of the
batch, was computed behind Chainer's back, and would be frozen into the file as a constant. That is refused.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from chainer.variable import VariableNode
from onnx import helper, numpy_helper

from stair.prediction.export.graph import CannotExport, Graph, Value
from stair.prediction.export.operators import OPERATORS, Call
from stair.prediction.export.tracing import Forward, Shape, Trace, trace

OPSET, IR_VERSION = 17, 8  # of 2022, so that older runtimes read it
KNOWN = ("chainer.", "stair_core.")  # a user's own function may have the name of one of these packages'
UNTRACEABLE = "computes on arrays outside Chainer's functions, or depends on the size of the batch"


def convert(forward: Forward, shapes: Mapping[str, Shape], name: str) -> onnx.ModelProto:
    """`forward` takes a float32 batch of each of `shapes`, and gives its outputs by name. Raises CannotExport."""
    two, three = trace(forward, shapes, 2), trace(forward, shapes, 3)  # a batch of one would hide broadcasts
    graph = _graph(two, three)
    if not graph.is_like(_graph(three, two)):
        raise CannotExport(UNTRACEABLE)
    if sum(array.nbytes for array in graph.constants.values()) > 0.99 * onnx.checker.MAXIMUM_PROTOBUF:
        raise CannotExport("has over 2 GB of weights, which is the limit of an ONNX file")
    inputs, outputs = (
        [
            helper.make_tensor_value_info(key, onnx.TensorProto.FLOAT, ["N", *node.shape[1:]])
            for key, node in nodes.items()
        ]
        for nodes in (two.inputs, two.outputs)
    )
    model = helper.make_model(
        helper.make_graph(graph.nodes, name, inputs, outputs),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="stair-actions",
    )
    model.graph.initializer.extend(numpy_helper.from_array(array, key) for key, array in graph.constants.items())
    return model


def _graph(traced: Trace, other: Trace) -> Graph:
    """The graph of `traced`. The other trace shows which sizes follow the batch."""
    if [type(step.function) for step in traced.steps] != [type(step.function) for step in other.steps]:
        raise CannotExport(UNTRACEABLE)
    graph = Graph(next(iter(traced.inputs)))
    values: dict[VariableNode | None, Value] = {node: Value(name) for name, node in traced.inputs.items()}

    def growth(ours: Any, theirs: Any) -> Shape:
        if len(ours.shape) != len(theirs.shape):
            raise CannotExport(UNTRACEABLE)
        return tuple((b - a) // (other.batch - traced.batch) for a, b in zip(ours.shape, theirs.shape, strict=True))

    def source(ours: Any, theirs: Any) -> Any:
        if isinstance(ours, VariableNode):
            return values[ours]
        if any(more := growth(ours, theirs)) and (ours == ours.flat[0]).all():  # such as an LSTM's first state
            shape = graph.shape(np.subtract(ours.shape, np.multiply(more, traced.batch)).tolist(), more)
            return graph.add("Expand", np.array(ours.flat[0]), shape)
        return ours

    for step, twin in zip(traced.steps, other.steps, strict=True):
        function = step.function
        if not (operator := OPERATORS.get(type(function).__name__)) or not function.__module__.startswith(KNOWN):
            raise CannotExport(f"uses the function {function.label}, for which there is no ONNX operator here")
        result, its_twin = (next(node for node in each.outputs if node) for each in (step, twin))
        inputs, shapes = list(map(source, step.inputs, twin.inputs)), [each.shape for each in step.inputs]
        call = Call(function, inputs, shapes, result.shape, growth(result, its_twin), traced.batch, len(step.outputs))
        made = operator(graph, call)
        values.update(zip(step.outputs, made if isinstance(made, list) else [made], strict=True))
    for name, node in traced.outputs.items():
        if node not in values:
            raise CannotExport(UNTRACEABLE)
        graph.name_output(name, values[node])
    return graph
