"""A training step and inference of each network at the paper's size, against its twin in PyTorch.

A step starts from a uint8 batch on the device: normalise, forward, loss, backward, update. Each side runs in its own
process with the same threads, and the two take turns. PyTorch runs eagerly with fused SGD, in whichever memory layout
is faster; on a GPU with cuDNN autotuning and TF32, and for fp16 with autocast and GradScaler. It has no LRN kernel: its
`LocalResponseNorm` is composed of other operations, which costs it time in CNN-M and LRCN.
"""

import argparse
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
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stair_core.parallel.devices import cpu_count

CLASSES = 100
RATE, MOMENTUM, DECAY = 1e-3, 0.9, 5e-4
MEAN, STD = 128.0, 64.0
LAYOUTS = ("channels-first", "channels-last")
# For both sides: glibc keeps freed memory, as `stair` has it do. The workers read these as they start.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": "8000000000", "MALLOC_MMAP_MAX_": "0"}
GPU_SAMPLE_SECONDS = 0.1  # a GPU sample runs steps back to back for about this long, as training would


@dataclass(frozen=True)
class Case:
    network: str
    shape: tuple[int, ...]  # of one sample
    cpu_batch: int
    gpu_batch: int  # the paper's
    dropout: float = 0.5  # CNN-M only
    frozen: bool = False  # only the last layer learns
    clip: float | None = None
    train: bool = True


CASES = {
    "resnet3d-16": Case("ResNet", (16, 112, 112, 3), 8, 64),
    "resnet3d-30": Case("ResNet", (30, 112, 112, 3), 4, 64),
    "resnext3d": Case("ResNeXt", (16, 112, 112, 3), 8, 64),
    "wide-resnet3d": Case("WideResNet", (16, 112, 112, 3), 8, 64),
    "temporal": Case("CNNM", (224, 224, 20), 32, 32, dropout=0.9),
    "spatial": Case("CNNM", (224, 224, 3), 32, 32, frozen=True),
    "spatial-whole": Case("CNNM", (224, 224, 3), 32, 32),
    "lrcn": Case("LRCN", (30, 224, 224, 3), 2, 32, clip=5.0),
    "resnet3d-infer": Case("ResNet", (30, 112, 112, 3), 1, 1, train=False),
    "lrcn-infer": Case("LRCN", (30, 224, 224, 3), 1, 1, train=False),
}


@dataclass(frozen=True)
class Job:
    case: Case
    batch: int
    precision: str
    gpu: bool
    threads: int
    side: str = "fast"  # our layers ("fast" or "stock"), or one of PyTorch's LAYOUTS

    def batch_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(0)
        sample = rng.integers(256, size=self.case.shape, dtype=np.uint8)
        pixels = np.stack([sample + np.uint8(37 * i % 256) for i in range(self.batch)])
        return pixels, rng.integers(CLASSES, size=self.batch, dtype=np.int32)


def our_model(case: Case) -> Any:
    from lrcn.model import LRCN
    from resnet3d.model import ResNet3D, ResNeXt3D, WideResNet3D
    from stair_core import nn
    from two_stream.model import CNNM

    with nn.skip_init():
        if case.network == "CNNM":
            model = CNNM(CLASSES, case.shape[-1], dropout=case.dropout)
        else:
            model = {"ResNet": ResNet3D, "ResNeXt": ResNeXt3D, "WideResNet": WideResNet3D, "LRCN": LRCN}[case.network](CLASSES)
    # Drawing 90 million normal numbers takes seconds, so one block of prime length is repeated, in place.
    noise = np.random.default_rng(0).standard_normal(1_000_003, dtype=np.float32)
    for param in model.params():
        if param.ndim > 1:
            for block in np.split(param.array.reshape(-1), range(len(noise), param.size, len(noise))):
                block[:] = noise[: len(block)] / math.sqrt(param.array[0].size)
        else:
            param.array[...] = param.name == "gamma"
    return model


def our_step(job: Job) -> Callable[[], Any]:
    import chainer
    import chainer.functions as F

    from stair_core import nn

    nn.set_threads(job.threads)
    model = our_model(job.case)
    nn.configure(model, layers=job.side)
    if job.gpu:
        nn.use_gpu(0)
        model.to_device("@cupy:0")
    if job.case.frozen:
        for child in model.children():
            if child is not model.fc:
                nn.freeze(child)
    pixels, labels = (model.xp.asarray(array) for array in job.batch_arrays())
    scale = model.xp.full((job.batch, pixels.shape[-1]), 1 / STD, np.float32)
    shift = -MEAN * scale
    dtype = np.float16 if job.precision == "fp16" else np.float32

    def forward() -> Any:
        return model(model.xp.moveaxis(nn.normalize(pixels, scale, shift, dtype), -1, 1))

    def infer() -> Any:
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            return forward().array

    if not job.case.train:
        return infer
    optimizer = nn.MomentumSGD(RATE, MOMENTUM, DECAY, clip=job.case.clip, precision=job.precision)
    optimizer.setup(model)

    def train() -> Any:
        model.cleargrads()
        logits = forward()
        loss = F.softmax_cross_entropy(F.cast(logits, np.float32), labels)
        optimizer.backward(loss)
        optimizer.update()
        return loss.array

    return train


def torch_step(job: Job) -> Callable[[], Any]:
    import torch

    from tests.support import twins

    torch.set_num_threads(job.threads)
    torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = job.gpu
    case, device, half = job.case, "cuda" if job.gpu else "cpu", job.precision == "fp16"
    with torch.device(device):
        arguments = (case.shape[-1], case.dropout) if case.network == "CNNM" else ()
        model = getattr(twins, case.network)(CLASSES, *arguments).train(case.train)
    if case.frozen:
        model.requires_grad_(False).fc.requires_grad_(True)
    pixels, labels = (torch.from_numpy(array).to(device) for array in job.batch_arrays())
    pixels, labels = twins.channels_first(model, pixels), labels.long()
    if job.side == "channels-last":
        model.to(memory_format=torch.channels_last_3d if isinstance(model, twins.ResNet) else torch.channels_last)
    else:
        pixels = pixels.contiguous()

    def forward() -> Any:
        with torch.autocast(device, torch.float16, enabled=half):
            return model(pixels.to(torch.float16 if half else torch.float32).sub_(MEAN).div_(STD))

    if not case.train:
        if half:
            model.half()  # autocast would convert every weight again for each clip
        return torch.inference_mode()(forward)
    params = [param for param in model.parameters() if param.requires_grad]
    optimizer = torch.optim.SGD(params, RATE, MOMENTUM, weight_decay=DECAY, fused=True)
    scaler = torch.amp.GradScaler(device, init_scale=1024, enabled=half)  # low, so that no update is skipped

    def train() -> Any:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(forward().float(), labels)
        scaler.scale(loss).backward()
        if case.clip:
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(params, case.clip)
        scaler.step(optimizer)
        scaler.update()
        return loss.detach()

    return train


class Side:
    """What a worker process runs: one job at a time."""

    job: Job
    step: Callable[[], Any] | None = None
    steps_per_sample = 1

    @classmethod
    def start(cls, job: Job) -> None:
        """Build the step and warm it up: compiling, autotuning and first-touch page faults are not timed."""
        cls.job, cls.steps_per_sample = job, 1
        cls.step = (torch_step if job.side in LAYOUTS else our_step)(job)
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
        if not math.isfinite(float(result.max())):  # which also waits for the GPU
            raise FloatingPointError(f"the {cls.job.side} step gave {result.max()}")
        return (clock() - start) / cls.steps_per_sample

    @classmethod
    def finish(cls) -> float:
        """Peak bytes: of the whole process on the CPU, of the memory pool on a GPU."""
        if not cls.job.gpu:
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        if cls.job.side in LAYOUTS:
            peak = sys.modules["torch"].cuda.memory_reserved()
        else:
            peak = sys.modules["cupy"].get_default_memory_pool().total_bytes()
        cls.step = None
        cls.release_gpu_memory()
        return peak

    @classmethod
    def release_gpu_memory(cls) -> None:
        gc.collect()
        if cls.job.side in LAYOUTS:
            sys.modules["torch"].cuda.empty_cache()
        else:
            sys.modules["cupy"].get_default_memory_pool().free_all_blocks()


def preload(side: str, threads: int) -> None:
    for library in ("OMP", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    importlib.import_module("tests.support.twins" if side in LAYOUTS else "resnet3d.model")


def compare(job: Job, workers: dict[str, ProcessPoolExecutor], repeats: int, clock: Callable[[], float]) -> list[str]:
    """The cells of one row: samples a second and peak memory, for us and for PyTorch's faster layout."""
    seconds, peak = {}, {}
    for side, worker in workers.items():
        worker.submit(Side.start, replace(job, side=side)).result()
        seconds[side] = [worker.submit(Side.sample, clock).result()]
    peer = min(set(workers) - {job.side}, key=seconds.__getitem__)
    for _ in range(repeats - 1):
        for side in (job.side, peer):
            seconds[side].append(workers[side].submit(Side.sample, clock).result())
    for side, worker in workers.items():
        peak[side] = worker.submit(Side.finish).result() / 1e9
    ours, theirs = (job.batch / statistics.median(seconds[side]) for side in (job.side, peer))
    figures = (ours, theirs, ours / theirs, peak[job.side], peak[peer], peak[job.side] / peak[peer])
    return [*(f"{figure:.2f}" for figure in figures), peer]


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--batch", type=int, help="of training steps; by default the paper's, or on the CPU what fits")
    parser.add_argument("--precision", nargs="+", choices=("fp32", "fp16"), help="default: fp32; with --gpu, both")
    parser.add_argument("--repeats", type=int, default=3, help="samples of each side; the median counts")
    parser.add_argument("--threads", type=int, default=cpu_count())
    parser.add_argument("--layers", choices=("fast", "stock"), default="fast")
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS, help="that PyTorch tries")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --threads 1")
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    os.environ.update(ALLOCATOR)
    clock = time.process_time if args.cpu_time else time.perf_counter
    print(f"Samples a second and peak GB on {'the GPU' if args.gpu else f'the CPU (threads: {args.threads})'}.\n")
    print("| Step | Precision | Batch | Ours | PyTorch | Ratio | Our GB | PyTorch's GB | Ratio | PyTorch's layout |")
    print("|---|---|" + "--:|" * 7 + "---|", flush=True)
    workers: dict[str, ProcessPoolExecutor] = {}
    failures = 0
    for name in args.models:
        case = CASES[name]
        batch = (case.train and args.batch) or (case.gpu_batch if args.gpu else case.cpu_batch)
        for precision in args.precision or ("fp32", "fp16")[: 1 + args.gpu]:
            if not workers:
                context = multiprocessing.get_context("spawn")
                workers = {side: ProcessPoolExecutor(1, context) for side in (args.layers, *args.layouts)}
                for started in [worker.submit(preload, side, args.threads) for side, worker in workers.items()]:
                    started.result()
            job = Job(case, batch, precision, args.gpu, args.threads, args.layers)
            try:
                cells, reuse = compare(job, workers, args.repeats, clock), args.gpu
            except Exception as error:
                traceback.print_exception(error.__cause__ or error)
                cells, reuse, failures = [f"failed: {type(error).__name__}"], False, failures + 1
            print("|", " | ".join([name, precision, str(batch), *cells]), "|", flush=True)
            # A process's peak memory never falls, and a CUDA error outlives its case.
            while workers and not reuse:
                workers.popitem()[1].shutdown()
    for worker in workers.values():
        worker.shutdown()
    if failures:
        sys.exit(f"{failures} failed")


if __name__ == "__main__":
    main()
