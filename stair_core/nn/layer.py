"""What all layers share: the switches `configure` and `skip_init`, and weights kept between calls."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import chainer
import numpy as np

from stair_core.errors import UsageError
from stair_core.nn.backend import Array, Ints, Weights

_initializing = contextvars.ContextVar("initializing", default=True)


class Layer(chainer.Chain):
    """A link with a fast and a stock implementation."""

    fast = True
    frozen = False
    coarse = False
    _kept: Any = None

    @property
    def constant(self) -> bool:
        """Whether the weights will stay as they are, so that what is made from them is worth keeping."""
        return self.frozen or not (chainer.config.train or chainer.config.enable_backprop)

    def used(self, param: chainer.Parameter) -> Any:
        """The parameter as an input to a function: a bare array gets no gradient."""
        return param.array if self.frozen else param

    def kept(self, make: Callable[[], Any]) -> Any:
        """What `make` gave last time, if the weights have been constant since. A CPU gains by that only in bf16."""
        if not self.constant or (self.xp is np and not self.coarse):
            self._kept = None
            return make()
        updates = [(id(param.raw_array), param.update_rule and param.update_rule.t) for param in self.params()]
        if self._kept is None or self._kept[0] != updates:
            self._kept = updates, make()
        return self._kept[1]

    def weights(self, param: chainer.Parameter) -> Weights:
        return self.kept(lambda: Weights(param.array, self.coarse))

    def forget(self) -> None:
        """Drop what was made from the weights, because they have changed."""
        self._kept = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kept": None}

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        self.forget()
        super().serialize(serializer)

    def copyparams(self, link: chainer.Link, copy_persistent: bool = True) -> None:
        self.forget()
        super().copyparams(link, copy_persistent)

    def device_resident_accept(self, visitor: Any) -> None:
        self.forget()
        super().device_resident_accept(visitor)


def layers_of(link: chainer.Link) -> list[Layer]:
    return [layer for layer in link.links() if isinstance(layer, Layer)]


def configure(model: chainer.Link, layers: str = "fast") -> None:
    """Choose our layers (`fast`) or Chainer's own (`stock`). On a GPU, call it also after writing into weights."""
    if layers not in ("fast", "stock"):
        raise UsageError(f"layers must be fast or stock, not {layers!r}")
    for layer in layers_of(model):
        layer.fast = layers == "fast"
        layer.forget()


@contextlib.contextmanager
def skip_init() -> Iterator[None]:
    """Build links without drawing their weights, which takes seconds for fc6, when they are about to be loaded."""
    token = _initializing.set(False)
    try:
        yield
    finally:
        _initializing.reset(token)


def parameter(shape: Ints, initializer: Any) -> chainer.Parameter:
    """A float32 parameter; None stands for LeCun's normal, as in Chainer's links."""
    # Given a shape in place of an array, Parameter would also allocate and fill a gradient.
    array: Array = np.zeros(shape, np.float32)
    initializer = chainer.initializers._get_initializer(initializer)
    if _initializing.get():
        initializer(array)
    param = chainer.Parameter(array)
    param.initializer = initializer  # for `link.copy(mode="init")`
    return param
