"""What the layers ask of a device. The modules `stair_core.nn.cpu` and `stair_core.nn.gpu` both implement `Backend`.

Activations and their gradients are C-contiguous and channels-last, (N, *space, C), and results have their input's
dtype. Parameters and their gradients are C-contiguous and in Chainer's layout. No function writes to an argument
unless it says so. What a forward function returns as `saved` is its own affair: it goes to the matching backward
function at most once, and is None unless `keep` was set.
"""

import functools
import importlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import numpy as np

Array = Any  # of NumPy or CuPy
Saved = Any
Ints = tuple[int, ...]
T = TypeVar("T")

# SplitMix64 (Steele, Lea and Flood 2014), from which dropout masks come.
GOLDEN, MIX1, MIX2 = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB


def splitmix(seeds: Array, counters: Array) -> Array:
    """Output number `counters` (from 0) of the generators started at `seeds`; uint64 arrays that broadcast."""
    z = seeds + (counters + np.uint64(1)) * np.uint64(GOLDEN)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(MIX1)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(MIX2)
    return z ^ (z >> np.uint64(31))


class Geometry(NamedTuple):
    """How a filter or a pool moves: one entry for each spatial axis."""

    ksize: Ints
    stride: Ints
    pad: Ints
    cover_all: bool = False  # pools only: round the output size up

    def out_size(self, size: Sequence[int]) -> Ints:
        axes = zip(size, self.ksize, self.stride, self.pad, strict=True)
        return tuple((n + 2 * p - k + (s - 1) * self.cover_all) // s + 1 for n, k, s, p in axes)


def contiguous(array: Array) -> Array:
    return array if array.flags.c_contiguous else array.copy(order="C")


class Weights:
    """A weight array that will not change during this object's life, so copies in other layouts can be kept on it.

    In training a layer makes a new one for each forward pass; at inference, or when frozen, it passes the same one.
    """

    def __init__(self, array: Array, coarse: bool = False, scale: Array | None = None) -> None:
        # With these two in place of `array`, a back end can scale its outputs and need not copy the weights.
        self.unscaled, self.scale = contiguous(array), scale
        self.coarse = coarse  # whether the forward pass may round them, and its input, to bf16
        self._derived: dict[Hashable, Any] = {}

    @property
    def array(self) -> Array:
        if self.scale is None:
            return self.unscaled
        scale = self.scale.reshape(-1, *[1] * (self.unscaled.ndim - 1))
        return self.derived("scaled", lambda: self.unscaled * scale)

    def derived(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]


class Normalization(NamedTuple):
    """Local response normalisation: y = x (k + alpha * sum of x^2 over channels c - n//2 ... c + n//2)^-beta."""

    n: int
    k: float
    alpha: float
    beta: float


class Statistics(NamedTuple):
    """Running statistics of batch norm, updated in place: a = decay a + (1 - decay) new, with the unbiased variance."""

    mean: Array
    var: Array
    decay: float
    eps: float


class Rule(NamedTuple):
    """Momentum SGD: g = clipped gradient + weight_decay p;  v = momentum v - lr g;  p += v."""

    lr: float
    momentum: float
    weight_decay: float
    clip: float | None  # the largest L2 norm of all gradients together


class LossScale(NamedTuple):
    """Dynamic loss scaling: a step whose gradients overflow is skipped and halves the scale; good steps double it.

    The state is a float32 array on the device: the scale, and the number of good steps since it last changed.
    """

    first: float = 2.0**14
    least: float = 1.0
    most: float = 2.0**24
    interval: int = 1000  # good steps before each doubling


LOSS_SCALE = LossScale()


class Backend(Protocol):
    def normalize(self, pixels: Array, scale: Array, shift: Array, dtype: Any) -> Array:
        """pixels * scale + shift, from uint8 (N, *space, C) of any strides and float32 (N, C)."""

    def conv_forward(
        self,
        x: Array,
        weights: Weights,
        window: Geometry,
        groups: int,
        bias: Array | None,
        residual: Array | None,
        relu: bool,
        keep: bool,
    ) -> tuple[Array, Saved]:
        """relu?(conv(x) + bias + residual) in 2 or 3 dimensions. The weights are (out, in / groups, *ksize)."""

    def conv_backward(self, saved: Saved, gy: Array, need_x: bool, need_w: bool) -> tuple[Array | None, Array | None]:
        """The gradients of x and the weights, from that of conv(x) alone: `bias_relu_backward` has gone before."""

    def linear_forward(self, x: Array, weights: Weights, bias: Array, relu: bool) -> Array:
        """relu?(x W^T + bias) for x (N, in) and W (out, in)."""

    def linear_backward(
        self, x: Array, weights: Weights, gy: Array, need_x: bool, need_w: bool
    ) -> tuple[Array | None, Array | None]:
        """As `conv_backward`."""

    def bias_relu_backward(self, gy: Array, y: Array | None, need_bias: bool) -> tuple[Array, Array | None]:
        """g = gy where y > 0 (gy itself when y is None), and the sum of g over all axes but the last."""

    def batch_norm_forward(
        self, x: Array, gamma: Array, beta: Array, running: Statistics, residual: Array | None, relu: bool
    ) -> tuple[Array, Saved]:
        """relu?(bn(x) + residual) with the batch's statistics. x is the caller's no longer, and may be overwritten."""

    def batch_norm_backward(self, saved: Saved, gy: Array) -> tuple[Array, Array, Array, Array | None]:
        """The gradients of x, gamma, beta and the residual (None if there was none)."""

    def max_pool_forward(self, x: Array, window: Geometry, keep: bool) -> tuple[Array, Saved]:
        """Padding never wins, and the first of equal values does. Every window holds at least one real element."""

    def max_pool_backward(self, saved: Saved, gy: Array) -> Array: ...

    def lrn_forward(self, x: Array, lrn: Normalization, keep: bool) -> tuple[Array, Saved]: ...

    def lrn_backward(self, saved: Saved, gy: Array) -> Array: ...

    def lstm_forward(self, gates: Array, lateral: Weights, keep: bool) -> tuple[Array, Saved]:
        """The last hidden state (N, H) from zero state. `gates` (N, T, 4H) is the input's share, bias included.

        Gates are interleaved as in Chainer, [..., 4 * unit + (a, i, f, o)], and `lateral` is (4H, H).
        """

    def lstm_backward(self, saved: Saved, gh: Array) -> tuple[Array, Array]:
        """The gradients of `gates` and `lateral`."""

    def dropout(self, x: Array, seeds: Array, ratio: float) -> Array:
        """x / (1 - ratio) where splitmix(seeds[n], i) >> 32 >= int(ratio * 2^32), else 0; also its own backward.

        x is (N, M), and `seeds` a NumPy uint64 (N,).
        """

    def sgd_update(
        self,
        params: Sequence[Array],
        grads: Sequence[Array],
        velocities: Sequence[Array],
        rule: Rule,
        loss_scale: Array | None,
    ) -> None:
        """Update `params` and `velocities` in place. `loss_scale` (see `LossScale`) is given on a GPU only."""


@functools.cache
def _load(name: str) -> Backend:
    return cast(Backend, importlib.import_module(f"stair_core.nn.{name}"))


def backend_of(array: Array) -> Backend:
    return _load("cpu" if isinstance(array, np.ndarray) else "gpu")
