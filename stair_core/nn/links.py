"""The layers that the models are made of. Activations are (N, *space, C); parameters are as in Chainer's own links."""

from typing import Any

import chainer
import chainer.functions as F
import numpy as np
from chainer import Variable

from stair_core.nn import nodes, stock
from stair_core.nn.backend import Array, Geometry, Ints, Normalization, Statistics, Weights, splitmix
from stair_core.nn.layer import Layer, parameter

Size = int | Ints


def _window(ndim: int, ksize: Size, stride: Size, pad: Size, cover_all: bool = False) -> Geometry:
    ksize, stride, pad = ((size,) * ndim if isinstance(size, int) else tuple(size) for size in (ksize, stride, pad))
    return Geometry(ksize, stride, pad, cover_all)


def _filter_shape(in_c: int, out_c: int, window: Geometry, groups: int) -> Ints:
    if in_c % groups or out_c % groups:
        raise ValueError(f"{in_c} and {out_c} channels do not divide into {groups} groups")
    return (out_c, in_c // groups, *window.ksize)


def _check_type(x: Variable) -> None:
    if x.dtype.kind != "f":
        raise TypeError(f"the layers take floating-point arrays, not {x.dtype}. nn.normalize makes one from pixels.")


def _check_input(x: Variable, window: Geometry, channels: int) -> Ints:
    """The output's size in space."""
    _check_type(x)
    shape = x.shape
    if len(shape) != len(window.ksize) + 2 or shape[-1] != channels:
        raise ValueError(f"expected (N, {len(window.ksize)} axes of space, {channels} channels), not {shape}")
    size = window.out_size(shape[1:-1])
    if min(size) < 1:
        raise ValueError(f"the input {shape} is too small for a window of {window.ksize}")
    return size


class _Matrix(chainer.Link):
    """A weight array alone, under the name that it has in Chainer's link."""

    def __init__(self, shape: Ints, initializer: Any) -> None:
        super().__init__()
        with self.init_scope():
            self.W = parameter(shape, initializer)


class Conv(Layer):
    """Convolution in 2 or 3 dimensions with a bias, and optionally a ReLU."""

    def __init__(
        self,
        ndim: int,
        in_c: int,
        out_c: int,
        ksize: Size,
        stride: Size = 1,
        pad: Size = 0,
        groups: int = 1,
        relu: bool = False,
        initialW: Any = None,
    ) -> None:
        super().__init__()
        self.window, self.in_c, self.groups, self.relu = _window(ndim, ksize, stride, pad), in_c, groups, relu
        with self.init_scope():
            self.W = parameter(_filter_shape(in_c, out_c, self.window, groups), initialW)
            self.b = parameter((out_c,), 0)

    def forward(self, x: Variable) -> Variable:
        _check_input(x, self.window, self.in_c)
        w, b = self.used(self.W), self.used(self.b)
        if not self.fast:
            return stock.convolution(x, w, b, self.window, self.groups, self.relu)
        return nodes.Convolution(self.weights(self.W), self.window, self.groups, self.relu)(x, w, b)


class ConvBN(Layer):
    """relu?(bn(conv(x)) + residual); 3-D unless `ksize` is a pair. With fixed statistics it is one convolution."""

    def __init__(
        self,
        in_c: int,
        out_c: int,
        ksize: Size,
        stride: Size = 1,
        pad: Size = 0,
        relu: bool = False,
        eps: float = 1e-5,
        initialW: Any = None,
        groups: int = 1,
    ) -> None:
        super().__init__()
        self.window = _window(3 if isinstance(ksize, int) else len(ksize), ksize, stride, pad)
        self.in_c, self.out_c, self.groups, self.relu = in_c, out_c, groups, relu
        with self.init_scope():
            self.conv = _Matrix(_filter_shape(in_c, out_c, self.window, groups), initialW)
            self.bn = chainer.links.BatchNormalization(out_c, eps=eps, dtype=np.float32)
        self.bn.cleargrads()

    def forward(self, x: Variable, residual: Variable | None = None) -> Variable:
        shape = (len(x), *_check_input(x, self.window, self.in_c), self.out_c)
        if residual is not None and (residual.shape, residual.dtype) != (shape, x.dtype):
            raise ValueError(f"the residual is {residual.dtype} {residual.shape}, the output {x.dtype} {shape}")
        bn, train = self.bn, chainer.config.train and not self.frozen
        params = [self.used(param) for param in (self.conv.W, bn.gamma, bn.beta)]
        running = Statistics(bn.avg_mean, bn.avg_var, bn.decay, bn.eps)
        if train:
            self.forget()
        if not self.fast:
            return stock.convolution_batch_norm(
                x, params, self.window, self.groups, running, train, residual, self.relu
            )
        if train:
            node = nodes.ConvolutionBatchNorm(Weights(self.conv.W.array), self.window, self.groups, running, self.relu)
            return node(x, *params, residual)
        weights, w, b = self.kept(lambda: self._fold(*params))
        return nodes.Convolution(weights, self.window, self.groups, self.relu)(x, w, b, residual)

    def _fold(self, w: Variable, gamma: Variable, beta: Variable) -> tuple[Weights, Variable, Variable]:
        bn = self.bn
        reciprocal = self.xp.reciprocal(self.xp.sqrt(bn.avg_var + bn.eps))
        if self.constant:
            scale = bn.gamma.array * reciprocal
            return Weights(self.conv.W.array, self.coarse, scale), w, bn.beta.array - scale * bn.avg_mean
        scale = gamma * reciprocal
        w = w * F.reshape(scale, (-1,) + (1,) * (w.ndim - 1))
        return Weights(w.array), w, beta - scale * bn.avg_mean


class ConvBNAddReLU(ConvBN):
    """relu(bn(conv(x)) + add): the end of a residual block, in one pass over the activations."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, relu=True, **options)  # type: ignore[misc]

    def forward(self, x: Variable, add: Variable) -> Variable:  # type: ignore[override]
        return super().forward(x, add)


class Linear(Layer):
    """A fully connected layer over the last axis, and optionally a ReLU."""

    def __init__(self, in_size: int, out_size: int, relu: bool = False, initialW: Any = None) -> None:
        super().__init__()
        self.in_size, self.out_size, self.relu = in_size, out_size, relu
        with self.init_scope():
            self.W = parameter((out_size, in_size), initialW)
            self.b = parameter((out_size,), 0)

    def forward(self, x: Variable) -> Variable:
        _check_type(x)
        if x.shape[-1] != self.in_size:
            raise ValueError(f"expected {self.in_size} features, not {x.shape}")
        w, b = self.used(self.W), self.used(self.b)
        if not self.fast:
            return stock.linear(x, w, b, self.relu)
        return nodes.Linear(self.weights(self.W), self.relu)(x, w, b)


class LSTM(Layer):
    """(N, T, F) -> the last hidden state (N, H), with the parameters of `chainer.links.LSTM`."""

    def __init__(self, in_size: int, out_size: int, initialW: Any = None) -> None:
        super().__init__()
        with self.init_scope():
            self.upward = Linear(in_size, 4 * out_size, initialW=initialW)
            self.lateral = _Matrix((4 * out_size, out_size), initialW)
        self.upward.b.array[2::4] = 1  # the forget gates

    def forward(self, x: Variable) -> Variable:
        if x.ndim != 3:
            raise ValueError(f"expected (N, T, {self.upward.in_size} features), not {x.shape}")
        gates, w = self.upward(x), self.lateral.W
        if not self.fast:
            return stock.recurrence(gates, self.used(w))
        return nodes.Recurrence(self.weights(w))(gates, self.used(w))


class MaxPool(Layer):
    """Max pooling over all axes of space. As in Chainer, `cover_all` rounds the output's size up."""

    def __init__(self, ksize: Size, stride: Size, pad: Size = 0, cover_all: bool = True) -> None:
        super().__init__()
        self.settings = ksize, stride, pad, cover_all

    def forward(self, x: Variable) -> Variable:
        window = _window(x.ndim - 2, *self.settings)
        size = _check_input(x, window, x.shape[-1])
        for n, out, k, s, p in zip(x.shape[1:-1], size, window.ksize, window.stride, window.pad, strict=True):
            if p >= k or (out - 1) * s - p >= n:
                raise ValueError(f"pooling {x.shape} by {window} leaves a window with nothing but padding")
        return nodes.MaxPooling(window)(x) if self.fast else stock.max_pooling(x, window)


class LRN(Layer):
    """Local response normalisation across channels. As in Chainer, `alpha` is not divided by `n`."""

    def __init__(self, n: int = 5, k: float = 2, alpha: float = 1e-4, beta: float = 0.75) -> None:
        super().__init__()
        self.lrn = Normalization(n, k, alpha, beta)

    def forward(self, x: Variable) -> Variable:
        _check_type(x)
        return nodes.LocalResponseNorm(self.lrn)(x) if self.fast else stock.local_response_norm(x, self.lrn)


class Dropout(Layer):
    """Dropout whose mask is a hash of a sample's key, the layer's `salt` and the element.

    So a sample gets the same mask on any device, in any batch and after a resume.
    """

    def __init__(self, ratio: float, salt: int) -> None:
        super().__init__()
        if not 0 <= ratio < 1:
            raise ValueError(f"a dropout ratio must be at least 0 and less than 1, not {ratio}")
        self.ratio, self.salt = ratio, salt

    def forward(self, x: Variable, keys: Array | None = None) -> Variable:
        """`keys` is a NumPy uint64 (N,), by default `chainer.config.dropout_keys` or else random.

        x's first axis holds N samples, or N runs of frames.
        """
        _check_type(x)
        if not (chainer.config.train and self.ratio):
            return chainer.as_variable(x)
        if keys is None and (keys := getattr(chainer.config, "dropout_keys", None)) is None:
            keys = np.random.randint(2**63, size=len(x), dtype=np.uint64)
        seeds = splitmix(np.asarray(keys, np.uint64), np.array([self.salt], np.uint64))
        return nodes.Dropout(seeds, self.ratio)(x) if self.fast else stock.dropout(x, seeds, self.ratio)
