"""cuRAND's generators, in NumPy. Chainer's own dropout draws from them."""

import numpy as np

from tests.simulated_gpu import device, machine

_generators = {}


def _seed(generator, seed):
    _generators[generator] = np.random.default_rng(seed)


def _filling(dtype, draw):
    def generate(generator, pointer, count, *parameters):
        if machine.COMPUTES:
            device.array_at(pointer, dtype, (count,), (1,))[...] = draw(_generators[generator], *parameters, count)

    return generate


def install(curand):
    """CuPy calls these from Python alone."""
    curand.createGenerator = lambda method: device.native.cuda_handle()
    curand.destroyGenerator = curand.setGeneratorOffset = lambda *_: None
    curand.setPseudoRandomGeneratorSeed = _seed
    curand.generate = _filling("uint32", lambda rng, count: rng.integers(2**32, size=count))
    for suffix, dtype in (("", "float32"), ("Double", "float64")):
        setattr(curand, f"generateUniform{suffix}", _filling(dtype, lambda rng, count: 1 - rng.random(count)))
        setattr(curand, f"generateNormal{suffix}", _filling(dtype, np.random.Generator.normal))
