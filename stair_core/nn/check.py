"""Comparing the fast layers on a device with Chainer's own on the CPU."""

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import chainer
import numpy as np
from chainer import Variable

from stair_core.errors import StairError
from stair_core.nn import stock
from stair_core.nn.backend import LOSS_SCALE, Array, Ints, Rule, backend_of
from stair_core.nn.functions import normalize
from stair_core.nn.layer import configure
from stair_core.nn.links import LRN, LSTM, Conv, ConvBN, Dropout, Linear, MaxPool
from stair_core.parallel.devices import card

Errors = dict[str, float]  # for each result, the largest difference over the largest value

CPU = chainer.get_device("@numpy")
DTYPES = {"fp32": np.float32, "fp16": np.float16}
TOLERANCE = 5e-3  # float16 and TF32 round to 11 bits, 5e-4, and a layer rounds several times


def draw(rng: np.random.Generator, shape: Ints, step: float = 1 / 4) -> Array:
    """Small multiples of a power of two, whose products and sums are exact even in float16."""
    return (rng.integers(-4, 5, shape) * step).astype(np.float32)


def _fill(link: chainer.Link, rng: np.random.Generator) -> None:
    for param in link.params():
        if param.name == "W":
            param.array = draw(rng, param.shape, 1 / 8)
        elif param.name == "gamma":
            param.array = rng.choice(np.array([-1, 1, 2], np.float32), param.shape)
        else:
            param.array = draw(rng, param.shape)
    for bn in link.links():
        if isinstance(bn, chainer.links.BatchNormalization):
            bn.avg_mean = draw(rng, bn.gamma.shape)
            bn.avg_var = rng.choice(np.array([0.25, 1, 4], np.float32), bn.gamma.shape) - np.float32(bn.eps)


def _errors(got: dict[str, Array], expected: dict[str, Array]) -> Errors:
    errors = dict.fromkeys(got.keys() | expected.keys(), np.inf)
    for name in got.keys() & expected.keys():
        ours, theirs = CPU.send(got[name]), expected[name]
        if ours.shape == theirs.shape and np.isfinite(ours).all():
            errors[name] = float(abs(ours - theirs).max() / max(abs(theirs).max(), 0.1))
    return errors


def compare_layer(link: chainer.Link, shapes: Sequence[Ints], device: Any, dtype: Any, **options: Any) -> Errors:
    """Run `link` forwards and backwards on random weights and inputs of these shapes, both ways."""

    def forward(layers: str, device: Any, dtype: Any) -> tuple[chainer.Link, list[Variable], Variable]:
        rng, layer = np.random.default_rng(0), copy.deepcopy(link)
        _fill(layer, rng)
        configure(layer.to_device(device), layers)
        inputs = [Variable(device.send(draw(rng, shape).astype(dtype))) for shape in shapes]
        return layer, inputs, layer(*inputs, **options)

    def results(layer: chainer.Link, inputs: list[Variable], y: Variable) -> dict[str, Array]:
        y.grad = y.device.send(gy.astype(y.dtype))
        y.backward()
        state = chainer.serializers.DictionarySerializer()
        state.save(layer)
        gradients = {f"gradient of {name}": x.grad for name, x in (*enumerate(inputs), *layer.namedparams())}
        return {"output": y.array, **state.target, **{name: g for name, g in gradients.items() if g is not None}}

    ours, theirs = forward("fast", device, dtype), forward("stock", CPU, np.float32)
    got, expected = CPU.send(ours[2].array), theirs[2].array
    # Rounding may put a value on the other side of a ReLU. That is no fault, but would change the gradients a lot.
    gy = draw(np.random.default_rng(1), got.shape) * ((got == 0) == (expected == 0))
    return _errors(results(*ours), results(*theirs))


def compare_update(sizes: Sequence[int], rule: Rule, device: Any, scaled: bool) -> Errors:
    """Make two updates of parameters of these sizes, both ways."""

    def results(update: Callable[..., None], device: Any) -> dict[str, Array]:
        rng, scale = np.random.default_rng(0), LOSS_SCALE.first if scaled else 1
        params, velocities = ([device.send(draw(rng, (size,))) for size in sizes] for _ in range(2))
        state = device.send(np.array([scale, 0], np.float32)) if scaled else None
        for _ in range(2):
            update(params, [device.send(draw(rng, (size,)) * scale) for size in sizes], velocities, rule, state)
        return {"parameters": np.concatenate(params), "velocities": np.concatenate(velocities)}

    fast = backend_of(device.xp.empty(0)).sgd_update
    return _errors(results(fast, device), results(stock.sgd_update, CPU))


def compare_normalize(shape: Ints, view: Callable[[Array], Array], device: Any, dtype: Any) -> Errors:
    """Normalise a view of random pixels, and do the same in NumPy."""
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=shape, dtype=np.uint8)
    n, *space, channels = view(pixels).shape
    scale, shift = draw(rng, (2, n, channels))
    got = CPU.send(normalize(view(device.send(pixels)), device.send(scale), device.send(shift), dtype))
    expected, spread = np.zeros((n, *space, got.shape[-1]), np.float32), (n, *[1] * len(space), channels)
    expected[..., :channels] = view(pixels) * scale.reshape(spread) + shift.reshape(spread)
    return _errors({"output": got}, {"output": expected})


def _comparisons(device: Any, dtype: Any) -> Iterator[tuple[str, Errors]]:
    clip, image = (2, 3, 6, 5, 16), (2, 9, 8, 16)
    layers: dict[str, tuple[chainer.Link, list[Ints]]] = {
        "first 3-D convolution": (ConvBN(3, 16, (3, 5, 5), (1, 2, 2), (1, 2, 2), relu=True), [(2, 3, 8, 8, 3)]),
        "residual 3-D convolution": (ConvBN(16, 16, 3, pad=1, relu=True), [clip, clip]),
        "grouped 2-D convolution": (Conv(2, 16, 32, 3, stride=2, pad=1, groups=2, relu=True), [image]),
        "max pooling": (MaxPool(3, 2), [image]),
        "LRN": (LRN(alpha=0.1), [image]),
        "linear layer": (Linear(24, 16, relu=True), [(5, 24)]),
        "LSTM": (LSTM(8, 8), [(2, 3, 8)]),
    }
    for name, (link, shapes) in layers.items():
        yield name, compare_layer(link, shapes, device, dtype)
    yield "dropout", compare_layer(Dropout(0.5, 1), [(2, 40)], device, dtype, keys=np.arange(2, dtype=np.uint64))
    yield "normalisation", compare_normalize((2, 6, 9, 3), lambda pixels: pixels[:, 1:, :0:-1], device, dtype)
    yield "optimiser", compare_update((5000, 7), Rule(0.1, 0.9, 0.1, 5.0), device, scaled=dtype == np.float16)


def check_layers(device: Any, dtype: Any) -> None:
    """Raise StairError unless each kind of fast layer agrees with Chainer's own."""
    with chainer.using_config("train", True), chainer.force_backprop_mode():
        for layer, errors in _comparisons(device, dtype):
            worst = max(errors, key=errors.__getitem__)
            if errors[worst] > TOLERANCE:
                raise StairError(
                    f"the fast {layer} disagrees with Chainer's own in {np.dtype(dtype)} on {device.name}: "
                    f"its {worst} is off by {errors[worst]:.1e}. Please report this with the output of `stair doctor`."
                )


@functools.cache
def check_gpu(index: int, layers: str, precision: str) -> None:
    """Raise StairError unless such layers give right results on that GPU. The current device stays as it is."""
    card(index)
    if layers == "fast":  # Chainer's own layers are the reference, and need no cuDNN
        device = chainer.get_device(f"@cupy:{index}")
        with chainer.using_device(device):
            check_layers(device, DTYPES[precision])


def self_check() -> None:
    """`check_layers` on the current GPU, in both precisions."""
    for precision in DTYPES:
        check_gpu(chainer.cuda.cupy.cuda.Device().id, "fast", precision)
