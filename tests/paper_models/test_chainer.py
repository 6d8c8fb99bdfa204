"""The models as a Chainer user meets them."""

import copy
import subprocess
import sys

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
import torch
from chainer import optimizer_hooks, optimizers, serializers, training

from lrcn import LRCN
from resnet3d import ResNet3D
from stair_core import nn
from tests.support import twins
from tests.support.networks import arrays_of, randomized, relative_error
from two_stream import CNNM

MODELS = {
    "resnet3d": (lambda: ResNet3D(4, depth=10, width=8), (3, 4, 32, 32)),
    "lrcn": (lambda: LRCN(4, size=48, width=1 / 8, hidden=8, dropout=(0, 0)), (3, 2, 48, 48)),
    "cnnm": (lambda: CNNM(4, 20, size=48, width=1 / 8, dropout=0), (20, 48, 48)),
}
every_model = pytest.mark.parametrize("name", MODELS)


def build(name):
    np.random.seed(0)
    make, shape = MODELS[name]
    return make(), np.random.standard_normal((4, *shape)).astype(np.float32), np.arange(4, dtype=np.int32)


def infer(net, x, **options):
    with chainer.using_config("train", False), chainer.no_backprop_mode():
        return net(x, **options)


def test_activations_are_pytorchs():
    net, twin = randomized(MODELS["resnet3d"][0]), twins.ResNet(4, 10, width=8).eval()
    twins.copy_weights(arrays_of(net), twin)
    x = build("resnet3d")[1]
    found = infer(net, x, layers=["layer2", "pool1"])
    with torch.no_grad():
        pool1 = twin.maxpool(twin.bn1(twin.conv1(torch.from_numpy(x))).relu())
        layer2 = twin.layer2(twin.layer1(pool1))
    assert list(found) == ["layer2", "pool1"]
    assert relative_error(found["pool1"].array, pool1) < 1e-4
    assert relative_error(found["layer2"].array, layer2) < 1e-4


def test_lrcn_gives_each_frames_activations_along_time():
    net, x, _ = build("lrcn")
    whole, frame = (infer(link, h, layers=["conv5", "fc6"]) for link, h in ((net, x), (net.cnn, x[:, :, 1])))
    for name, activation in frame.items():
        assert relative_error(whole[name].array[:, :, 1], activation.array) < 1e-4


@every_model
def test_the_gradient_of_the_input_is_channels_first(name):
    net, x, _ = build(name)
    for param in net.params():
        param.array = param.array.astype(float)
    x, direction = chainer.Variable(x.astype(float)), np.random.standard_normal(x.shape)
    with chainer.using_config("train", False):
        F.sum(net(x)).backward()
    ahead, behind = (infer(net, x.array + step * direction).array.sum() for step in (1e-7, -1e-7))
    assert (x.grad * direction).sum() == pytest.approx((ahead - behind) / 2e-7, rel=1e-3)


@every_model
def test_any_other_input_is_refused(name):
    net, x, _ = build(name)
    for wrong in (np.moveaxis(x, 1, -1), x[0], x[:, :2], x[:0], np.moveaxis(x[:, :, :3], 1, -1)):
        with pytest.raises(ValueError, match=r"takes \(N, .*channels first, not \("):
            net(wrong)
    for wrong in (x.astype(np.uint8), x.astype(np.float64), x.astype(np.float16), torch.from_numpy(x)):
        with pytest.raises(TypeError, match=r"takes (float32|a numpy array)"):
            net(wrong)
    with pytest.raises(ValueError, match=r"no layer 'res5'. It has: conv1, pool1, .*, fc\."):
        net(x, layers=["res5"])


@every_model
@pytest.mark.parametrize("optimizer", [optimizers.Adam, nn.MomentumSGD])
def test_a_stock_trainer_learns_and_resumes(name, optimizer, tmp_path):
    def trainer(steps):
        net, x, labels = build(name)
        own = optimizer().setup(L.Classifier(net))
        own.add_hook(optimizer_hooks.WeightDecay(1e-4))
        batches = chainer.iterators.SerialIterator(chainer.datasets.TupleDataset(x, labels), 4, shuffle=False)
        return training.Trainer(training.StandardUpdater(batches, own), (steps, "iteration"), str(tmp_path)), own.target

    (half, early), (whole, model), (resumed, again) = trainer(1), trainer(8), trainer(8)
    half.run()
    whole.run()
    assert model.loss.array < early.loss.array
    serializers.save_npz(tmp_path / "snapshot.npz", half)
    serializers.load_npz(tmp_path / "snapshot.npz", resumed)
    resumed.run()
    for key, array in arrays_of(model).items():
        np.testing.assert_array_equal(arrays_of(again)[key], array)


class Mixed(chainer.Sequential):
    def __init__(self):
        super().__init__(L.Linear(None, 6), L.BatchNormalization(6), nn.Linear(6, 6))


@pytest.mark.parametrize("optimizer", [optimizers.MomentumSGD, optimizers.Adam, nn.MomentumSGD])
@pytest.mark.parametrize("when", ["before setup", "after setup", "before a copy"])
def test_a_frozen_link_of_any_kind_stays_as_it_is(optimizer, when):
    x = np.random.default_rng(0).standard_normal((8, 5), np.float32)
    net = chainer.Chain(trunk=Mixed(), fc=L.Linear(6, 2))
    net.trunk(x)
    if when != "after setup":
        nn.freeze(net.trunk)
    net = copy.deepcopy(net) if when == "before a copy" else net
    own = optimizer().setup(net)
    own.add_hook(optimizer_hooks.WeightDecay(0.1))
    if when == "after setup":
        nn.freeze(net.trunk)
    before = copy.deepcopy(arrays_of(net))
    own.update(lambda: F.sum(net.fc(net.trunk(x)) ** 2))
    assert {key for key, array in arrays_of(net).items() if (array != before[key]).any()} == {"fc/W", "fc/b"}
    assert not net.trunk(x).requires_grad


def test_a_write_into_the_weights_shows_at_once():
    net, x, _ = build("resnet3d")
    infer(net, x)
    net.conv1.bn.gamma.array[:] = 0
    assert not infer(net, x, layers=["conv1"])["conv1"].array.any()


def test_a_copy_can_draw_new_weights():
    net = build("cnnm")[0]
    new = net.copy(mode="init").fc6.W.array
    assert new.std() == pytest.approx(net.fc6.W.array.std(), rel=0.05)
    assert abs(np.corrcoef(new.ravel(), net.fc6.W.array.ravel())[0, 1]) < 0.05


def test_a_second_derivative_is_refused_and_not_taken_for_zero():
    net, x, _ = build("cnnm")
    x = chainer.Variable(x)
    with pytest.raises(RuntimeError, match="no second derivative"):
        chainer.grad([F.sum(net(x))], [x], enable_double_backprop=True)


def test_recipes_can_be_imported_without_chainer():
    code = "import sys, stair.catalogue; from stair import ClipRecipe; sys.exit('chainer' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
