"""Running a Chainer function, and noting each step that leads to its outputs."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import chainer
import numpy as np
from chainer import Variable
from chainer.functions.connection.convolution_nd import ConvolutionND
from chainer.utils import get_conv_outsize
from chainer.variable import VariableNode
from numpy.typing import NDArray

Shape = tuple[int, ...]
Forward = Callable[..., Mapping[str, Variable]]


class Step(NamedTuple):
    function: chainer.FunctionNode
    inputs: list[VariableNode | NDArray[Any]]  # an array is a constant
    outputs: list[VariableNode | None]  # None if nothing uses it


class Trace(NamedTuple):
    batch: int
    inputs: dict[str, VariableNode]
    steps: list[Step]
    outputs: dict[str, VariableNode]


class _Recorder(chainer.FunctionHook):
    name = "Recorder"

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.calls: dict[chainer.FunctionNode, tuple[NDArray[Any], ...]] = {}

    def forward_preprocess(self, function: chainer.FunctionNode, arrays: tuple[NDArray[Any], ...]) -> None:
        self.calls[function] = arrays
        if isinstance(function, ConvolutionND):
            # Chainer's own takes gigabytes for a batch of clips, and only the result's shape matters here.
            x, w = arrays[0].shape, arrays[1].shape
            sides = zip(x[2:], w[2:], function.stride, function.pad, function.dilate, strict=True)
            shape = x[0], w[0], *(get_conv_outsize(n, k, s, p, function.cover_all, d) for n, k, s, p, d in sides)
            function.forward = lambda _: (self.rng.random(shape, np.float32),)


def trace(forward: Forward, shapes: Mapping[str, Shape], batch: int) -> Trace:
    """Call `forward`, as in testing, with a random batch of each of these shapes."""
    rng = np.random.default_rng(batch)
    inputs = {name: Variable(rng.random((batch, *shape), np.float32)) for name, shape in shapes.items()}
    with chainer.using_config("train", False), chainer.force_backprop_mode(), _Recorder(rng) as recorder:
        outputs = {name: variable.node for name, variable in forward(*inputs.values()).items()}
    given = {name: variable.node for name, variable in inputs.items()}
    steps, needed = [], set(outputs.values())
    for function, arrays in reversed(recorder.calls.items()):
        made = [node if (node := output()) in needed else None for output in function.outputs or ()]
        if any(made):
            computed = [node.creator_node in recorder.calls or node in given.values() for node in function.inputs]
            sources = zip(function.inputs, arrays, computed, strict=True)
            steps.append(Step(function, [node if is_computed else array for node, array, is_computed in sources], made))
            needed.update(function.inputs)
    return Trace(batch, given, steps[::-1], outputs)
