"""Each importer on a file of the real format and size, against PyTorch fed as the file's authors fed it."""

import collections

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import torch

import lrcn.weights
import resnet3d.weights
import two_stream.weights
from lrcn.model import LRCN
from resnet3d.model import ResNet3D
from stair.catalogue import RECIPES
from stair_core import nn
from stair_core.errors import StairError
from tests.support import twins
from tests.support.networks import arrays_of, first, infer, relative_error
from tests.support.weight_files import random_module, write_caffe
from two_stream.model import CNNM

IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def pixels(*shape):
    """Smooth RGB patterns, whose channels have different means."""
    noise = np.random.default_rng(0).uniform(0, 1, (*shape[:-2], shape[-2] // 8, shape[-1] // 8, 3))
    return (noise.repeat(8, axis=-2).repeat(8, axis=-3) * [255, 180, 90]).astype(np.uint8)


def their_input(rgb, mean, std=1, scale=1):
    return torch.from_numpy(((rgb * scale - mean) / std).astype(np.float32)).movedim(-1, 1)


def our_input(rgb, pretrained):
    return ((rgb - np.array(pretrained.settings["mean"])) / pretrained.settings["std"]).astype(np.float32)


def filled(build, pretrained, head=None):
    """Our network with the imported arrays, which must be all of its own but the last layer's and the LSTM's."""
    with nn.skip_init():
        model = build()
    arrays = arrays_of(model)
    assert set(pretrained.arrays) == {name for name in arrays if not name.startswith(("fc/", "lstm/"))}
    for name, array in pretrained.arrays.items():
        assert (array.shape, array.dtype, array.flags.c_contiguous) == (arrays[name].shape, arrays[name].dtype, True)
        arrays[name][...] = array
    if head:
        model.fc.W.array[...], model.fc.b.array[...] = head.weight.numpy(), head.bias.numpy()
    return model


def our_resnet(pretrained, twin):
    settings = pretrained.settings
    return filled(lambda: ResNet3D(len(twin.fc.bias), settings["depth"], settings["shortcut"]), pretrained, twin.fc)


def alexnet(features):
    """torchvision's layout."""
    linear, relu, dropout = torch.nn.Linear, torch.nn.ReLU, torch.nn.Dropout
    classifier = [dropout(), linear(9216, 4096), relu(), dropout(), linear(4096, 4096), relu(), linear(4096, 1000)]
    return torch.nn.ModuleDict({"features": features(), "classifier": torch.nn.Sequential(*classifier)})


def as_caffe(module):
    names = ("conv1", "conv2", "conv3", "conv4", "conv5", "fc6", "fc7", "fc8")
    layers = [layer for layer in module.modules() if hasattr(layer, "weight")]
    return {name: (layer.weight, layer.bias) for name, layer in zip(names, layers, strict=True)}


@pytest.mark.parametrize("form", ["old.caffemodel", "new.caffemodel", "torchvision.pth"])
def test_alexnet(form, tmp_path):
    path, rgb = tmp_path / form, pixels(2, 224, 224)
    if form == "torchvision.pth":
        twin, x = random_module(lambda: alexnet(twins.torchvision_features)), their_input(rgb, *IMAGENET, 1 / 255)
        torch.save(twin.state_dict(), path)
    else:
        twin, x = random_module(lambda: alexnet(twins.bvlc_features)), their_input(rgb[..., ::-1], [104, 117, 123])
        write_caffe(path, as_caffe(twin), old=form.startswith("old"))
    assert path.stat().st_size == pytest.approx(244e6, rel=0.01)
    pretrained = lrcn.weights.load(str(path))
    path.unlink()
    model = filled(lambda: LRCN(5, variant=pretrained.settings["variant"]), pretrained)
    fc6 = twin.classifier[:3](twin.features(x).flatten(1))
    assert relative_error(infer(model.cnn, our_input(rgb, pretrained)), fc6) < 1e-4


def test_cnn_m(tmp_path):
    path, rgb = tmp_path / "VGG_CNN_M_2048.caffemodel", pixels(2, 224, 224)
    twin = random_module(lambda: twins.CNNM(1000, 3))
    write_caffe(path, as_caffe(twin), old=True)
    pretrained = two_stream.weights.load(str(path))
    path.unlink()
    logits = infer(filled(lambda: CNNM(1000, 3), pretrained, twin.fc), our_input(rgb, pretrained))
    assert relative_error(logits, twin(their_input(rgb[..., ::-1], [102.9801, 115.9465, 122.7717]))) < 1e-4


@pytest.mark.parametrize(("year", "depth", "shortcut", "classes"), [(2018, 34, "A", 400), (2020, 50, "B", 100)])
def test_haras_resnets(year, depth, shortcut, classes, tmp_path):
    path, rgb = tmp_path / "resnet.pth", pixels(1, 8, 64, 64)
    twin = random_module(lambda: twins.ResNet(classes, depth, shortcut))
    checkpoint = {"epoch": 200, "arch": f"resnet-{depth}", "state_dict": twin.state_dict()}
    if year == 2018:  # PyTorch 0.3 had no zip files, and its batch norm no counter
        checkpoint["state_dict"] = {f"module.{name}": t for name, t in twin.state_dict().items() if t.ndim}
        x = their_input(rgb, [114.7748, 107.7354, 99.4750])
    else:
        checkpoint["scheduler"] = {"milestones": collections.Counter([50, 100, 150])}
        x = their_input(rgb, [0.4345, 0.4051, 0.3775], [0.2768, 0.2713, 0.2737], 1 / 255)
    torch.save(checkpoint, path, _use_new_zipfile_serialization=year == 2020)
    pretrained = resnet3d.weights.load(str(path))
    path.unlink()
    assert (pretrained.settings["depth"], pretrained.settings["shortcut"]) == (depth, shortcut)
    assert relative_error(infer(our_resnet(pretrained, twin), our_input(rgb, pretrained)), twin(x)) < 1e-4


@pytest.mark.parametrize(
    ("recipe", "build"),
    [("resnext3d", lambda: twins.ResNeXt(400)), ("wide-resnet3d", lambda: twins.WideResNet(400, 14))],
)
def test_haras_wider_networks(recipe, build, tmp_path):
    path, rgb, twin = tmp_path / "kinetics.pth", pixels(1, 8, 64, 64), random_module(build)
    state = {f"module.{name}": t for name, t in twin.state_dict().items() if t.ndim}
    torch.save({"epoch": 200, "state_dict": state}, path, _use_new_zipfile_serialization=False)
    pretrained = RECIPES[recipe].load_weights(str(path))
    with pytest.raises(StairError, match=f"is not a ResNet but .* for the recipe {recipe}"):
        RECIPES["resnet3d"].load_weights(str(path))
    path.unlink()
    model = filled(lambda: RECIPES[recipe].changed(pretrained.settings).build(400), pretrained, twin.fc)
    expected = twin(their_input(rgb, [114.7748, 107.7354, 99.4750]))
    assert relative_error(infer(model, our_input(rgb, pretrained)), expected) < 1e-4


@pytest.mark.parametrize(
    ("prefix", "counters", "scheduler", "year"),
    [("", False, False, 2018), ("module.", True, False, 2018), ("", True, False, 2020), ("module.", True, True, 2020)],
)
def test_the_year_of_a_checkpoint_decides_its_input_and_is_told(prefix, counters, scheduler, year, tmp_path):
    state = random_module(lambda: twins.ResNet(2, 10)).state_dict()
    checkpoint = {"state_dict": {prefix + name: t for name, t in state.items() if t.ndim or counters}}
    torch.save(checkpoint | ({"scheduler": {}} if scheduler else {}), tmp_path / "net.pth")
    pretrained = resnet3d.weights.load(str(tmp_path / "net.pth"))
    std = {2018: "1.0,1.0,1.0", 2020: "70.584,69.1815,69.7935"}[year]
    assert f"a ResNet-10 with shortcut B from Hara's code of {year}" in pretrained.assumptions
    assert f"std={std}" in pretrained.assumptions


def timm_twin(depth):
    try:
        path = huggingface_hub.hf_hub_download(f"timm/resnet{depth}.a1_in1k", "model.safetensors")
    except OSError as error:
        pytest.skip(f"needs the Hugging Face hub: {error}")
    twin = twins.ResNet(1000, depth, ndim=2)
    twin.load_state_dict(safetensors.torch.load_file(path))
    return twin.eval().requires_grad_(False)


@pytest.mark.parametrize(
    ("depth", "length", "frames", "size"),
    [(18, 16, None, 224), (18, 5, None, 64), (18, 30, 30, 64), (34, 16, 16, 112), (50, 12, 12, 64)],
)
def test_inflated_timm_gives_the_2d_logits_on_a_still_clip(depth, length, frames, size, record_property):
    twin, rgb = timm_twin(depth), pixels(1, size, size)
    pretrained = resnet3d.weights.load(f"timm/resnet{depth}.a1_in1k", frames)
    logits = infer(our_resnet(pretrained, twin), our_input(rgb[:, None].repeat(length, axis=1), pretrained))
    error = float(np.abs(logits - twin(their_input(rgb, *IMAGENET, 1 / 255)).numpy()).max())
    record_property("logits", error)
    assert error < 1e-3


def test_inflated_weights_see_every_frame_and_can_learn_their_order(tmp_path):
    twin = random_module(lambda: twins.ResNet(2, 10, ndim=2))
    safetensors.torch.save_file(twin.state_dict(), tmp_path / "2d.safetensors")
    pretrained = resnet3d.weights.load(str(tmp_path / "2d.safetensors"), frames=16)
    model = our_resnet(pretrained, twin)
    clip = our_input(pixels(1, 16, 32, 32), pretrained)
    altered = np.repeat(clip, 16, axis=0)
    altered[range(16), range(16)] *= -1
    assert (np.abs(infer(model, altered) - infer(model, clip)).max(axis=1) > 1e-4).all()

    model(first(np.concatenate([clip, clip[:, ::-1]])))[0, 0].backward()
    for link in (model.conv1, model.layer1[0].conv1, model.layer3[0].conv2):
        before, after = (link.conv.W.grad[:, :, tap] for tap in (0, -1))
        assert min(np.abs(before).max(), np.abs(after).max()) > 0
        assert relative_error(before, after) > 0.1


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: state.pop("layer2.0.bn1.running_var"), "layer2.0.bn1.running_var is missing"),
        (lambda state: state.update({"layer1.0.se.weight": torch.ones(3)}), "layer1.0.se.weight is unexpected"),
        (lambda state: state.update({"fc.1.weight": torch.ones(3)}), "fc.1.weight is unexpected"),
        (lambda state: state.update({"bn1.bias": torch.ones(1)}), r"bn1.bias is \(1,\), not \(64,\)"),
        (lambda state: state["bn1.weight"].fill_(torch.nan), "bn1.weight holds NaN"),
        (lambda state: state.update({"layer4.1.bn1.bias": torch.ones(512)}), r"\(1, 1, 1, 2\) blocks"),
    ],
)
def test_every_tensor_is_accounted_for(damage, message, tmp_path):
    state = random_module(lambda: twins.ResNet(2, 10, ndim=2)).state_dict()
    damage(state)
    torch.save(state, tmp_path / "odd.pth")
    with pytest.raises(StairError, match=f"odd.pth is not .*{message}"):
        resnet3d.weights.load(str(tmp_path / "odd.pth"))


@pytest.mark.parametrize("package", [lrcn, two_stream, resnet3d])
@pytest.mark.parametrize("name", ["other.caffemodel", "other.pth"])
def test_another_networks_file_is_refused(package, name, tmp_path):
    write_caffe(tmp_path / "other.caffemodel", {"conv1": [np.ones((20, 1, 5, 5)), np.ones(20)]}, old=False)
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "other.pth")
    with pytest.raises(StairError, match=f"{name} is not"):
        package.weights.load(str(tmp_path / name))
