"""The GPU back end chooses among engines and foldings by timing, so any of them may be used."""

import pytest

pytest.importorskip("cupy")

from stair_core import nn
from stair_core.nn.gpu import conv, folding
from tests.stair_core.nn.test_against_chainer import FIRST_LAYERS


@pytest.mark.parametrize("target", ["emulated-fp16", pytest.param("gpu-fp16", marks=pytest.mark.gpu)], indirect=True)
@pytest.mark.parametrize("name", FIRST_LAYERS)
def test_every_folding_gives_the_same_layer(name, target, monkeypatch):
    build, shape = FIRST_LAYERS[name]
    link = build()
    options = folding.candidates(shape[1:-1], next(p.shape for p in link.params() if p.ndim > 1), link.window)
    assert len(options) > 2
    for option in options:
        monkeypatch.setattr(conv, "_choose_folding", lambda *_, option=option: option)
        target.compare(link, shape)


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["gpu-fp32", "gpu-fp16"], indirect=True)
def test_layers_large_enough_to_be_timed(target):
    for link, shape in [
        (nn.ConvBN(3, 64, 7, (1, 2, 2), 3, relu=True), (2, 8, 56, 56, 3)),
        (nn.ConvBN(64, 64, 3, pad=1, relu=True), (2, 4, 28, 28, 64)),
        (nn.Conv(2, 96, 256, 5, pad=2, groups=2, relu=True), (4, 27, 27, 96)),
    ]:
        target.compare(link, shape)
