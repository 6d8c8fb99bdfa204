from dataclasses import dataclass

import chainer
import numpy as np
import pytest
from hypothesis import Phase, given, settings

from stair_core import nn
from stair_core.nn import check
from tests.support.simulated import SIMULATED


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


ON_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("gpu-fp32", "gpu-fp16")]


@pytest.fixture(params=["cpu", *ON_GPU])
def target(request):
    if request.param == "cpu":
        return Target(check.CPU, np.float32, 1e-4, 40)
    nn.use_gpu(0)
    device, examples = chainer.get_device("@cupy:0"), 4 if SIMULATED else 12
    if request.param == "gpu-fp16":
        return Target(device, np.float16, check.TOLERANCE, examples)
    return Target(device, np.float32, 1e-4 if SIMULATED else check.TOLERANCE, examples)  # only a real one has TF32
