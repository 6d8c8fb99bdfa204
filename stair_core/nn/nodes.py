"""The fast layers as FunctionNodes. The arithmetic is the back ends'."""

import contextlib
import weakref
from collections.abc import Sequence

import chainer
import numpy as np
from chainer import Variable

from stair_core.nn.backend import (
    Array,
    Backend,
    Geometry,
    Normalization,
    Saved,
    Statistics,
    Weights,
    backend_of,
    contiguous,
)

Gradients = Sequence[Array | None]


def _constant(array: Array) -> Variable:
    return Variable._init_unchecked(array, requires_grad=False, is_chainerx_array=False)


class Node(chainer.FunctionNode):
    """A function of arrays with one output, differentiable once. `run` leaves in `saved` what `gradients` needs."""

    saved: Saved = None

    def __call__(self, *inputs: Variable | Array | None) -> Variable:
        """Apply to the inputs; None may stand for the last."""
        given = [x if isinstance(x, Variable) else _constant(x) for x in inputs if x is not None]
        self.keep = chainer.config.enable_backprop and any(x.requires_grad for x in given)
        if chainer.get_function_hooks() or chainer.is_debug():
            return self.apply(given)[0]
        # What `apply` does to the graph, without its checks and options. Those take longer than most layers of the 2-D
        # networks do on a GPU.
        arrays = [x.raw_array for x in given]
        with contextlib.nullcontext() if isinstance(arrays[0], np.ndarray) else arrays[0].device:
            (array,) = self.forward(arrays)
        y = Variable._init_unchecked(array, requires_grad=self.keep, is_chainerx_array=False)
        if self.keep:
            self.rank = max(x.rank for x in given)
            y.creator_node = self
            self.inputs, self.outputs = tuple(x.node for x in given), (weakref.ref(y.node),)
        return y

    def forward(self, inputs: Sequence[Array]) -> tuple[Array]:
        self.ops: Backend = backend_of(inputs[0])
        return (self.run(*map(contiguous, inputs)),)

    def backward(self, wanted: Sequence[int], grads: Sequence[Variable]) -> list[Variable]:
        if chainer.config.enable_backprop:
            raise RuntimeError(f"{self.label} has no second derivative. Call nn.configure(model, 'stock') first.")
        # Letting go of the activations layer by layer lowers the peak of memory.
        saved, self.saved = self.saved, None
        if saved is None:
            raise RuntimeError(
                f"{self.label} can be backpropagated through only once. nn.configure(model, 'stock') lifts that."
            )
        arrays = self.gradients(saved, contiguous(grads[0].array), wanted)
        return [_constant(arrays[i]) for i in wanted]

    def run(self, *inputs: Array) -> Array:
        raise NotImplementedError

    def gradients(self, saved: Saved, gy: Array, wanted: Sequence[int]) -> Gradients:
        """One for each input; those that are not `wanted` may be None."""
        raise NotImplementedError


class Convolution(Node):
    """relu?(conv(x, W) + b + residual?)"""

    def __init__(self, weights: Weights, window: Geometry, groups: int, relu: bool) -> None:
        self.weights, self.window, self.groups, self.relu = weights, window, groups, relu

    def run(self, *inputs: Array) -> Array:
        x, _, b, residual = (*inputs, None)[:4]
        y, conv = self.ops.conv_forward(x, self.weights, self.window, self.groups, b, residual, self.relu, self.keep)
        if self.keep:
            self.saved = conv, y if self.relu else None
        return y

    def gradients(self, saved: Saved, gy: Array, wanted: Sequence[int]) -> Gradients:
        conv, y = saved
        g, gb = self.ops.bias_relu_backward(gy, y, 2 in wanted)
        return *self.ops.conv_backward(conv, g, 0 in wanted, 1 in wanted), gb, g


class ConvolutionBatchNorm(Node):
    """relu?(bn(conv(x, W), gamma, beta) + residual?), with the batch's statistics."""

    def __init__(self, weights: Weights, window: Geometry, groups: int, running: Statistics, relu: bool) -> None:
        self.weights, self.window, self.groups, self.running, self.relu = weights, window, groups, running, relu

    def run(self, *inputs: Array) -> Array:
        x, _, gamma, beta, residual = (*inputs, None)[:5]
        h, conv = self.ops.conv_forward(x, self.weights, self.window, self.groups, None, None, False, self.keep)
        y, bn = self.ops.batch_norm_forward(h, gamma, beta, self.running, residual, self.relu)
        if self.keep:
            self.saved = [conv, bn]
        return y

    def gradients(self, saved: Saved, gy: Array, wanted: Sequence[int]) -> Gradients:
        gh, *others = self.ops.batch_norm_backward(saved.pop(), gy)
        return *self.ops.conv_backward(saved.pop(), gh, 0 in wanted, 1 in wanted), *others


class Linear(Node):
    """relu?(x W^T + b) over the last axis."""

    def __init__(self, weights: Weights, relu: bool) -> None:
        self.weights, self.relu = weights, relu

    def run(self, *inputs: Array) -> Array:
        x, _, b = inputs
        y = self.ops.linear_forward(x.reshape(-1, x.shape[-1]), self.weights, b, self.relu)
        if self.keep:
            self.saved = x, y if self.relu else None
        return y.reshape(*x.shape[:-1], len(b))

    def gradients(self, saved: Saved, gy: Array, wanted: Sequence[int]) -> Gradients:
        x, y = saved
        g, gb = self.ops.bias_relu_backward(gy.reshape(-1, gy.shape[-1]), y, 2 in wanted)
        gx, gw = self.ops.linear_backward(x.reshape(-1, x.shape[-1]), self.weights, g, 0 in wanted, 1 in wanted)
        return None if gx is None else gx.reshape(x.shape), gw, gb


class MaxPooling(Node):
    def __init__(self, window: Geometry) -> None:
        self.window = window

    def run(self, *inputs: Array) -> Array:
        y, self.saved = self.ops.max_pool_forward(inputs[0], self.window, self.keep)
        return y

    def gradients(self, saved: Saved, gy: Array, wanted: Sequence[int]) -> Gradients:
        return (self.ops.max_pool_backward(saved, gy),)


class LocalResponseNorm(Node):
    def __init__(self, lrn: Normalization) -> None:
        self.lrn = lrn

    def run(self, *inputs: Array) -> Array:
        y, self.saved = self.ops.lrn_forward(inputs[0], self.lrn, self.keep)
        return y

    def gradients(self, saved: Saved, gy: Array, wanted: Sequence[int]) -> Gradients:
        return (self.ops.lrn_backward(saved, gy),)


class Recurrence(Node):
    """An LSTM's last hidden state, from the input's share of the gates and the lateral weights."""

    def __init__(self, lateral: Weights) -> None:
        self.lateral = lateral

    def run(self, *inputs: Array) -> Array:
        h, self.saved = self.ops.lstm_forward(inputs[0], self.lateral, self.keep)
        return h

    def gradients(self, saved: Saved, gy: Array, wanted: Sequence[int]) -> Gradients:
        return self.ops.lstm_backward(saved, gy)


class Dropout(Node):
    def __init__(self, seeds: Array, ratio: float) -> None:
        self.seeds, self.ratio = seeds, ratio

    def run(self, *inputs: Array) -> Array:
        self.saved = ()
        return self.ops.dropout(inputs[0].reshape(len(self.seeds), -1), self.seeds, self.ratio).reshape(inputs[0].shape)

    def gradients(self, saved: Saved, gy: Array, wanted: Sequence[int]) -> Gradients:
        return (self.run(gy),)


class Flatten(Node):
    """(N, *space, C) -> (N, C * space)"""

    def run(self, *inputs: Array) -> Array:
        (x,) = inputs
        self.saved = x.shape
        return contiguous(x.reshape(len(x), -1, x.shape[-1]).swapaxes(1, 2)).reshape(len(x), -1)

    def gradients(self, saved: Saved, gy: Array, wanted: Sequence[int]) -> Gradients:
        return (contiguous(gy.reshape(len(gy), saved[-1], -1).swapaxes(1, 2)).reshape(saved),)
