import dataclasses
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import flow
from benchmarks.flow_scenes import Scene, endpoint_error, render
from flow.spec import FlowSpec
from stair_core.errors import StairError
from stair_core.video import write_video

pytestmark = pytest.mark.gpu


def frames_of(size):
    """Pairs that converge at different times: moving, still, and unrelated."""
    first, second = (render(Scene(size, layers=2, shift=4, turn=2), seed)[0] for seed in range(2))
    return np.stack([first[0], first[1], first[1], second[0], second[1]])


@pytest.mark.parametrize("method", flow.METHODS)
@pytest.mark.parametrize("size", [(1, 1), (3, 70), (48, 64), (49, 65), (131, 77), (256, 340)])
def test_matches_the_cpu(method, size):
    frames = frames_of(size)
    on_gpu, on_cpu = flow.compute(frames, method, gpu=0), flow.compute(frames, method)
    assert np.isfinite(on_gpu).all()
    assert endpoint_error(on_gpu[[0, 1, 3]], on_cpu[[0, 1, 3]]) < 0.005


@pytest.mark.parametrize("settings", [flow.Brox(sweeps=10), flow.TVL1(iterations=20, rounds=1, blocks=2)])
def test_the_widest_halo_matches_the_cpu(settings):
    frames = frames_of((99, 141))[:2]
    assert endpoint_error(flow.compute(frames, settings, gpu=0), flow.compute(frames, settings)) < 0.005


@pytest.mark.parametrize("method", flow.METHODS)
def test_a_pair_depends_on_no_other_pair_or_thread(method):
    frames = frames_of((120, 150))
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda index: flow.compute(frames[index : index + 2], method, gpu=0)[0], range(4)))
    np.testing.assert_array_equal(flow.compute(frames, method, gpu=0), alone)


def test_records_match_the_cpus():
    spec, frames = dataclasses.replace(FlowSpec(), bound=5), frames_of((90, 110))[:3]
    on_gpu, on_cpu = ([spec.decode(record) for record in spec.encode(frames, gpu)] for gpu in (0, None))
    assert np.abs(np.subtract(on_gpu, on_cpu, dtype=int)).mean() < 0.1


@pytest.mark.parametrize("kind", ["pack", "denseflow", "flo"])
def test_the_command_with_several_processes(tmp_path, kind):
    frames, truth = render(Scene((96, 128), shift=3), 0)
    for index in range(5):
        write_video(tmp_path / f"in/{index}.mp4", np.repeat(frames[..., None], 3, axis=3), 30)
    options = ["--out", tmp_path / "out", "--format", kind, "--gpus", "0", "--workers", "5"]
    subprocess.run([sys.executable, "-m", "stair", "flow", tmp_path / "in", *options], check=True)
    outputs = list((tmp_path / "out").glob("[0-9]*"))
    assert len(outputs) == 5
    assert all(endpoint_error(next(flow.read(output)), truth) < 0.3 for output in outputs)


def test_a_missing_gpu_is_named():
    with pytest.raises(StairError, match="no GPU 99"):
        flow.compute(frames_of((8, 8)), gpu=99)
