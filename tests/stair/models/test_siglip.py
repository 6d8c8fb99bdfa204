"""SigLIP against `transformers`, and the transformer's fast steps against Chainer's own functions."""

import chainer
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from stair.models import siglip
from stair.models.transformer import Attention, FeedForward, LayerNorm, read_part
from stair_core import nn
from stair_core.errors import StairError
from tests.support.videos import numbered, quadrants

TEXTS = ["A person, brushing  TEETH!", "歯を磨く café", "", "far too long " * 40]


@pytest.fixture
def references(downloads):
    pytest.importorskip("transformers")
    from tests.support import references

    return references


def unit(output):
    features = output.pooler_output.detach().numpy()
    return features / np.linalg.norm(features, axis=1, keepdims=True)


def test_pictures_have_the_features_of_the_reference(references):
    frames = [quadrants(360, 640), numbered(5, 100, 75)]
    theirs, prepare = references.siglip_tower("Vision"), references.siglip_preprocessor("ImageProcessorPil")
    ours = siglip.ImageTower.pretrained()
    for size in (224, 96):
        pixels = prepare(frames, size={"height": size, "width": size}, return_tensors="pt").pixel_values
        expected = unit(theirs.requires_grad_(False)(pixels, interpolate_pos_encoding=True))
        np.testing.assert_allclose(ours.embed(frames, size), expected, atol=2e-5)


def test_texts_have_the_tokens_and_features_of_the_reference(references):
    tokenize = references.siglip_preprocessor("Tokenizer")
    tokens = tokenize(TEXTS, padding="max_length", truncation=True, return_tensors="pt").input_ids
    expected = unit(references.siglip_tower("Text").requires_grad_(False)(tokens))
    ours = siglip.TextTower.pretrained(siglip.WEIGHTS.fetch("spiece.model").parent)
    np.testing.assert_array_equal(ours.tokenize(TEXTS), tokens)
    np.testing.assert_allclose(ours.embed(TEXTS), expected, atol=2e-5)


def test_the_scale_and_bias_are_those_of_the_file(downloads):
    stored = read_part(siglip.WEIGHTS.fetch(), "logit_")
    np.testing.assert_allclose([siglip.SCALE, siglip.BIAS], [*np.exp(stored["scale"]), *stored["bias"]], rtol=1e-6)


@pytest.mark.gpu
def test_a_gpu_gives_the_features_of_the_cpu(downloads):
    for tower, embed in (
        (siglip.ImageTower, lambda link: link.embed([quadrants(), numbered(3)], 32)),
        (siglip.TextTower, lambda link: link.embed(TEXTS[:1])),
    ):
        link = tower.pretrained()
        del link.layers[2:]  # the others are alike
        expected = embed(link)
        np.testing.assert_allclose(embed(link.to_device("@cupy:0")), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>", "cannot be read"),
        (safetensors.numpy.save({"vision_model.x": np.zeros(3, np.float32)}), "is not SigLIP"),
        (safetensors.numpy.save({"vision_model.head.probe": np.zeros((1, 1, 8), np.float32)}), "is not SigLIP"),
    ],
    ids=["damaged", "another network", "a part"],
)
def test_a_wrong_file_is_named(tmp_path, content, message):
    (tmp_path / "model.safetensors").write_bytes(content)
    with pytest.raises(StairError, match=rf"model\.safetensors {message}"):
        siglip.ImageTower.pretrained(tmp_path)


@given(st.integers(1, 3), st.integers(1, 300), st.integers(1, 300), st.integers(1, 4), st.booleans())
def test_inference_equals_chainers_functions(batch, queries, keys, heads, one_query):
    rng, width = np.random.default_rng(queries), 6 * heads
    attention, norm, mlp = Attention(width, heads), LayerNorm(width, 1e-5), FeedForward(width, 200, gelu=True)
    model = chainer.ChainList(attention, norm, mlp)
    for param in model.params():
        param.array[:] = rng.normal(0, 0.3, param.shape)
    q = rng.standard_normal((1 if one_query else batch, queries, width), np.float32)
    k, v = 3 * rng.standard_normal((2, batch, keys, width), np.float32)
    with chainer.no_backprop_mode():
        fast = mlp(norm(attention(q, k, v))).array
        nn.configure(model, "stock")
        np.testing.assert_allclose(fast, mlp(norm(attention(q, k, v))).array, atol=2e-4)
