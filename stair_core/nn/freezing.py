"""Freezing any link, in a way that every optimiser respects, whether it is set up before or after."""

from collections.abc import Callable
from typing import Any

import chainer

from stair_core.nn.layer import Layer


def freeze(link: chainer.Link, coarse: bool = False) -> None:
    """Give `link` no gradients and no updates, and fix its batch norm statistics.

    If `coarse`, its linear layers and 1x1 convolutions multiply in bf16 on a CPU where that is faster. They then keep
    a copy of their weights, so call `configure` after writing into those.
    """
    for param in link.params():
        _freeze(param)
    for each in link.links():
        if isinstance(each, Layer):
            each.frozen, each.coarse = True, coarse
            each.forget()
        elif isinstance(each, chainer.links.BatchNormalization) and not isinstance(each, _FixedStatistics):
            kind = type(each)
            stock = kind is chainer.links.BatchNormalization
            each.__class__ = _FixedStatistics if stock else type(kind.__name__, (_FixedStatistics, kind), {})


class _FrozenParameter(chainer.Parameter):
    def update(self) -> None:
        """Without a gradient, Chainer's optimisers would still apply their weight decay and momentum."""

    def __copy__(self) -> chainer.Parameter:
        return _freeze(super().__copy__())

    def __reduce__(self) -> Any:
        return _recover, super().__reduce__()


def _freeze(param: chainer.Parameter) -> chainer.Parameter:
    param.__class__ = _FrozenParameter
    param._requires_grad = param.node._requires_grad = False
    param.cleargrad()
    return param


def _recover(make: Callable[..., chainer.Parameter], arguments: tuple[Any, ...]) -> chainer.Parameter:
    return _freeze(make(*arguments))


class _FixedStatistics(chainer.links.BatchNormalization):
    def forward(self, x: chainer.Variable, **options: Any) -> chainer.Variable:
        with chainer.using_config("train", False):
            return super().forward(x, **options)
