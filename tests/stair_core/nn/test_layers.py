"""What the links promise beyond agreeing with the stock path."""

import copy
import functools

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest

from stair_core import nn
from stair_core.errors import StairError
from stair_core.nn import check
from stair_core.nn.backend import backend_of, splitmix

LAYERS = pytest.mark.parametrize("layers", ["fast", "stock"])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def state_of(link):
    serializer = chainer.serializers.DictionarySerializer()
    serializer.save(link)
    return copy.deepcopy(serializer.target)


def load(link, state):
    chainer.serializers.NpzDeserializer(state).load(link)
    return link


def infer(link, x):
    with chainer.using_config("train", False), chainer.no_backprop_mode():
        return link(x).array


@LAYERS
def test_weights_mean_what_they_do_in_chainers_links(layers):
    """The stock path is ours too, so this goes to the links that Chainer ships."""
    ours = chainer.ChainList(
        nn.ConvBN(3, 4, (3, 2), pad=1), nn.Conv(2, 4, 6, 2, groups=2), nn.Linear(180, 7), nn.LSTM(7, 5)
    )
    nn.configure(ours, layers)
    conv_bn = chainer.Chain(
        conv=L.Convolution2D(3, 4, (3, 2), pad=1, nobias=True), bn=L.BatchNormalization(4, eps=1e-5)
    )
    theirs = chainer.ChainList(conv_bn, L.Convolution2D(4, 6, 2, groups=2), L.Linear(180, 7), L.LSTM(7, 5))
    assert state_of(ours).keys() == state_of(theirs).keys()
    assert state_of(ours)["3/upward/b"].tolist() == state_of(theirs)["3/upward/b"].tolist()
    load(ours, state_of(theirs))
    x = normal(6, 6, 6, 3)
    features = theirs[2](theirs[1](conv_bn.bn(conv_bn.conv(x.transpose(0, 3, 1, 2)))))
    for step in F.separate(features.reshape(2, 3, 7), axis=1):
        expected = theirs[3](step)
    got = ours[3](ours[2](nn.flatten(ours[1](ours[0](x)))).reshape(2, 3, 7))
    np.testing.assert_allclose(got.array, expected.array, atol=1e-5)
    np.testing.assert_allclose(ours[0].bn.avg_var, conv_bn.bn.avg_var, rtol=1e-5)


def test_flatten_sends_each_gradient_back_to_its_element():
    x = chainer.Variable(normal(2, 3, 4, 5))
    y = nn.flatten(x)
    y.grad = y.array.copy()
    y.backward()
    np.testing.assert_array_equal(x.grad, x.array)


def test_chainers_function_hooks_see_the_fast_layers():
    link, x = nn.Linear(3, 2), normal(4, 3)
    with chainer.function_hooks.TimerHook() as hook:
        F.sum(link(x)).backward()
    assert hook.summary()["Linear"]["occurrence"] == 2
    np.testing.assert_allclose(link.W.grad[0], x.sum(axis=0), rtol=1e-5)


def train_forward(link, x):
    with chainer.no_backprop_mode():
        link(x)


def update_after_inference(optimizer, link, x):
    optimizer.setup(link)
    F.sum(link(x) ** 3).backward()
    infer(link, x)
    optimizer.update()


def write_and_configure(link, x):
    link.bn.avg_mean += 1
    nn.configure(link)


CHANGES = [
    train_forward,
    functools.partial(update_after_inference, nn.MomentumSGD(0.1, 0.9, 0.5)),
    functools.partial(update_after_inference, chainer.optimizers.SGD(0.1)),
    write_and_configure,
    lambda link, x: load(link, state_of(nn.ConvBN(4, 4, 3))),
    lambda link, x: link.copyparams(nn.ConvBN(4, 4, 3)),
]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("device", ["@numpy", pytest.param("@cupy:0", marks=pytest.mark.gpu)])
def test_folded_weights_do_not_go_stale(change, device):
    link = nn.ConvBN(4, 4, 3).to_device(device)
    x = link.device.send(normal(2, 4, 4, 4, 4))
    before = infer(link, x)
    change(link, x)
    fresh = infer(load(nn.ConvBN(4, 4, 3), state_of(link)).to_device(device), x)
    assert abs(fresh - before).max() > 0.01
    assert (infer(link, x) == fresh).all()


@pytest.mark.parametrize("device", ["@numpy", pytest.param("@cupy:0", marks=pytest.mark.gpu)])
def test_weights_may_be_a_transposed_array(device):
    for link, shape in ((nn.Linear(4, 3), (2, 4)), (nn.ConvBN(4, 8, 3), (2, 4, 4, 4, 4))):
        x = link.to_device(device).device.send(normal(*shape))
        expected = infer(link, x)
        for param in link.params():
            param.array = param.array.T.copy(order="C").T
        assert (infer(link, x) == expected).all()


@LAYERS
def test_a_frozen_trunk_stays_as_it_is_and_is_not_differentiated(layers):
    model = chainer.ChainList(nn.ConvBN(3, 4, (3, 3), relu=True), nn.Linear(4, 2))
    nn.configure(model, layers)
    optimizer = nn.MomentumSGD(0.1, 0.9, 0.1).setup(model)
    nn.freeze(model[0])
    before = state_of(model)
    features = nn.global_mean(model[0](normal(2, 5, 5, 3)))
    optimizer.backward(F.sum(model[1](features)))
    optimizer.update()
    assert not features.requires_grad
    assert {name for name, array in state_of(model).items() if (array != before[name]).any()} == {"1/W", "1/b"}
    assert state_of(optimizer).keys() == {"t", "epoch", "1/W/v", "1/b/v"}


def test_the_gradient_of_an_input_array_is_not_computed(monkeypatch):
    x, asked = normal(1, 5, 5, 3), []
    backward = backend_of(x).conv_backward
    monkeypatch.setattr(backend_of(x), "conv_backward", lambda *args: asked.append(args[2:]) or backward(*args))
    F.sum(nn.Conv(2, 3, 4, 3)(x)).backward()
    assert asked == [(False, True)]


def test_splitmix_gives_the_reference_sequence():
    assert splitmix(np.zeros(1, np.uint64), np.arange(2, dtype=np.uint64)).tolist() == [
        0xE220A8397B1DCDAF,
        0x6E789E6AA1B965F4,
    ]


def test_a_dropout_mask_follows_the_key_and_the_salt_alone():
    x, keys = np.ones((3, 20_000), np.float32), np.array([7, 8, 9], np.uint64)
    y = nn.Dropout(0.9, salt=1)(x, keys).array
    assert y.mean(axis=1) == pytest.approx(1, abs=0.07)
    np.testing.assert_allclose(np.unique(y), [0, 10], rtol=1e-6)
    np.testing.assert_array_equal(nn.Dropout(0.9, salt=1)(x[:2], keys[:0:-1]).array, y[:0:-1])
    others = nn.Dropout(0.9, salt=2)(x, keys).array
    assert abs(np.corrcoef(np.vstack([y, others])) - np.eye(6)).max() < 0.04
    np.testing.assert_array_equal(infer(nn.Dropout(0.9, salt=1), x), x)


def test_a_nan_reaches_the_output(target):
    """Training stops on a loss that is not finite, so no ReLU or pool may hide one."""
    x = normal(1, 6, 6, 8).astype(target.dtype)
    x[0, 2, 2, 0] = np.nan
    for link in (nn.Linear(8, 8, relu=True), nn.MaxPool(3, 2)):
        assert np.isnan(check.CPU.send(link.to_device(target.device)(target.device.send(x)).array)).any(), link


@pytest.mark.parametrize(
    "call",
    [
        lambda: nn.Conv(2, 8, 4, 3)(normal(1, 5, 5, 4)),
        lambda: nn.Conv(2, 3, 4, 3)(normal(1, 5, 5, 4)),
        lambda: nn.ConvBN(3, 4, 1)(normal(1, 3, 5, 5, 5)),
        lambda: nn.Conv(2, 4, 4, 3)(normal(1, 2, 5, 4)),
        lambda: nn.Conv(3, 4, 4, 3)(normal(1, 5, 5, 4)),
        lambda: nn.Conv(2, 4, 6, 3, groups=4),
        lambda: nn.ConvBN(4, 4, (3, 3))(normal(1, 5, 5, 4), normal(1, 5, 5, 4)),
        lambda: nn.Linear(4, 4)(normal(2, 5)),
        lambda: nn.MaxPool(1, 3)(normal(1, 5, 5, 4)),
        lambda: nn.Dropout(1, salt=0),
        lambda: nn.normalize(np.zeros((2, 4, 4, 3), np.uint8), normal(3), normal(3), np.float32),
    ],
)
def test_shapes_that_would_send_a_kernel_out_of_bounds_are_refused(call):
    with pytest.raises(ValueError):
        call()


@pytest.mark.parametrize(
    "link",
    [nn.Conv(2, 4, 4, 3), nn.ConvBN(4, 4, (1, 1)), nn.Linear(4, 4), nn.MaxPool(2, 2), nn.LRN(), nn.Dropout(0.5, 0)],
)
def test_pixels_are_refused(link):
    with pytest.raises(TypeError, match="not uint8"):
        link(np.zeros((1, 5, 5, 4), np.uint8))


def test_the_self_check_passes(target):
    check.check_layers(target.device, target.dtype)


@pytest.mark.parametrize(
    ("function", "spoil", "layer"),
    [
        ("conv_backward", lambda gx, gw: (gx, gw * 1.02), "first 3-D convolution.*gradient of /conv/W"),
        ("max_pool_forward", lambda y, saved: (y * np.nan, saved), "max pooling.*output"),
    ],
)
def test_the_self_check_names_a_wrong_layer(function, spoil, layer, monkeypatch):
    backend = backend_of(np.empty(0))
    right = getattr(backend, function)
    monkeypatch.setattr(backend, function, lambda *args: spoil(*right(*args)))
    with pytest.raises(StairError, match=layer):
        check.check_layers(check.CPU, np.float32)
