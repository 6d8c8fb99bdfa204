"""The GPU back end where there is no GPU: its kernels under an emulator, and through NVRTC."""

import re

import numpy as np
import pytest

pytest.importorskip("cupy", reason="needs CuPy, but no GPU")

from cupy._core import core
from cupy.cuda import compiler

from benchmarks.flow_scenes import Scene, render
from flow import METHODS, TVL1, Brox
from flow.kernels import gpu, tiles
from flow.kernels.cpu import Cpu
from flow.kernels.pixel import allocate, cleared
from flow.solver import estimate
from tests.flow.emulator import Emulator


@pytest.fixture
def small_tiles(monkeypatch):
    """16x12 pixels, so that a frame small enough to emulate has inner tiles."""
    monkeypatch.setattr(tiles, "QUADS_X", 8)
    monkeypatch.setattr(tiles, "QUADS_Y", 6)


def assert_matches_cpu(frames, settings):
    emulated, expected = (np.concatenate(list(estimate(backend, frames, settings))) for backend in (Emulator(), Cpu()))
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(emulated, expected, atol=1e-4)


@pytest.mark.parametrize("size", [(21, 35), (20, 24), (1, 19)])
@pytest.mark.parametrize(
    "settings", [Brox(0.6, updates=2, sweeps=2), TVL1(warps=1, rounds=2, iterations=3)], ids=["brox", "tvl1"]
)
def test_emulated_flow_matches_the_cpu(small_tiles, size, settings):
    assert_matches_cpu(render(Scene(size, layers=1, shift=2), 0)[0], settings)


def test_each_pair_stops_by_itself(small_tiles):
    # The still pair stops in the first round, and the others in odd and even rounds of later blocks.
    frames = np.concatenate([render(Scene((13, 19), shift=shift), 1)[0] for shift in (0.3, 1)])[[0, 0, 1, 2, 3]]
    assert_matches_cpu(frames, TVL1(levels=1, warps=2, blocks=3, rounds=3, iterations=1, epsilon=0.03, opencv=True))


@pytest.mark.parametrize("settings", [METHODS["brox"], METHODS["tvl1"]], ids=["brox", "tvl1"])
def test_full_size_tiles_match_the_cpu(settings):
    def solved(backend):
        rng = np.random.default_rng(0)
        flow, duals, terms, diffusivity = (cleared(allocate(np, 1, channels, 51, 67)) for channels in (2, 4, 8, 1))
        for planes in (flow, duals, terms, diffusivity):
            planes[...] = rng.uniform(0.1, 1, planes.shape)
        if isinstance(settings, Brox):
            return backend.relax_brox(flow, terms, diffusivity, settings)
        return np.hstack(backend.iterate_tvl1(flow, duals, terms, np.ones(1, bool), TVL1(rounds=1)))

    np.testing.assert_allclose(solved(Emulator()), solved(Cpu()), atol=1e-4)


def test_the_emulator_notices_a_missing_barrier(small_tiles, monkeypatch):
    monkeypatch.setattr("tests.flow.emulator.Barriers.visit_Call", lambda self, node: node)
    backend = Emulator()
    backend.cuda.syncthreads = lambda: None
    frames = render(Scene((9, 11), shift=1), 0)[0]
    assert np.isnan(next(estimate(backend, frames, Brox(updates=1, sweeps=1, median=False)))).any()


def test_every_kernel_compiles_for_sm_90():
    launched = {}

    class Recorder(Emulator):
        def launch(self, kernel, *args):
            launched[kernel] = gpu.transpile(kernel)

    with np.errstate(all="ignore"):
        for settings in (Brox(updates=1), TVL1(warps=1, rounds=1)):
            list(estimate(Recorder(), np.zeros((2, 30, 30), np.uint8), settings))
    assert len(launched) == 9

    # One program, since CuPy's headers take longer to compile than any kernel.
    source = "".join(f"#include <cupy/{name}.cuh>\n" for name in ("complex", "carray", "atomics", "float16"))
    for index, (kernel, (code, _)) in enumerate(launched.items()):
        assert "double" not in code, f"{kernel.__name__} computes in double precision"
        renamed = re.sub(rf"\b{kernel.__name__}\(", f"kernel{index}(", code)
        source += f"namespace part{index} {{\n{renamed}\n}}\n"
    options = (*launched[kernel][1], "-arch=sm_90", "--device-as-default-execution-space")
    options = core.add_cupy_include_dirs(core.add_runtime_include_dirs(options))
    cubin, _ = compiler._NVRTCProgram(source, method="cubin").compile(options)
    assert all(f".text.kernel{index}".encode() in cubin for index in range(len(launched)))
