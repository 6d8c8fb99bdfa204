import shutil
from dataclasses import dataclass

import chainer
import numpy as np
import pytest
from hypothesis import Phase, given, settings

from stair_core import nn
from stair_core.nn import check


@dataclass
class Target:
    """Where the fast layers run, how closely they must agree with Chainer's, and how many examples are affordable."""

    device: object
    dtype: type
    tolerance: float
    examples: int

    def assert_close(self, errors):
        assert max(errors.values()) <= self.tolerance, errors

    def compare(self, link, *shapes, **options):
        errors = check.compare_layer(link, shapes, self.device, self.dtype, **options)
        self.assert_close(errors)
        return errors

    def for_all(self, **strategies):
        """Run the decorated property now. Where each example compiles kernels, shrinking would take too long."""
        phases = [Phase.generate] if self.examples < 20 else list(Phase)
        return lambda test: settings(max_examples=self.examples, phases=phases)(given(**strategies)(test))()


@pytest.fixture
def emulated(monkeypatch):
    """Kernels that have run on the emulator, as (source, name)."""
    pytest.importorskip("cupy")
    if not shutil.which("g++"):
        pytest.skip("the GPU emulator needs g++")
    from tests.stair_core.nn import emulator

    return emulator.install(monkeypatch)


ON_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("gpu-fp32", "gpu-fp16")]


@pytest.fixture(params=["cpu", "emulated-fp32", "emulated-fp16", *ON_GPU])
def target(request):
    if request.param == "cpu":
        return Target(check.CPU, np.float32, 1e-4, 40)
    half = request.param.endswith("fp16")
    if request.param.startswith("emulated"):
        request.getfixturevalue("emulated")
        return Target(check.CPU, np.float16, check.TOLERANCE, 4) if half else Target(check.CPU, np.float32, 1e-4, 6)
    nn.use_gpu(0)
    return Target(chainer.get_device("@cupy:0"), np.float16 if half else np.float32, check.TOLERANCE, 12)
