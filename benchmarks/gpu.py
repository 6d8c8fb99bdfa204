"""Check this machine's GPUs, time the first, and print one table. A part that fails does not stop the others.

It needs no data. With pytest it also runs the GPU tests, and with a PyTorch for CUDA it times that beside ours, as
steps.py and epochs.py describe. Each figure comes from a process of its own, since a CUDA error outlives its cause.
"""

import argparse
import importlib.util
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from tabulate import tabulate

import flow
from benchmarks import epochs, steps, workloads
from benchmarks.flow_scenes import Scene, render
from benchmarks.jpeg_files import JpegFiles
from stair.catalogue import RECIPES
from stair_core.cache.store import Cache
from stair_core.errors import StairError, exit_on_error
from stair_core.parallel.devices import Resources, card, choose_gpus, cpu_count, gpu_count
from stair_core.parallel.launch import has_mpi
from stair_core.video import write_video

PARTS = ("doctor", "tests", "steps", "epochs", "flow")
STEPS = ("resnet3d-30", "temporal", "spatial", "lrcn")
MOST_SECONDS = 900  # for one check or figure
ON_GPU = Resources((0,))

Measure = Callable[[], float | str]
Row = tuple[str, Measure, Measure | None]  # what it is, ours, and PyTorch's


def alone(function: Callable[..., float], *arguments: object) -> float:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_answer, args=(theirs, function, arguments))
    process.start()
    theirs.close()
    try:
        answer = ours.recv() if ours.poll(MOST_SECONDS) else f"no answer in {MOST_SECONDS} s"
    except EOFError:
        answer = "the process died"
    finally:
        process.join(5)
        process.kill()
    if isinstance(answer, str):
        raise StairError(answer)
    return answer


def _answer(pipe, function, arguments) -> None:
    try:
        pipe.send(function(*arguments))
    except Exception as error:
        traceback.print_exc()
        pipe.send(f"{type(error).__name__}: {error}")


def passes(module: str) -> str:
    command = [sys.executable, "-m", *module.split()]
    if status := subprocess.call(command, stdout=sys.stderr, cwd=Path(__file__).parents[1], timeout=MOST_SECONDS):
        raise StairError(f"status {status}; its output is above")
    return "passed"


@cache
def has_peer() -> bool:
    probe = "import torch; assert torch.cuda.is_available()"
    return not subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode


def panning(frames: int, height: int, width: int, seed: int) -> list[np.ndarray]:
    """A camera that moves over a coloured texture."""
    texture = np.dstack([render(Scene((height, width + 2 * frames)), 3 * seed + colour)[0][0] for colour in range(3)])
    return [texture[:, 2 * t : 2 * t + width].copy() for t in range(frames)]


def step_rate(job: workloads.Job) -> float:
    steps.Side.start(job)
    return job.batch / statistics.median(steps.Side.sample(time.perf_counter) for _ in range(3))


def peers_step_rate(job: workloads.Job) -> float:
    return max(alone(step_rate, replace(job, side=layout)) for layout in workloads.LAYOUTS)


def step_rows(tiny: bool) -> Iterator[Row]:
    for name in STEPS:
        case = workloads.CASES[name]
        if tiny:
            case = replace(case, gpu_batch=1, shape=(2, *case.shape[1:]) if len(case.shape) == 4 else case.shape)
        for precision in ("fp32", "fp16"):
            job = workloads.Job(case, case.gpu_batch, precision, gpu=True, threads=cpu_count())
            yield f"{name} step, {precision}: views/s", partial(alone, step_rate, job), partial(peers_step_rate, job)


def epoch_rate(name: str, folder: Path, tiny: bool, peer: bool) -> float:
    videos, store = [folder / f"{seed}.mp4" for seed in range(1 if tiny else 8)], Cache(folder / "cache")
    for seed, video in enumerate(videos):
        if not video.exists():
            write_video(video, panning(*((12, 48, 64) if tiny else (90, 256, 340)), seed), 30)
    # A low rate: random labels must not make the loss diverge.
    recipe = RECIPES[f"{name}-small" if tiny else name].changed({"lr": 1e-5, "precision": "fp16"})
    recipe, count = (recipe.changed({"batch_size": 1}), 2) if tiny else (recipe, epochs.CASES[name][1])
    store.fill(videos, [recipe.input.stream], ON_GPU)
    if peer:
        files = JpegFiles(recipe, videos, store, folder / "files")
        return count * recipe.batch_size / epochs.torch_epoch(recipe, files, count, max(1, min(16, cpu_count() - 1)))
    return count * recipe.batch_size / epochs.our_epoch(recipe, videos, store, count, ON_GPU)[0]


def flow_rate(method: str, tiny: bool) -> float:
    frames = panning(*((3, 48, 64) if tiny else (257, 256, 340)), 0)
    flow.compute(frames, method, gpu=0)
    start = time.perf_counter()
    flow.compute(frames, method, gpu=0)
    return (len(frames) - 1) / (time.perf_counter() - start)


def rows(parts: list[str], tiny: bool, folder: Path) -> Iterator[Row]:
    if "doctor" in parts:
        yield "stair doctor", partial(passes, f"stair doctor --gpus 0-{gpu_count() - 1 if has_mpi() else 0}"), None
    if "tests" in parts:
        tests = partial(passes, "pytest -q -m gpu --numprocesses auto --maxprocesses 8")
        yield "GPU tests", tests if importlib.util.find_spec("xdist") else lambda: 'need pip install ".[dev]"', None
    if "steps" in parts:
        yield from step_rows(tiny)
    for name in epochs.CASES if "epochs" in parts else ():
        rate = partial(alone, epoch_rate, name, folder, tiny)
        yield f"{name} epoch from files, fp16: views/s", partial(rate, False), None if tiny else partial(rate, True)
    for method in flow.METHODS if "flow" in parts else ():
        yield f"{method} flow: pairs/s", partial(alone, flow_rate, method, tiny), None


def attempt(measure: Measure) -> float | str:
    try:
        return measure()
    except (StairError, subprocess.TimeoutExpired) as error:
        return f"FAILED: {str(error).splitlines()[0][:100]}"


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks --gpu", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--tiny", action="store_true", help="to try this command; the figures mean nothing")
    arguments, table = parser.parse_args(argv), []
    with exit_on_error(), tempfile.TemporaryDirectory() as folder:
        choose_gpus("0")
        try:
            for name, ours, theirs in rows(arguments.only, arguments.tiny, Path(folder)):
                print(f"## {name}", file=sys.stderr, flush=True)
                results = [attempt(ours), attempt(theirs) if theirs and has_peer() else ""]
                ratio = f"{results[0] / results[1]:.2f}" if all(isinstance(r, float) for r in results) else ""
                table.append([name, *(r if isinstance(r, str) else f"{r:,.1f}" for r in results), ratio])
        finally:
            print(f"{gpu_count()} x {card(0)}; {cpu_count()} cores{'; tiny sizes' * arguments.tiny}\n")
            print(tabulate(table, ["Part", "Ours", "PyTorch", "Ratio"], "github", disable_numparse=True))
    sys.exit(any("FAILED" in cell for row in table for cell in row))
