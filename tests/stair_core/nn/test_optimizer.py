import copy

import chainer
import chainer.functions as F
import numpy as np
import pytest
from chainer import optimizer_hooks

from stair_core import nn
from stair_core.errors import UsageError
from stair_core.nn import check, stock
from stair_core.nn.backend import LOSS_SCALE, Rule, backend_of
from tests.stair_core.nn.test_layers import LAYERS, load, normal, state_of


def loss_of(model, step):
    return F.sum(model(normal(6, 5, seed=step)) ** 2)


def take_step(optimizer, step):
    optimizer.target.cleargrads()
    optimizer.backward(loss_of(optimizer.target, step))
    optimizer.update()


@LAYERS
def test_steps_in_parts_are_those_of_chainers_optimiser(layers):
    model = nn.Linear(5, 3)
    nn.configure(model, layers)
    reference = chainer.links.Linear(5, 3, initialW=model.W.array.copy())
    theirs = chainer.optimizers.MomentumSGD(0.05, 0.9).setup(reference)
    theirs.add_hook(optimizer_hooks.GradientClipping(2))
    theirs.add_hook(optimizer_hooks.WeightDecay(0.1))
    ours = nn.MomentumSGD(0.05, 0.9, 0.1, clip=2).setup(model)
    for step in range(4):
        ours.lr = theirs.lr = 0.05 / (step + 1)
        theirs.update(loss_of, reference, step)
        model.cleargrads()
        for part in np.split(normal(6, 5, seed=step), 2):
            ours.backward(F.sum(model(part) ** 2))
        ours.update()
    np.testing.assert_allclose(model.W.array, reference.W.array, atol=1e-6)


def own_rate(optimizer):
    optimizer.target[1].W.update_rule.hyperparam.lr = 0.2


CUSTOMS = {
    "none": lambda optimizer: None,
    "disable_update": lambda optimizer: optimizer.target[0].disable_update(),
    "hook": lambda optimizer: optimizer.add_hook(optimizer_hooks.Lasso(0.1)),
    "own hook": lambda optimizer: optimizer.target[0].W.update_rule.add_hook(optimizer_hooks.Lasso(0.1)),
    "own rate": own_rate,
}


@pytest.mark.parametrize("clip", [None, 2])
@pytest.mark.parametrize("custom", CUSTOMS)
def test_it_keeps_chainers_contract(custom, clip):
    model = chainer.ChainList(nn.Linear(5, 4), chainer.links.Linear(4, 3), nn.Linear(2, 2))  # the last is unused
    theirs = chainer.optimizers.MomentumSGD(0.05, 0.9).setup(copy.deepcopy(model))
    if clip:
        theirs.add_hook(optimizer_hooks.GradientClipping(clip))
    theirs.add_hook(optimizer_hooks.WeightDecay(0.1))
    ours = nn.MomentumSGD(0.05, 0.9, 0.1, clip).setup(model)
    for optimizer in (ours, theirs):
        for step in range(4):
            if step == 1:
                CUSTOMS[custom](optimizer)
            optimizer.update(lambda net, x: F.mean(net[1](net[0](x)) ** 2), optimizer.target, normal(6, 5, seed=step))
    assert ours.t == theirs.t
    for name, expected in state_of(theirs.target).items():
        np.testing.assert_allclose(state_of(model)[name], expected, atol=1e-6)


def test_a_loaded_optimiser_goes_on_exactly():
    first = nn.MomentumSGD(0.01, 0.9, 0.1).setup(nn.Linear(5, 3))
    take_step(first, 0)
    second = load(nn.MomentumSGD(0.01, 0.9, 0.1).setup(copy.deepcopy(first.target)), state_of(first))
    take_step(first, 1)
    take_step(second, 1)
    assert second.t == 2
    np.testing.assert_array_equal(second.target.W.array, first.target.W.array)


def test_fp16_is_refused_on_the_cpu():
    with pytest.raises(UsageError, match="needs a GPU"):
        take_step(nn.MomentumSGD(0.01, 0.9, 0, precision="fp16").setup(nn.Linear(5, 3)), 0)


@pytest.mark.parametrize(
    ("before", "gradient", "after", "moved"),
    [
        ((8, 5), 16, (8, 6), -2),
        ((8, LOSS_SCALE.interval - 1), 16, (16, 0), -2),
        ((LOSS_SCALE.most, LOSS_SCALE.interval - 1), LOSS_SCALE.most, (LOSS_SCALE.most, 0), -1),
        ((8, 5), np.inf, (4, 0), 0),
        ((LOSS_SCALE.least, 0), np.nan, (LOSS_SCALE.least, 0), 0),
    ],
)
def test_an_overflow_skips_the_step_and_good_steps_raise_the_scale(target, before, gradient, after, moved):
    param, grad, velocity = (target.device.xp.zeros(3000, np.float32) for _ in range(3))
    grad[-1] = gradient
    state = target.device.send(np.array(before, np.float32))
    update = backend_of(param).sgd_update if target.dtype == np.float16 else stock.sgd_update
    update([param], [grad], [velocity], Rule(1, 0.9, 0, None), state)
    assert tuple(state.tolist()) == after
    assert check.CPU.send(param).sum() == check.CPU.send(velocity).sum() == moved


@pytest.mark.gpu
def test_loss_scaling_keeps_gradients_that_float16_would_lose():
    nn.use_gpu(0)
    model = nn.Linear(8, 8, initialW=0).to_device("@cupy:0")
    optimizer = nn.MomentumSGD(1e9, 0, 0, precision="fp16").setup(model)
    optimizer.backward(F.sum(F.cast(model(model.xp.ones((1, 8), np.float16)), np.float32)) * 1e-9)
    optimizer.update()
    np.testing.assert_allclose(model.W.array.get(), -1, rtol=0.01)
    assert load(nn.MomentumSGD(1, 0, 0, precision="fp16").setup(model), state_of(optimizer)).loss_scale[1] == 1
