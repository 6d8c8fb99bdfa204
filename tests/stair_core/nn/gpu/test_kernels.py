"""Our own kernels and the forms of a first layer. test_against_chainer.py has each layer."""

import pytest

pytest.importorskip("cupy")

import chainer
import cupy
import numpy as np

from stair_core import nn
from stair_core.nn import check, gpu
from stair_core.nn.gpu import conv, folding, kernel
from tests.stair_core.nn.test_against_chainer import FIRST_LAYERS
from tests.support.simulated import SIMULATED

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("target", ["gpu-fp16"], indirect=True)
@pytest.mark.parametrize("name", FIRST_LAYERS)
def test_every_folding_gives_the_same_layer(name, target, monkeypatch):
    build, shape = FIRST_LAYERS[name]
    link = build()
    options = folding.candidates(shape[1:-1], next(p.shape for p in link.params() if p.ndim > 1), link.window)
    assert len(options) > 2
    for option in (*options, None):
        monkeypatch.setattr(conv, "_folding_for", lambda *_, option=option: option)
        target.compare(link, shape)


@pytest.mark.parametrize("target", ["gpu-fp16"] if SIMULATED else ["gpu-fp32", "gpu-fp16"], indirect=True)
def test_layers_large_enough_to_be_timed(target):
    target.compare(nn.ConvBN(3, 64, 7, (1, 2, 2), 3, relu=True), (1, 8, 64, 64, 3))
    target.compare(nn.Conv(2, 96, 256, 5, pad=2, groups=2, relu=True), (3, 27, 27, 96))


def test_every_kernel_is_self_checked_and_assembles(monkeypatch):
    """The simulated device stops at PTX, so the last stage of compiling is tried here."""
    launched, compiled = {}, kernel.compiled

    def recording(which, **constants):
        launched[which.name] = which.code(**constants)
        return compiled(which, **constants)

    monkeypatch.setattr(kernel, "compiled", recording)
    for dtype in (np.float32, np.float16):
        check.check_layers(chainer.get_device("@cupy:0"), dtype)
    modules = [module for module in vars(gpu).values() if isinstance(module, type(gpu))]
    defined = {value.name for module in modules for value in vars(module).values() if isinstance(value, kernel.Kernel)}
    # A card without tensor cores folds nothing.
    assert defined - {"fold", "gather"} <= launched.keys() <= defined
    for name, source in launched.items():
        program = cupy.cuda.compiler._NVRTCProgram(source, f"{name}.cu", method="cubin")
        assert name.encode() in program.compile(("-arch=sm_90", "--std=c++17"))[0]
