"""A network of channels-last layers that is channels-first on the outside, as Chainer's own models are."""

from collections.abc import Iterable, Iterator
from typing import Any

import chainer
import numpy as np
from chainer import Variable

from stair_core.nn.backend import Array

Activations = Iterator[tuple[str, Variable]]


class Model(chainer.Chain):
    """`shape` is that of one sample, channels first. A name in it, such as "T", stands for any length."""

    def __init__(self, shape: tuple[int | str, ...]) -> None:
        super().__init__()
        self.shape = shape

    def activations(self, h: Variable) -> Activations:
        """From a channels-last input, each layer's name and channels-last output. The logits come last."""
        raise NotImplementedError

    def forward(self, x: Variable | Array, layers: Iterable[str] | None = None) -> Any:
        """The logits, or a dict with the activations of `layers`. Nothing after the last of those is computed."""
        self._check(x)
        wanted = None if layers is None else [layers] if isinstance(layers, str) else list(layers)
        names, found = [], {}
        # Moving an axis makes a view. So an input that is channels-last in memory, as the loader's is, is not copied.
        for name, h in self.activations(x.transpose(0, *range(2, x.ndim), 1)):
            names.append(name)
            if wanted is not None and name in wanted:
                found[name] = chainer.functions.moveaxis(h, -1, 1)
                if found.keys() == set(wanted):
                    break
        if wanted is None:
            return h
        if unknown := [name for name in wanted if name not in found]:
            raise ValueError(f"{type(self).__name__} has no layer {unknown[0]!r}. It has: {', '.join(names)}.")
        return {name: found[name] for name in wanted}

    def _check(self, x: Any) -> None:
        name, array = type(self).__name__, x.array if isinstance(x, Variable) else x
        if not isinstance(array, self.xp.ndarray):
            given = f"{type(array).__module__}.{type(array).__name__}"
            raise TypeError(f"{name} is on {self.device}, and takes a {self.xp.__name__} array, not a {given}")
        dtype = next((param.dtype for param in self.params(include_uninit=False)), np.dtype(np.float32))
        if x.dtype != dtype and (x.dtype != np.float16 or self.xp is np):
            raise TypeError(f"{name} takes {dtype}, normalised as in training, not {x.dtype}")
        fits = x.ndim == len(self.shape) + 1 and all(
            isinstance(want, str) or want == got for want, got in zip(self.shape, x.shape[1:], strict=True)
        )
        # Three channels-last frames would pass for a clip that is three pixels wide.
        if not (fits and x.size) or x.shape[-1] == self.shape[0] != self.shape[-1]:
            raise ValueError(f"{name} takes (N, {', '.join(map(str, self.shape))}), channels first, not {x.shape}")
