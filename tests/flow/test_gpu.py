import dataclasses
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import flow
from benchmarks.flow_scenes import Scene, endpoint_error, render
from flow.solver import estimate
from flow.spec import FlowSpec
from stair_core.errors import StairError
from stair_core.video import write_video
from tests.support.commands import stair
from tests.support.simulated import GTX_1080_TI, SIMULATED, needs_simulator, python, reports

pytestmark = pytest.mark.gpu

LARGE = [] if SIMULATED else [(131, 77), (256, 340)]


def frames_of(size):
    """Pairs that converge at different times: moving, still, and unrelated."""
    first, second = (render(Scene(size, layers=2, shift=4, turn=2), seed)[0] for seed in range(2))
    return np.stack([first[0], first[1], first[1], second[0], second[1]])


@pytest.mark.parametrize("method", flow.METHODS)
@pytest.mark.parametrize("size", [(1, 1), (3, 70), (48, 64), (49, 65), *LARGE])
def test_matches_the_cpu(method, size):
    frames = frames_of(size)
    on_gpu, on_cpu = flow.compute(frames, method, gpu=0), flow.compute(frames, method)
    assert np.isfinite(on_gpu).all()
    # OpenCV's settings are ill-conditioned: rounding alone decides when a pair stops.
    assert endpoint_error(on_gpu[[0, 1, 3]], on_cpu[[0, 1, 3]]) < (0.02 if method == "tvl1-opencv" else 0.005)


@pytest.mark.parametrize("settings", [flow.Brox(sweeps=10), flow.TVL1(iterations=20, rounds=1, blocks=2)])
def test_the_widest_halo_matches_the_cpu(settings):
    frames = frames_of((99, 141))[:2]
    assert endpoint_error(flow.compute(frames, settings, gpu=0), flow.compute(frames, settings)) < 0.005


@pytest.mark.parametrize("method", flow.METHODS)
def test_a_pair_depends_on_no_other_pair_or_thread(method):
    frames = frames_of((20, 30) if SIMULATED else (120, 150))
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda index: flow.compute(frames[index : index + 2], method, gpu=0)[0], range(4)))
    np.testing.assert_array_equal(flow.compute(frames, method, gpu=0), alone)


def test_records_match_the_cpus():
    spec, frames = dataclasses.replace(FlowSpec(), bound=5), frames_of((50, 60))[:3]
    on_gpu, on_cpu = ([spec.decode(record) for record in spec.encode(frames, gpu)] for gpu in (0, None))
    assert np.abs(np.subtract(on_gpu, on_cpu, dtype=int)).mean() < 0.1


def test_the_command_with_several_processes(tmp_path):
    frames, truth = render(Scene((48, 64), shift=3), 0)
    for index in range(5):
        write_video(tmp_path / f"in/{index}.mp4", np.repeat(frames[..., None], 3, axis=3), 30)
    python("-m", "stair", "flow", tmp_path / "in", "--out", tmp_path / "out", "--gpus=0", "--workers=5")
    outputs = list((tmp_path / "out").glob("[0-9]*"))
    assert len(outputs) == 5
    assert all(endpoint_error(next(flow.read(output)), truth) < 0.3 for output in outputs)


@needs_simulator
def test_many_cores_do_not_overfill_a_small_card(data, tmp_path):
    command = "-m", "stair", "flow", data, "--out", tmp_path / "out", "--workers=32"
    python(*command, FAKEGPU="null", FAKEGPU_REPORT=tmp_path, **GTX_1080_TI)
    assert sum(bool(report["peak bytes"]) for report in reports(tmp_path)) == 3  # of 1.5 GiB each


def test_a_gpu_that_computes_wrong_flow_stores_none(data, tmp_path, monkeypatch):
    from flow.fields import check_gpu
    from flow.kernels.gpu import Gpu

    monkeypatch.setattr(Gpu, "relax_brox", lambda self, field, *_: field)
    check_gpu.cache_clear()
    err = stair("flow", data, "--out", tmp_path, "--gpus=0", "--workers=1", "--method=brox", status=1).err
    assert "differs from the CPU's" in err
    assert not list(tmp_path.rglob("*.pack"))


def test_frames_that_would_overflow_the_kernels_offsets_are_refused():
    from flow.kernels.gpu import Gpu

    with pytest.raises(StairError, match="too large"):
        Gpu(0).run(None, SimpleNamespace(base=SimpleNamespace(nbytes=2**31)))


def test_every_kernel_keeps_to_single_precision_and_assembles(monkeypatch):
    """The simulated device stops at PTX, so the last stage of compiling is tried here."""
    import cupy

    from flow.kernels import gpu

    launched = set()
    monkeypatch.setattr(gpu.Gpu, "launch", lambda self, kernel, *_: launched.add(kernel))
    for settings in flow.METHODS.values():
        list(estimate(gpu.Gpu(0), cupy.zeros((2, 30, 30), np.uint8), settings))
    assert len(launched) >= 9
    # One program, since CuPy's headers take longer to compile than any kernel.
    source = "".join(f"#include <cupy/{name}.cuh>\n" for name in ("complex", "carray", "atomics", "float16"))
    for index, kernel in enumerate(launched):
        code, options = gpu.transpile(kernel)
        assert "double" not in code, f"{kernel.__name__} computes in double precision"
        source += f"namespace part{index} {{\n{code.replace(f' {kernel.__name__}(', f' kernel{index}(')}\n}}\n"
    folders = cupy._core.core.add_cupy_include_dirs(cupy._core.core.add_runtime_include_dirs(options))
    program = cupy.cuda.compiler._NVRTCProgram(source, method="cubin")
    cubin, _ = program.compile((*folders, "-arch=sm_90", "--device-as-default-execution-space"))
    assert all(f".text.kernel{index}".encode() in cubin for index in range(len(launched)))


def test_a_missing_gpu_is_named():
    with pytest.raises(StairError, match="no GPU 99"):
        flow.compute(frames_of((8, 8)), gpu=99)
