"""A transformer's layers, on (N, tokens, width).

They are Chainer's own functions, except at inference on the CPU, where those would use one core and many temporaries.
"""

import math

import chainer
import chainer.functions as F
import numpy as np
from chainer import Variable

from stair.models.transformer import cpu
from stair_core import nn
from stair_core.nn.layer import Layer, parameter


def _cpu_inference(layer: Layer, x: Variable) -> bool:
    return layer.fast and not chainer.config.enable_backprop and isinstance(x.array, np.ndarray)


class Embedding(Layer):
    """A table of learnt vectors."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        with self.init_scope():
            self.W = parameter((count, width), None)

    def forward(self) -> Variable:
        return chainer.as_variable(self.used(self.W))


class LayerNorm(Layer):
    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.eps = eps
        with self.init_scope():
            self.gamma = parameter((width,), 1)
            self.beta = parameter((width,), 0)

    def forward(self, x: Variable) -> Variable:
        if _cpu_inference(self, x):
            return Variable(cpu.layer_norm(x.array, self.gamma.array, self.beta.array, self.eps))
        rows = F.reshape(x, (-1, x.shape[-1]))
        return F.reshape(F.layer_normalization(rows, self.used(self.gamma), self.used(self.beta), self.eps), x.shape)


class FeedForward(Layer):
    """Two linear layers around a ReLU, or around GELU in its tanh form."""

    def __init__(self, width: int, hidden: int, gelu: bool) -> None:
        super().__init__()
        self.gelu = gelu
        with self.init_scope():
            self.fc1 = nn.Linear(width, hidden, relu=not gelu)
            self.fc2 = nn.Linear(hidden, width)

    def forward(self, x: Variable) -> Variable:
        h = self.fc1(x)
        if self.gelu and _cpu_inference(self, h):
            cpu.gelu_in_place(h.array)
        elif self.gelu:
            h = 0.5 * h * (1 + F.tanh(h * (cpu.GELU_LINEAR + cpu.GELU_CUBIC * (h * h))))
        return self.fc2(h)


class Attention(Layer):
    """Multi-head attention. Queries with a batch of one serve every sample."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        with self.init_scope():
            self.q_proj = nn.Linear(width, width)
            self.k_proj = nn.Linear(width, width)
            self.v_proj = nn.Linear(width, width)
            self.out_proj = nn.Linear(width, width)

    def forward(self, queries: Variable, keys: Variable, values: Variable) -> Variable:
        q, k, v = self.q_proj(queries), self.k_proj(keys), self.v_proj(values)
        if len(q) != len(k):
            q = F.broadcast_to(q, (len(k), *q.shape[1:]))
        if _cpu_inference(self, q):
            return self.out_proj(Variable(cpu.attend(q.array, k.array, v.array, self.heads)))
        shape = q.shape
        q, k, v = (F.transpose(F.reshape(h, (*h.shape[:2], self.heads, -1)), (0, 2, 1, 3)) for h in (q, k, v))
        weights = F.softmax(F.matmul(q * (1 / math.sqrt(q.shape[-1])), k, transb=True), axis=3)  # (N, heads, Q, K)
        return self.out_proj(F.reshape(F.transpose(F.matmul(weights, v), (0, 2, 1, 3)), shape))
