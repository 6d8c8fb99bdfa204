"""What `python -m benchmarks.flow --gpu` measures."""

import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cupy
import numpy as np

import flow
from benchmarks.flow import CLIP_FRAMES, real_clips, stair_flow, table, to_grey, write_clips
from benchmarks.flow_scenes import endpoint_error
from flow.kernels.gpu import Gpu
from flow.solver import estimate
from stair_core.parallel.devices import cpu_count


class TimedGpu(Gpu):
    """Notes each launch's time, and the size of its arrays: the bytes that it would move if it touched each once."""

    def __init__(self) -> None:
        super().__init__(0)
        self.launches = []

    def launch(self, kernel, grid, block, *args) -> None:
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        super().launch(kernel, grid, block, *args)
        end.record()
        self.launches.append((kernel.__name__, start, end, sum(getattr(arg, "nbytes", 0) for arg in args)))


def seconds(function, repeats: int = 3) -> float:
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        function()
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def profile(grey: cupy.ndarray, method: str, bandwidth: float) -> list[list[str]]:
    gpu, milliseconds, moved = TimedGpu(), Counter(), Counter()
    delay = cupy.empty(1 << 28, np.float32)
    for _ in range(150):  # lets the launches queue up, so that no kernel's time includes a wait for Python
        delay.fill(1)
    list(estimate(gpu, grey, flow.METHODS[method]))
    cupy.cuda.Device().synchronize()
    for name, start, end, size in gpu.launches:
        milliseconds[name] += cupy.cuda.get_elapsed_time(start, end)
        moved[name] += size
    return [
        [method, name, f"{1e3 * spent / (len(grey) - 1):.1f}", f"{1e3 * moved[name] / spent / bandwidth:.0%}"]
        for name, spent in milliseconds.most_common(4)
    ]


def measure(data: Path) -> None:
    name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    clips = [to_grey(clip) for clip in real_clips(data, 16)]
    batch = cupy.asarray(np.concatenate(clips))
    source, copy = cupy.ones(1 << 28, np.float32), cupy.empty(1 << 28, np.float32)
    bandwidth = 2 * source.nbytes / seconds(lambda: cupy.copyto(copy, source))

    def distance(method: str) -> float:
        pairs = ([flow.compute(clip[-4:], method, gpu) for gpu in (0, None)] for clip in clips)
        return float(np.mean([endpoint_error(*pair) for pair in pairs]))

    with ThreadPoolExecutor() as pool:
        distances = dict(zip(flow.METHODS, pool.map(distance, flow.METHODS), strict=True))
    rows, kernels = [], []
    with tempfile.TemporaryDirectory() as folder:
        pairs = write_clips(data, Path(folder), CLIP_FRAMES, copies=30)
        for method, settings in flow.METHODS.items():
            alone = (len(batch) - 1) / seconds(lambda settings=settings: list(estimate(Gpu(0), batch, settings)))
            to_disk = "not run"
            if method != "tvl1-opencv":
                kernels += profile(batch, method, bandwidth)
                to_disk = f"{pairs / stair_flow(Path(folder), '--method', method, '--gpus', '0')[0]:,.0f}"
            rows.append([method, f"{distances[method]:.4f}", f"{alone:,.0f}", to_disk])
    header = ["Method", "Pixels from the CPU's", "Pairs/s on the device", "Pairs/s from video to disk"]
    table(f"{name} with {cpu_count()} cores, 340x256; to disk over {pairs:,} pairs, start-up included", header, rows)
    header = ["Method", "Kernel", "Microseconds a pair", "Of the bandwidth"]
    table(f"The costliest kernels, against a copy's {bandwidth / 1e12:.2f} TB/s", header, kernels)
