"""Momentum SGD over all parameters in one call, with loss scaling for float16."""

import chainer
import numpy as np

from stair_core.errors import UsageError
from stair_core.nn import stock
from stair_core.nn.backend import LOSS_SCALE, Array, Rule, backend_of
from stair_core.nn.layer import layers_of


class MomentumSGD(chainer.Optimizer):
    """Chainer's MomentumSGD after its GradientClipping and WeightDecay hooks. Parameters without a gradient stay.

    A step is `model.cleargrads()`, `backward(loss)` for each part of the batch, then `update()`.
    """

    t: int
    epoch: int

    def __init__(
        self, lr: float, momentum: float, weight_decay: float, clip: float | None = None, precision: str = "fp32"
    ) -> None:
        if precision not in ("fp32", "fp16"):
            raise UsageError(f"precision must be fp32 or fp16, not {precision!r}")
        self.lr, self.momentum, self.weight_decay, self.clip = lr, momentum, weight_decay, clip
        self.precision = precision

    def setup(self, link: chainer.Link) -> "MomentumSGD":
        super().setup(link)
        self._params = dict(link.namedparams())
        self._layers = layers_of(link)
        # State is made on first use, so the model may be frozen or moved to a GPU after this call.
        self._velocities: dict[str, Array] = {}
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
        loss.backward()

    def update(self) -> None:
        params, grads, velocities = [], [], []
        for name, param in self._params.items():
            if (grad := param.grad) is not None:
                params.append(param.array)
                grads.append(grad if grad.flags.c_contiguous else grad.copy(order="C"))
                velocities.append(self._velocity(name))
        if not params:
            raise RuntimeError("no parameter has a gradient: call backward(loss) before update()")
        fast = all(layer.fast for layer in self._layers)
        update = backend_of(params[0]).sgd_update if fast else stock.sgd_update
        update(params, grads, velocities, Rule(self.lr, self.momentum, self.weight_decay, self.clip), self.loss_scale)
        for layer in self._layers:
            if not layer.frozen:
                layer.forget()
        self.t += 1

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        """Save or load the step count, the velocities and the loss scale. The rate is the caller's to set."""
        self.t, self.epoch = serializer("t", self.t), serializer("epoch", self.epoch)
        frozen = {id(param) for layer in self._layers if layer.frozen for param in layer.params()}
        for name, param in self._params.items():
            if id(param) not in frozen:
                serializer[name]("v", self._velocity(name))
        if self.loss_scale is not None:
            serializer("loss_scale", self.loss_scale)

    def _velocity(self, name: str) -> Array:
        if name not in self._velocities:
            self._velocities[name] = np.zeros_like(self._params[name].array)  # NumPy passes this on to CuPy
        return self._velocities[name]
