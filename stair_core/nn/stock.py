"""The same layers from Chainer's own functions: the reference that the fast ones are tested against.

Chainer's functions are channels-first, so each layer here transposes on its way in and out. They compute in at least
float32, and round to float16 only between layers.
"""

from collections.abc import Sequence

import chainer
import chainer.functions as F
import numpy as np
from chainer import Variable, optimizer_hooks

from stair_core.nn.backend import LOSS_SCALE, Array, Geometry, Normalization, Rule, Statistics, splitmix


def _widen(x: Variable) -> Variable:
    return F.cast(x, np.promote_types(x.dtype, np.float32))


def _enter(x: Variable) -> Variable:
    return F.moveaxis(_widen(x), -1, 1)


def _leave(h: Variable, like: Variable, residual: Variable | None = None, relu: bool = False) -> Variable:
    h = F.moveaxis(h, 1, -1)
    if residual is not None:
        h = h + _widen(residual)
    return F.cast(F.relu(h) if relu else h, like.dtype)


def _convolve(x: Variable, w: Variable, b: Variable | None, window: Geometry, groups: int) -> Variable:
    return F.convolution_nd(_enter(x), w, b, window.stride, window.pad, groups=groups)


def convolution(x: Variable, w: Variable, b: Variable, window: Geometry, groups: int, relu: bool) -> Variable:
    return _leave(_convolve(x, w, b, window, groups), x, relu=relu)


def convolution_batch_norm(
    x: Variable,
    params: Sequence[Variable],
    window: Geometry,
    groups: int,
    running: Statistics,
    train: bool,
    residual: Variable | None,
    relu: bool,
) -> Variable:
    w, gamma, beta = params
    h = _convolve(x, w, None, window, groups)
    if train:
        h = F.batch_normalization(
            h, gamma, beta, eps=running.eps, running_mean=running.mean, running_var=running.var, decay=running.decay
        )
    else:
        h = F.fixed_batch_normalization(h, gamma, beta, running.mean, running.var, running.eps)
    return _leave(h, x, residual, relu)


def linear(x: Variable, w: Variable, b: Variable, relu: bool) -> Variable:
    h = F.linear(_widen(x), w, b, n_batch_axes=x.ndim - 1)
    return F.cast(F.relu(h) if relu else h, x.dtype)


def max_pooling(x: Variable, window: Geometry) -> Variable:
    return _leave(F.max_pooling_nd(_enter(x), window.ksize, window.stride, window.pad, window.cover_all), x)


def local_response_norm(x: Variable, lrn: Normalization) -> Variable:
    return _leave(F.local_response_normalization(_enter(x), *lrn), x)


def recurrence(gates: Variable, lateral: Variable) -> Variable:
    first, *later = F.separate(_widen(gates), axis=1)
    c, h = F.lstm(first.xp.zeros((len(first), lateral.shape[1]), first.dtype), first)
    for step in later:
        c, h = F.lstm(c, step + F.linear(h, lateral))
    return F.cast(h, gates.dtype)


def dropout(x: Variable, seeds: Array, ratio: float) -> Variable:
    draws = splitmix(seeds[:, None], np.arange(x.size // len(seeds), dtype=np.uint64)) >> np.uint64(32)
    h = _widen(x)
    mask = ((draws >= int(ratio * 2**32)) / (1 - ratio)).astype(h.dtype).reshape(x.shape)
    return F.cast(h * h.xp.asarray(mask), x.dtype)


def sgd_update(
    params: Sequence[Array], grads: Sequence[Array], velocities: Sequence[Array], rule: Rule, loss_scale: Array | None
) -> None:
    """`Backend.sgd_update` by Chainer's MomentumSGD and hooks."""
    scale = 1.0
    if loss_scale is not None:
        scale = float(loss_scale[0])
        if not _adjust(loss_scale, all(np.isfinite(grad).all() for grad in grads)):
            return
    link = chainer.Link()
    link.to_device(chainer.backend.get_device_from_array(*params))
    with link.init_scope():
        for index, array in enumerate(params):
            setattr(link, str(index), chainer.Parameter(array))
    optimizer = chainer.optimizers.MomentumSGD(rule.lr, rule.momentum).setup(link)
    if rule.clip is not None:
        optimizer.add_hook(optimizer_hooks.GradientClipping(rule.clip))
    optimizer.add_hook(optimizer_hooks.WeightDecay(rule.weight_decay))
    for index, (grad, velocity) in enumerate(zip(grads, velocities, strict=True)):
        param = getattr(link, str(index))
        param.grad = grad / scale
        param.update_rule._state = {"v": velocity}
    optimizer.update()


def _adjust(loss_scale: Array, finite: bool) -> bool:
    scale, steps = loss_scale.tolist()
    if not finite:
        scale, steps = max(scale / 2, LOSS_SCALE.least), 0
    elif (steps := steps + 1) >= LOSS_SCALE.interval:
        scale, steps = min(scale * 2, LOSS_SCALE.most), 0
    loss_scale[0], loss_scale[1] = scale, steps
    return finite
