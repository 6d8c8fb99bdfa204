"""What each of Chainer's functions is in ONNX (opset 17), by the name of its class."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from stair.prediction.export.graph import CannotExport, Graph, Value
from stair.prediction.export.tracing import Shape

END = 2**62  # of a slice


class Call(NamedTuple):
    function: Any
    inputs: list[Any]  # Values and arrays
    shapes: list[Shape]  # of the inputs, in the batch that was traced
    result: Shape  # of the first output that is used, likewise
    growth: Shape  # what each further sample adds to `result`
    batch: int
    n_outputs: int

    def result_shape(self, graph: Graph) -> Value | list[int]:
        return graph.shape(
            [n - self.batch * more for n, more in zip(self.result, self.growth, strict=True)], self.growth
        )


Operator = Callable[[Graph, Call], Value | list[Value]]
OPERATORS: dict[str, Operator] = {}


def operator(names: str) -> Callable[[Operator], Operator]:
    def register(convert: Operator) -> Operator:
        OPERATORS.update(dict.fromkeys(names.split(), convert))
        return convert

    return register


# The operator, and its inputs and attributes from the function `f` and its inputs `x`.
ELEMENTWISE: dict[str, tuple[str, Callable[..., Sequence[Any]]]] = {
    **{name: (name, lambda f, *x: x) for name in "Add Sub Mul Div Neg Exp Log Sqrt Tanh Sigmoid Erf Sin Cos".split()},  # noqa: SIM905
    "ReLU": ("Relu", lambda f, x: [x]),
    "Absolute": ("Abs", lambda f, x: [x]),
    "Maximum": ("Max", lambda f, *x: x),
    "Minimum": ("Min", lambda f, *x: x),
    "MultiAdd": ("Sum", lambda f, *x: x),
    "Square": ("Mul", lambda f, x: [x, x]),
    "AddConstant": ("Add", lambda f, x: [x, _number(f.value)]),
    "MulConstant": ("Mul", lambda f, x: [x, _number(f.value)]),
    "SubFromConstant": ("Sub", lambda f, x: [_number(f.value), x]),
    "DivFromConstant": ("Div", lambda f, x: [_number(f.value), x]),
    "PowVarConst": ("Pow", lambda f, x: [x, _number(f.value)]),
    "Clip": ("Clip", lambda f, x: [x, float(f.x_min), float(f.x_max)]),
    "ClippedReLU": ("Clip", lambda f, x: [x, 0.0, float(f.cap)]),
}


def _number(value: Any) -> Any:
    return float(value) if np.ndim(value) == 0 else np.asarray(value, np.float32)


@operator(" ".join(ELEMENTWISE))
def _elementwise(graph: Graph, call: Call) -> Value:
    name, inputs = ELEMENTWISE[type(call.function).__name__]
    add = graph.elementwise if len(set(map(len, call.shapes))) == 1 else graph.add
    return add(name, *inputs(call.function, *call.inputs))


@operator("LeakyReLU")
def _leaky_relu(graph: Graph, call: Call) -> Value:
    return graph.elementwise("LeakyRelu", *call.inputs, alpha=float(call.function.slope))


@operator("ELU")
def _elu(graph: Graph, call: Call) -> Value:
    return graph.elementwise("Elu", *call.inputs, alpha=float(call.function.alpha))


@operator("Cast")
def _cast(graph: Graph, call: Call) -> Value:
    return graph.elementwise("Cast", *call.inputs, to=helper.np_dtype_to_tensor_dtype(np.dtype(call.function.type)))


@operator("Softmax LogSoftmax")
def _softmax(graph: Graph, call: Call) -> Value:
    return graph.add(type(call.function).__name__, *call.inputs, axis=call.function.axis)


def _window(call: Call, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int]) -> dict[str, Any]:
    """Chainer's `cover_all` is more padding at the far end."""
    sides = zip(call.shapes[0][2:], call.result[2:], ksize, stride, pad, strict=True)
    return {"strides": stride, "pads": [*pad, *(max((out - 1) * s + k - n - p, p) for n, out, k, s, p in sides)]}


@operator("Convolution2DFunction ConvolutionND")
def _convolution(graph: Graph, call: Call) -> Value:
    f = call.function
    stride, pad, dilate = (
        (f.stride, f.pad, f.dilate) if hasattr(f, "ndim") else ((f.sy, f.sx), (f.ph, f.pw), (f.dy, f.dx))
    )
    reach = [(k - 1) * d + 1 for k, d in zip(call.shapes[1][2:], dilate, strict=True)]
    window = _window(call, reach, stride, pad)
    return graph.add("Conv", *call.inputs, kernel_shape=call.shapes[1][2:], dilations=dilate, group=f.groups, **window)


@operator("MaxPooling2D MaxPoolingND AveragePooling2D AveragePoolingND")
def _pooling(graph: Graph, call: Call) -> Value:
    f = call.function
    ksize, *rest = (f.ksize, f.stride, f.pad) if hasattr(f, "ndim") else ((f.kh, f.kw), (f.sy, f.sx), (f.ph, f.pw))
    window = {"kernel_shape": ksize, **_window(call, ksize, *rest)}
    if type(f).__name__.startswith("Max"):
        return graph.add("MaxPool", *call.inputs, **window)
    return graph.add("AveragePool", *call.inputs, count_include_pad=int(getattr(f, "pad_value", 0) == 0), **window)


@operator("LinearFunction")
def _linear(graph: Graph, call: Call) -> Value:
    return graph.add("Gemm", *call.inputs, transB=1)


@operator("MatMul")
def _matmul(graph: Graph, call: Call) -> Value:
    f = call.function
    if f.transc or min(map(len, call.shapes)) < 2:
        raise CannotExport("multiplies vectors with F.matmul")
    factors = (
        graph.transpose(x, [*range(len(shape) - 2), -1, -2]) if transposed else x
        for x, shape, transposed in zip(call.inputs, call.shapes, (f.transa, f.transb), strict=True)
    )
    return graph.add("MatMul", *factors)


@operator("FixedBatchNormalization")
def _batch_norm(graph: Graph, call: Call) -> Value:
    if tuple(call.function.axis) != (0, *range(2, len(call.result))):
        raise CannotExport("has a batch normalisation whose channels are not the second axis")
    return graph.add("BatchNormalization", *call.inputs, epsilon=float(call.function.eps))


@operator("LayerNormalization")
def _layer_norm(graph: Graph, call: Call) -> Value:
    return graph.add("LayerNormalization", *call.inputs, epsilon=float(call.function.eps))


@operator("LocalResponseNormalization")
def _response_norm(graph: Graph, call: Call) -> Value:
    f, size = call.function, call.function.n | 1
    return graph.add("LRN", *call.inputs, size=size, alpha=float(f.alpha * size), beta=float(f.beta), bias=float(f.k))


@operator("NormalizeL2")
def _normalize(graph: Graph, call: Call) -> Value:
    norm = graph.add("ReduceL2", *call.inputs, axes=call.function.axis)
    return graph.add("Div", *call.inputs, graph.add("Add", norm, float(call.function.eps)))


@operator("Mean Max Min Sum")
def _reduce(graph: Graph, call: Call) -> Value:
    f, name = call.function, f"Reduce{type(call.function).__name__}"
    axes = list(range(len(call.shapes[0])) if f.axis is None else f.axis)
    if name == "ReduceSum":
        return graph.add(name, *call.inputs, axes, keepdims=int(f.keepdims))
    return graph.add(name, *call.inputs, axes=axes, keepdims=int(f.keepdims))


@operator("LSTM")
def _lstm(graph: Graph, call: Call) -> list[Value]:
    cell, gates = call.inputs
    # Chainer interleaves the four gates.
    a, i, f, o = (
        graph.add(activation, graph.add("Slice", gates, [first], [END], [1], [4]))
        for first, activation in enumerate(("Tanh", "Sigmoid", "Sigmoid", "Sigmoid"))
    )
    cell = graph.add("Add", graph.add("Mul", a, i), graph.add("Mul", f, cell))
    return [cell, graph.add("Mul", o, graph.add("Tanh", cell))]


@operator("Transpose Moveaxis Swapaxes Rollaxis")
def _transpose(graph: Graph, call: Call) -> Value:
    # An empty array whose sides are the numbers of its axes shows where each goes.
    (moved,) = call.function.forward((np.empty(tuple(range(len(call.result)))),))
    return graph.transpose(call.inputs[0], moved.shape)


@operator("Reshape ExpandDims Squeeze")
def _reshape(graph: Graph, call: Call) -> Value:
    if np.count_nonzero(call.growth) > 1:
        return graph.add("Reshape", *call.inputs, call.result_shape(graph))
    return graph.add(
        "Reshape", *call.inputs, [-1 if more else n for n, more in zip(call.result, call.growth, strict=True)]
    )


@operator("Flatten")
def _flatten(graph: Graph, call: Call) -> Value:
    """That of stair_core.nn, which is channels last. F.flatten is a Reshape."""
    last = len(call.shapes[0]) - 1
    return graph.add("Flatten", graph.transpose(call.inputs[0], (0, last, *range(1, last))))


@operator("BroadcastTo")
def _broadcast(graph: Graph, call: Call) -> Value:
    return graph.add("Expand", *call.inputs, call.result_shape(graph))


@operator("Concat")
def _concat(graph: Graph, call: Call) -> Value:
    return graph.add("Concat", *call.inputs, axis=call.function.axis)


@operator("Stack")
def _stack(graph: Graph, call: Call) -> Value:
    axis = call.function.axis
    return graph.add("Concat", *(graph.add("Unsqueeze", x, [axis]) for x in call.inputs), axis=axis)


@operator("Separate")
def _separate(graph: Graph, call: Call) -> list[Value]:
    axis = call.function.axis
    return [
        graph.add("Squeeze", x, [axis]) for x in graph.add_several("Split", call.n_outputs, *call.inputs, axis=axis)
    ]


@operator("SplitAxis")
def _split(graph: Graph, call: Call) -> list[Value]:
    f = call.function
    sizes = [] if f.indices is None else [np.diff([0, *f.indices, call.shapes[0][f.axis]])]
    return graph.add_several("Split", call.n_outputs, *call.inputs, *sizes, axis=f.axis)


@operator("GetItem")
def _get_item(graph: Graph, call: Call) -> Value | list[Value]:
    items = list(call.function.slices)
    if not all(item is None or item is ... or isinstance(item, int | np.integer | slice) for item in items):
        raise CannotExport("indexes with an array or a list")
    items = [item for item in items if item is not None]
    if ... in items:
        items[items.index(...) : items.index(...) + 1] = [slice(None)] * (len(call.shapes[0]) - len(items) + 1)

    def cut(x: Value, numbered: tuple[int, Any]) -> Value:
        axis, item = numbered
        item = item if isinstance(item, slice) else slice(item, item + 1 or None)
        step = item.step or 1
        first, last = (0, END) if step > 0 else (-1, -END)
        bounds = first if item.start is None else item.start, last if item.stop is None else item.stop
        return graph.add("Slice", x, *([n] for n in (*bounds, axis, step)))

    parts = [(axis, item) for axis, item in enumerate(items) if item != slice(None)]
    return _reshape(graph, call._replace(inputs=[functools.reduce(cut, parts, call.inputs[0])]))


@operator("Pad")
def _pad(graph: Graph, call: Call) -> Value:
    f = call.function
    if f.mode != "constant" or np.ndim(value := f.keywords.get("constant_values", 0)):
        raise CannotExport("pads with something other than one number")
    widths = np.broadcast_to(f.pad_width, (len(call.result), 2))
    return graph.add("Pad", *call.inputs, widths.T.ravel().tolist(), float(value))
