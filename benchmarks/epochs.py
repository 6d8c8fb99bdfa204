"""An epoch from files on disk, through the real loader and updater, and the share of it spent waiting for data.

On a CPU the peer is PyTorch's bare steps, with no loading at all, timed as in steps.py before and after our epoch.

With --gpu, both sides run in fp16. PyTorch has the step of steps.py in channels-last, JPEG files, PIL, uint8 from the
workers, pinned memory, and as many workers. Both sides are warmed up by one short epoch, and start the timed one with
empty queues. A few videos stand for many, so both read from the page cache.
"""

import argparse
import contextlib
import functools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import steps as bare
from benchmarks.jpeg_files import JpegFiles, add_videos_option, videos_in
from benchmarks.machine import processor
from benchmarks.workloads import CASES as STEPS
from benchmarks.workloads import CLASSES, Job, in_new_process, torch_step
from stair.catalogue import RECIPES
from stair_core.allocator import keep_freed_memory
from stair_core.cache.store import Cache
from stair_core.models.recipe import Recipe
from stair_core.parallel.devices import Resources, cpu_count

# recipe: (batch, steps) on a CPU, and steps of the paper's batch on a GPU
CASES = {"temporal": ((32, 6), 200), "resnet3d": ((4, 6), 40), "lrcn": ((2, 6), 50)}
SAME_STEP = {"temporal": "temporal", "resnet3d": "resnet3d-30", "lrcn": "lrcn"}


def _source(cache: Cache, recipe: Recipe, video: str):
    return cache.source(Path(video), [recipe.input.stream])


def our_epoch(recipe: Recipe, videos: list[Path], cache: Cache, steps: int, resources: Resources):
    """Seconds, seconds of waiting, and the number of workers."""
    from stair_core.datasets import Video
    from stair_core.loading.loader import Loader
    from stair_core.models.network import Network
    from stair_core.parallel.world import join
    from stair_core.training.schedule import Schedule
    from stair_core.training.updater import Position, Updater

    keep_freed_memory()  # as `stair train` does
    train = [Video(str(videos[i % len(videos)]), i % CLASSES, "") for i in range(steps * recipe.batch_size)]
    open_source = functools.partial(_source, cache, recipe)
    with join(resources) as world, Loader(recipe, open_source, recipe.size, recipe.batch_size, world) as loader:
        network = Network(recipe, [str(i) for i in range(CLASSES)])
        network.use(world.gpu)
        warm_up = recipe.batch_size * (1 if world.gpu is None else 8)
        updater = Updater(network, Schedule(recipe, None, train, recipe.batch_size, world), world)
        for epoch in (train[:warm_up], train):
            updater.schedule, updater.position = Schedule(recipe, None, epoch, recipe.batch_size, world), Position()
            updater.batches, loader.wait_seconds = loader.load(updater.schedule.training(0, 0)), 0
            start = time.perf_counter()
            for _ in range(updater.schedule.steps):
                updater.update()
            updater.read_losses()
        return time.perf_counter() - start, loader.wait_seconds, world.loader_workers


class TorchClips:
    def __init__(self, files: JpegFiles, count: int) -> None:
        self.files, self.count = files, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, i: int):
        return self.files.pixels(i % len(self.files.shapes), i)[0], i % CLASSES


def torch_epoch(recipe: Recipe, files: JpegFiles, steps: int, workers: int) -> float:
    import torch

    job = Job(STEPS[SAME_STEP[recipe.kind]], recipe.batch_size, "fp16", True, 1, "channels-last")
    train = torch_step(job)
    batches = [range(step * recipe.batch_size, (step + 1) * recipe.batch_size) for step in range(steps)]
    order = batches[:workers]
    options = {
        "num_workers": workers,
        "pin_memory": True,
        "persistent_workers": True,
        "multiprocessing_context": "fork",
    }
    loader = torch.utils.data.DataLoader(TorchClips(files, steps * recipe.batch_size), batch_sampler=order, **options)
    for _ in range(2):
        start = time.perf_counter()
        for x, labels in loader:
            x = x.cuda(non_blocking=True)
            train(x.movedim(1, -1).contiguous() if files.is_flow else x, labels.cuda(non_blocking=True))
        torch.cuda.synchronize()
        order[:] = batches
    return time.perf_counter() - start


def beside_bare_steps(jobs: list[Job], epoch: Callable[[], tuple]) -> tuple[tuple, dict[str, float]]:
    """What `epoch` gives, and the views a second of the fastest job in each precision."""
    with contextlib.ExitStack() as stack:
        workers = {job: stack.enter_context(bare.start_worker(job)) for job in jobs}
        for job, worker in workers.items():
            worker.submit(bare.Side.start, job).result()

        def samples() -> list[float]:
            return [worker.submit(bare.Side.sample, time.perf_counter).result() for worker in workers.values()]

        before, result, after = samples(), epoch(), samples()
    rates: dict[str, float] = {}
    for job, *seconds in zip(jobs, before, after, strict=True):
        rates[job.precision] = max(rates.get(job.precision, 0), job.batch / statistics.mean(seconds))
    return result, rates


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_videos_option(parser)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    bare.add_peers_option(parser)
    args = parser.parse_args(argv)
    videos, resources = videos_in(args.videos), Resources((0,) if args.gpu else ())
    if not args.gpu:
        bare.tune_environment(cpu_count())
    print(f"Views a second on {'the GPU' if args.gpu else f'{processor()}, cores: {cpu_count()}'}.\n")
    precisions = ("fp16",) if args.gpu else ("fp32", "bf16")
    print("| Epoch | Views | Workers | Waiting | Ours |", *(f"PyTorch, {each} | Ratio |" for each in precisions))
    print("|---|" + "--:|" * (4 + 2 * len(precisions)), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        cache = Cache(Path(scratch, "cache"))
        for name in args.models:
            (cpu_batch, cpu_steps), gpu_steps = CASES[name]
            # A low rate: random labels must not make the loss diverge.
            recipe = RECIPES[name].changed(
                {"lr": 1e-5} | ({"precision": "fp16"} if args.gpu else {"batch_size": cpu_batch})
            )
            steps = gpu_steps if args.gpu else cpu_steps
            views = steps * recipe.batch_size
            cache.fill(videos, [recipe.input.stream], resources)
            epoch = functools.partial(in_new_process, our_epoch, recipe, videos, cache, steps, resources)
            if args.gpu:
                seconds, waited, workers = epoch()
                files = JpegFiles(recipe, videos, cache, Path(scratch, "files"))
                rates = {"fp16": views / in_new_process(torch_epoch, recipe, files, steps, workers)}
            else:
                job = Job(STEPS[SAME_STEP[name]], cpu_batch, "fp32", gpu=False, threads=cpu_count())
                (seconds, waited, workers), rates = beside_bare_steps(bare.peers(job, args.peers), epoch)
            cells = [name, views, workers, f"{waited / seconds:.1%}", f"{views / seconds:.2f}"]
            for rate in map(rates.get, precisions):
                cells += [f"{rate:.2f}", f"{views / seconds / rate:.2f}"] if rate else ["", ""]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
