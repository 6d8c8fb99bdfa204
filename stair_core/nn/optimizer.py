"""Momentum SGD over all parameters in one call, with loss scaling for float16."""

from collections.abc import Callable
from typing import Any

import chainer
import numpy as np
from chainer import optimizer_hooks

from stair_core.errors import UsageError
from stair_core.nn import stock
from stair_core.nn.backend import LOSS_SCALE, Array, Rule, backend_of
from stair_core.nn.layer import layers_of


class MomentumSGD(chainer.optimizers.MomentumSGD):
    """Chainer's MomentumSGD, as if its GradientClipping and WeightDecay hooks had been added first.

    A step is `update(lossfun, ...)`; or `model.cleargrads()`, `backward(loss)` for each part of the batch, `update()`.
    """

    t: int
    epoch: int

    def __init__(
        self,
        lr: float = 0.01,
        momentum: float = 0.9,
        weight_decay: float = 0.0,
        clip: float | None = None,
        precision: str = "fp32",
    ) -> None:
        if precision not in ("fp32", "fp16"):
            raise UsageError(f"precision must be fp32 or fp16, not {precision!r}")
        super().__init__(lr, momentum)
        self.weight_decay, self.clip, self.precision = weight_decay, clip, precision

    def setup(self, link: chainer.Link) -> "MomentumSGD":
        super().setup(link)
        self._params = dict(link.namedparams())
        self._layers = layers_of(link)
        # State is made on first use, so the model may be frozen or moved to a GPU after this call.
        self._scale_state: Array | None = None
        return self

    @property
    def loss_scale(self) -> Array | None:
        """The state that `LossScale` describes; None for fp32."""
        if self.precision == "fp16" and self._scale_state is None:
            if self.target.xp is np:
                raise UsageError("precision=fp16 needs a GPU. On the CPU, use precision=fp32.")
            self._scale_state = self.target.device.send(np.array([LOSS_SCALE.first, 0], np.float32))
        return self._scale_state

    def backward(self, loss: chainer.Variable) -> None:
        """Add the gradients of the float32 scalar `loss`, times the loss scale, to those of the parameters."""
        if self.loss_scale is not None:
            loss.grad = self.loss_scale[0]
        loss.backward(loss_scale=self._loss_scale)

    def update(self, lossfun: Callable[..., chainer.Variable] | None = None, *args: Any, **options: Any) -> None:
        if lossfun is not None:
            loss = lossfun(*args, **options)
            self.target.cleargrads()
            self.backward(loss)
        params = [param for param in self._params.values() if param.requires_grad and param.array is not None]
        if all(param.grad is None for param in params):
            raise RuntimeError("no parameter has a gradient: call backward(loss) before update()")
        if self._is_customised(params):
            self._update_each(params)
        else:
            self._update_all([param for param in params if param.update_rule.enabled])

    def _is_customised(self, params: list[chainer.Parameter]) -> bool:
        """Whether the step is more than one rule for all parameters, which is what a back end can do."""
        rules = [param.update_rule for param in params]
        return bool(
            self._loss_scale
            or any(each._hookable._pre_update_hooks or each._hookable._post_update_hooks for each in (self, *rules))
            or any(len(vars(rule.hyperparam)) > 1 for rule in rules)  # beside its parent
            or (self.clip and not all(rule.enabled for rule in rules))  # Chainer's norm counts them all the same
        )

    def _update_each(self, params: list[chainer.Parameter]) -> None:
        if self.precision == "fp16":
            raise UsageError("precision=fp16 cannot go with hooks, or with rules for single parameters. Use fp32.")
        self.reallocate_cleared_grads()
        if self.clip is not None:
            optimizer_hooks.GradientClipping(self.clip * (self._loss_scale or 1))(self)
        for param in params:
            optimizer_hooks.WeightDecay(self.weight_decay)(param.update_rule, param)
        super().update()

    def _update_all(self, params: list[chainer.Parameter]) -> None:
        self.t += 1
        arrays, grads = [param.array for param in params], []
        for param in params:
            param.update_rule.t += 1
            grad = np.zeros_like(param.array) if param.grad is None else param.grad  # NumPy passes this on to CuPy
            grads.append(grad if grad.flags.c_contiguous else grad.copy(order="C"))
        if params:
            fast = all(layer.fast for layer in self._layers) and all(array.flags.c_contiguous for array in arrays)
            update = backend_of(arrays[0]).sgd_update if fast else stock.sgd_update
            rule = Rule(self.lr, self.momentum, self.weight_decay, self.clip)
            update(arrays, grads, [_velocity(param) for param in params], rule, self.loss_scale)

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        """Save or load the step count, the velocities and the loss scale. The rate is the caller's to set."""
        self.t, self.epoch = serializer("t", self.t), serializer("epoch", self.epoch)
        for name, param in self._params.items():
            if param.requires_grad and param.array is not None:
                serializer[name]("v", _velocity(param))
            elif param.requires_grad and isinstance(serializer, chainer.Deserializer):  # its shape is yet to come
                param.update_rule._state = {"v": serializer[name]("v", None)}
        if self.loss_scale is not None:
            serializer("loss_scale", self.loss_scale)


def _velocity(param: chainer.Parameter) -> Array:
    rule = param.update_rule
    if rule.state is None or type(rule.state["v"]) is not type(param.array):
        rule._init_states(param)  # makes it, or moves it to the parameter's device
    return rule.state["v"]
