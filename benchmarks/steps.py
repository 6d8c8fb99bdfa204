"""A training step and inference of each network at the paper's size, against its twin in PyTorch and ONNX Runtime.

A step starts from a uint8 batch on the device: normalise, forward, loss, backward, update. Each side runs in its own
process with the same threads and allocator settings, and they take turns. PyTorch has fused SGD; on a GPU also cuDNN
autotuning and TF32, and for fp16 autocast and GradScaler. On a CPU with bf16 it is also timed with bf16 autocast,
against our same fp32.

On a CPU, CNN-M, LRCN and inference are channels-last and go through `torch.compile`, which gives LRN a kernel. It needs
a C++ compiler, and is kept in the cache folder. The ResNets' training steps gain nothing by it on two threads, so they
are compiled only with --peers.
"""

import argparse
import contextlib
import gc
import importlib
import math
import multiprocessing
import os
import resource
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

from llvmlite import binding

from benchmarks.machine import processor
from benchmarks.workloads import CASES, COMPILED, LAYOUTS, RUNTIME, Job
from stair_core.files import user_cache_dir
from stair_core.parallel.devices import cpu_count

# For every side: glibc keeps freed memory, as `stair` has it do, and PyTorch asks for huge pages, as NumPy does.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": "8000000000", "MALLOC_MMAP_MAX_": "0", "THP_MEM_ALLOC_ENABLE": "1"}
GPU_SAMPLE_SECONDS = 0.1  # a GPU sample runs steps back to back for about this long, as training would


class Side:
    """What a worker process runs: one job at a time."""

    job: Job
    step: Callable[[], Any] | None = None
    steps_per_sample = 1

    @classmethod
    def start(cls, job: Job) -> None:
        """Build the step and warm it up: compiling, autotuning and first-touch page faults are not timed."""
        cls.job, cls.steps_per_sample = job, 1
        cls.step = job.build()
        cls.sample(time.perf_counter)
        if job.gpu:
            cls.release_gpu_memory()  # autotuning tries workspaces that training never uses
            cls.sample(time.perf_counter)
            cls.steps_per_sample = math.ceil(GPU_SAMPLE_SECONDS / cls.sample(time.perf_counter))

    @classmethod
    def sample(cls, clock: Callable[[], float]) -> float:
        """Seconds for a step."""
        assert cls.step
        start = clock()
        for _ in range(cls.steps_per_sample):
            result = cls.step()
        # This also waits for the GPU. PyTorch's 3D ResNets give NaN in bf16 now and then, which is no reason to stop.
        if not math.isfinite(float(result.max())) and cls.job.precision != "bf16":
            raise FloatingPointError(f"the {cls.job.side} step gave {result.max()}")
        return (clock() - start) / cls.steps_per_sample

    @classmethod
    def finish(cls) -> float:
        """Peak bytes: of the whole process on the CPU, of the memory pool on a GPU."""
        if not cls.job.gpu:
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        if cls.job.is_torch:
            peak = sys.modules["torch"].cuda.memory_reserved()
        else:
            peak = sys.modules["cupy"].get_default_memory_pool().total_bytes()
        cls.step = None
        cls.release_gpu_memory()
        return peak

    @classmethod
    def release_gpu_memory(cls) -> None:
        gc.collect()
        if cls.job.is_torch:
            sys.modules["torch"].cuda.empty_cache()
        else:
            sys.modules["cupy"].get_default_memory_pool().free_all_blocks()


class Result(NamedTuple):
    side: str
    rate: float  # samples a second
    gigabytes: float


def tune_environment(threads: int) -> None:
    """Set what the libraries of a worker read as it starts."""
    os.environ.update(ALLOCATOR, ORT_DISABLE_TELEMETRY="1")
    os.environ.update({f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL", "NUMBA")})
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(user_cache_dir() / "torchinductor"))


def peers(job: Job, sides: list[str] | None) -> list[Job]:
    """The ways in which the peers run our job. Unless `sides` are given, PyTorch has those that suit the case."""
    compiled = not job.gpu and (job.case.network in ("CNNM", "LRCN") or not job.case.train)
    usual = COMPILED[-1:] if compiled else LAYOUTS
    jobs = [replace(job, side=side) for side in sides or usual]
    if not job.gpu and any(map(binding.get_host_cpu_features().get, ("avx512bf16", "amx-bf16", "bf16"))):
        jobs += [replace(job, side=side, precision="bf16") for side in sides or usual[-1:]]
    return jobs if job.gpu or job.case.train else [*jobs, replace(job, side=RUNTIME)]


def start_worker(job: Job) -> ProcessPoolExecutor:
    worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    worker.submit(preload, "tests.support.twins" if job.is_torch else "resnet3d.model")  # while the others do the same
    return worker


def preload(module: str) -> None:
    importlib.import_module(module)


def compare(ours: Job, others: list[Job], repeats: int, clock: Callable[[], float]) -> list[Result]:
    """Our result, then that of the fastest peer in each precision. One sample of each peer decides which that is.

    A round that is not timed comes first, because a side that has waited for the others to compile has gone cold.
    """
    with contextlib.ExitStack() as stack:
        # A process's peak memory never falls, and a CUDA error outlives its case, so no worker is used again.
        workers = {job: stack.enter_context(start_worker(job)) for job in (ours, *others)}
        for job, worker in workers.items():
            worker.submit(Side.start, job).result()
        for _ in range(2):
            seconds = {job: [worker.submit(Side.sample, clock).result()] for job, worker in workers.items()}
        rivals = {job.precision: [other for other in others if other.precision == job.precision] for job in others}
        finalists = [ours, *(min(jobs, key=seconds.__getitem__) for jobs in rivals.values())]
        for job in finalists * (repeats * (1 if ours.case.train else 3) - 1):
            seconds[job].append(workers[job].submit(Side.sample, clock).result())
        peaks = {job: workers[job].submit(Side.finish).result() / 1e9 for job in finalists}
    return [Result(job.side, job.batch / statistics.median(seconds[job]), peaks[job]) for job in finalists]


def cells(ours: Result, peer: Result, bf16: Result | None = None) -> list[str]:
    speeds = [f"{figure:.2f}" for figure in (ours.rate, peer.rate, ours.rate / peer.rate)]
    halved = [f"{bf16.rate:.2f}", f"{ours.rate / bf16.rate:.2f}"] if bf16 else ["", ""]
    return [*speeds, *halved, f"{ours.gigabytes:.2f}", f"{peer.gigabytes:.2f}", peer.side]


def add_peers_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--peers", nargs="+", choices=LAYOUTS + COMPILED, help="the ways that PyTorch tries")


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument(
        "--models", nargs="+", choices=CASES, default=[name for name in CASES if name != "spatial-whole"]
    )
    parser.add_argument("--batch", type=int, help="of training steps; by default the paper's, or on the CPU what fits")
    parser.add_argument("--precision", nargs="+", choices=("fp32", "fp16"), help="default: fp32; with --gpu, both")
    parser.add_argument(
        "--repeats", type=int, default=3, help="samples of each side, and three times that in inference"
    )
    parser.add_argument("--threads", type=int, default=cpu_count())
    parser.add_argument("--layers", choices=("fast", "stock"), default="fast")
    add_peers_option(parser)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --threads 1")
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    tune_environment(args.threads)
    clock = time.process_time if args.cpu_time else time.perf_counter
    print(f"Samples a second and peak GB on {'the GPU' if args.gpu else f'{processor()}, threads: {args.threads}'}.\n")
    print("| Step | Precision | Batch | Ours | Best peer | Ratio | PyTorch, bf16 | Ratio | Our GB | Its GB | It was |")
    print("|---|---|" + "--:|" * 8 + "---|", flush=True)
    failures = 0
    for name in args.models:
        case = CASES[name]
        batch = (case.train and args.batch) or (case.gpu_batch if args.gpu else case.cpu_batch)
        for precision in args.precision or ("fp32", "fp16")[: 1 + args.gpu]:
            job = Job(case, batch, precision, args.gpu, args.threads, args.layers)
            try:
                row = cells(*compare(job, peers(job, args.peers), args.repeats, clock))
            except Exception as error:
                traceback.print_exception(error.__cause__ or error)
                row, failures = [f"failed: {type(error).__name__}"], failures + 1
            print("|", " | ".join([name, precision, str(batch), *row]), "|", flush=True)
    if failures:
        sys.exit(f"{failures} failed")


if __name__ == "__main__":
    main()
