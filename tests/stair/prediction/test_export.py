import json
import os
import re
import subprocess
import sys
from pathlib import Path

import chainer
import chainer.functions as F
import chainer.links as L
import cv2
import numpy as np
import onnx
import pytest

import stair
from stair.catalogue import RECIPES
from stair.models.own import import_recipe
from stair.models.recipes import APPEARANCE, MOTION, SIGLIP
from stair.models.siglip import squeeze
from stair.models.vote import Vote
from stair.prediction.export.converting import convert
from stair.prediction.export.files import export
from stair.prediction.export.graph import CannotExport
from stair.prediction.input import VideoInput
from stair_core.loading.loader import read_views
from stair_core.models.network import Network
from stair_core.models.state import state_of
from stair_core.video import write_video
from tests.support import commands

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

rng = np.random.default_rng(0)


def random(*shape):
    return rng.normal(size=shape).astype(np.float32)


def run(file, **inputs):
    """The first output, and the metadata."""
    session = onnxruntime.InferenceSession(file)
    about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    return session.run(None, inputs)[0], about


def assert_exports(network, file, frames):
    """On a video's own views, against the fast layers. Returns the mean probabilities."""
    onnx.checker.check_model(file, full_check=True)
    source = VideoInput(frames, network.streams).whole()
    batch = read_views(network.sampling, source, network.recipe.test_views(source)[:5], network.recipe.size)
    views, (scale, shift) = batch.pixels.astype(np.float32), np.moveaxis(batch.affine, 1, 0)
    if "dx and dy" in network.input.normalisation.values:
        views = (views * scale[..., None, None] + shift[..., None, None]) / network.input.gain
    theirs, about = run(file, views=views)
    ours = network.probabilities(batch)
    assert np.ptp(ours) > 1e-3 and about["classes"] == list(network.classes)
    np.testing.assert_allclose(theirs, ours, atol=1e-5)
    return theirs.mean(axis=0, keepdims=True)


def unsettled(network):
    """With weights and statistics that a mistake would show in."""
    for name, array in state_of(network.link).items():
        if name.endswith(("gamma", "avg_var")):
            array[...] = rng.uniform(0.5, 1, array.shape)
        elif name.endswith(("/b", "beta", "avg_mean")) or name.startswith("fc/"):
            array[...] = rng.normal(0, 0.1, array.shape)
    return network


FRAMES = list(commands.moving_square((2, 0), seed=1))
SMALL = [name for name in RECIPES if name.endswith("-small")]


@pytest.mark.parametrize(
    ("name", "settings"),
    [*((name, {}) for name in SMALL), ("resnet3d-small", {"shortcut": "A"}), ("lrcn-small", {"variant": "bvlc"})],
)
def test_every_recipe_exports(name, settings, tmp_path):
    network = unsettled(Network(RECIPES[name].changed(commands.TINY.get(name, {}) | settings), "abc"))
    network.save(tmp_path / "model.npz")
    commands.stair("export", tmp_path / "model.npz", "--out", tmp_path / "a.onnx")
    assert_exports(stair.load(tmp_path / "model.npz").classifier, tmp_path / "a.onnx", FRAMES)


def assert_fusion_exports(model, folder):
    printed = commands.stair("export", model, "--out", folder / "a.onnx").out.split()
    fusion = stair.load(model).classifier
    names = [network.recipe.kind for network in fusion.networks]
    assert printed == [*(str(folder / f"a.{name}.onnx") for name in names), str(folder / "a.onnx")]
    scores = [assert_exports(*pair, FRAMES) for pair in zip(fusion.networks, printed, strict=False)]
    fused, about = run(folder / "a.onnx", **dict(zip(names, scores, strict=True)))
    np.testing.assert_allclose(fused, fusion.combine(scores), atol=1e-5)
    assert about["parts"] == {name: f"a.{name}.onnx" for name in names}


def test_a_fused_model_exports_its_parts_and_its_rule(runs, tmp_path):
    assert_fusion_exports(runs / "two-stream", tmp_path)


@pytest.mark.parametrize("appearance", [APPEARANCE, SIGLIP], ids=lambda recipe: recipe.name)
def test_a_fine_tuned_model_exports(appearance, tmp_path, monkeypatch):
    monkeypatch.setattr("stair.models.siglip.DEPTH", 1)
    small = {"size": 32, "short_side": 32}
    networks = [unsettled(Network(recipe.changed(small), "abc")) for recipe in (appearance, MOTION)]
    Vote(*networks).save(tmp_path / "model.npz")
    assert_fusion_exports(tmp_path / "model.npz", tmp_path)


OWN = """
import chainer, chainer.functions as F, chainer.links as L, stair

class Recipe(stair.ClipRecipe):
    def build(self, n_classes):
        layers = L.Convolution3D(3, 4, 2), L.BatchNormalization(4), F.{}, F.dropout, L.Linear(None, n_classes)
        return chainer.Sequential(*layers)

RECIPE = Recipe(name="own", frames=4, size=16, short_side=32)
"""


@pytest.mark.parametrize("function", ["relu", "arctan"])
def test_a_users_own_model_exports_or_is_told_why_not(function, tmp_path):
    (tmp_path / f"with_{function}.py").write_text(OWN.format(function))
    recipe = f"{tmp_path}/with_{function}.py:RECIPE"
    network = unsettled(Network(import_recipe(recipe), "abc"))
    network.save(tmp_path / "model.npz")
    arguments = "export", tmp_path / "model.npz", "--recipe", recipe, "--out", tmp_path / "a.onnx"
    if function == "relu":
        commands.stair(*arguments)
        assert_exports(network, tmp_path / "a.onnx", FRAMES)
    else:
        assert "arctan" in commands.stair(*arguments, status=1).err and not (tmp_path / "a.onnx").exists()


def test_the_manuals_example_agrees_with_predict_and_imports_none_of_ours(data, tmp_path):
    page = (Path(__file__).parents[3] / "docs/predicting.md").read_text()
    (example,) = (code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "onnxruntime" in code)
    # Smooth and not too small, since the example does not pass frames through JPEG.
    commands.stair(
        *commands.training("resnet3d-small", data, run := tmp_path / "run", size=40, short_side=48, batch_size=5)
    )
    commands.stair("export", run, "--out", tmp_path / "model.onnx")
    colours = np.random.default_rng(0).integers(256, size=(3, 6, 3), dtype=np.uint8)
    scene = cv2.resize(colours, (200, 96), interpolation=cv2.INTER_CUBIC)
    write_video(video := tmp_path / "clip.mov", [scene[:, 4 * t : 4 * t + 160] for t in range(8)], 10)
    guard = "import sys; sys.modules.update(stair=None, stair_core=None, chainer=None)\n"
    code = f"{guard}{example}print(scores.tolist())"
    *_, label, scores = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).splitlines()
    ours = stair.load(run).predict(video)
    assert label == ours.label and json.loads(scores) == pytest.approx(ours.probabilities, abs=0.002)


def test_zero_shot_exports(downloads, tmp_path):
    model, frame = stair.load("zero-shot", classes=["a square", "a box", "a chessboard"]), FRAMES[0]
    source = VideoInput([frame.repeat(8, 0).repeat(8, 1)], model.streams).whole()
    ours = model.classifier.score(source)
    export(model.classifier, tmp_path / "a.onnx")
    del model
    theirs, about = run(tmp_path / "a.onnx", views=squeeze(source.frames([0]))[None].astype(np.float32))
    np.testing.assert_allclose(theirs[0], ours, atol=1e-4)
    assert (about["size"], about["crop"], about["square"]) == (224, 1, False)


def test_a_users_file_is_not_replaced(runs, tmp_path):
    (tmp_path / "a.temporal.onnx").write_text("mine")
    assert "in the way" in commands.stair("export", runs / "two-stream", "--out", tmp_path / "a.onnx", status=1).err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def recurrent(x, lstm=L.LSTM(20, 3)):  # noqa: B008
    lstm.reset_state()
    return [lstm(step) for step in F.separate(x, axis=1)][-1]


STOCK = {
    "convolution": L.Convolution2D(6, 4, (3, 2), stride=(2, 1), pad=(2, 0), dilate=(2, 1), groups=2, initial_bias=1),
    "covering": L.ConvolutionND(2, 6, 2, 2, stride=2, cover_all=True),
    "max pooling": lambda x: F.max_pooling_2d(x, 2) + F.max_pooling_nd(x, 3, 2, 1, cover_all=False),
    "mean pooling": lambda x: F.average_pooling_2d(x, 3, 1, 1) * F.average_pooling_nd(x, 3, 1, 1, pad_value=None),
    "norms": lambda x: F.normalize(F.local_response_normalization(x, 4, alpha=0.5), axis=2),
    "batch norm": L.BatchNormalization(6, initial_avg_mean=random(6), initial_gamma=2),
    "activations": lambda x: F.leaky_relu(x) + F.elu(x) + F.clipped_relu(x, 0.5) + F.sigmoid(x) + F.dropout(x),
    "arithmetic": lambda x: (1 - x) / (2 + x**2) - 3 / F.exp(-abs(x)) + F.maximum(x, F.square(x)) * np.ones(5, "f"),
    "reductions": lambda x: F.sum(x, (2, 3)) + F.mean(x, (2, 3)) * F.max(F.min(x, 2, keepdims=True), (2, 3)),
    "axes": lambda x: (
        F.relu(F.rollaxis(F.swapaxes(x, 1, 3), 3, 1)) + F.transpose(x, (0, 1, -1, 2)) * np.arange(4.0, dtype="f")
    ),
    "slices": lambda x: F.concat([x[:, ::-2, -1, None], x[:, 1:4, 0][:, :, None], x[..., 2:3, :][:, :3]], axis=3),
    "splits": lambda x: F.stack([*F.split_axis(x, 2, 1), F.split_axis(x, [1, 4], 1)[1]], axis=2),
    "padding": lambda x: F.pad(x, ((0, 0), (0, 1), (2, 0), (1, 1)), "constant", constant_values=2),
    "frames as a batch": lambda x: F.log_softmax(x.reshape(-1, 20)).reshape(len(x), -1),
    "broadcast": lambda x: F.broadcast_to(F.mean(x, 1, keepdims=True), x.shape) - x,
    "lstm": recurrent,
}


@pytest.mark.parametrize("name", STOCK)
def test_chainers_own_functions_export_for_any_batch(name):
    model = convert(lambda x: {"y": STOCK[name](x)}, {"x": (6, 4, 5)}, name)
    onnx.checker.check_model(model, full_check=True)
    for x in (random(1, 6, 4, 5), random(7, 6, 4, 5)):
        with chainer.using_config("train", False):
            expected = STOCK[name](chainer.Variable(x)).array
        np.testing.assert_allclose(run(model.SerializeToString(), x=x)[0], expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: F.relu(x - x.array.mean()), "outside"),
        (lambda x: F.relu(np.sort(x.array)), "outside"),
        (lambda x: chainer.Variable(x.array * 2), "outside"),
        (lambda x: x / len(x), "batch"),
        (lambda x: F.stack(F.separate(x)), "batch"),
        (lambda x: x[:, [0, 2]], "indexes"),
        (F.arctan, "arctan"),
    ],
)
def test_what_would_be_exported_wrongly_is_refused(function, cause):
    with pytest.raises(CannotExport, match=cause):
        convert(lambda x: {"y": function(x)}, {"x": (4,)}, "mine")
