"""An epoch from files on disk, through the real loader and updater, and the share of it spent waiting for data.

With --gpu, ours runs in fp16 against the usual PyTorch set-up: fp32 (with cuDNN autotuning and TF32 convolutions, in
its faster layout), JPEG files, PIL, float tensors from the workers, pinned memory, and as many workers. Both sides are
warmed up by one short epoch, and start the timed one with empty queues. A few videos stand for many, so both read from
the page cache.
"""

import argparse
import functools
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.jpeg_files import JpegFiles, add_videos_option, videos_in
from stair.catalogue import RECIPES
from stair_core.allocator import keep_freed_memory
from stair_core.cache.store import Cache
from stair_core.models.recipe import Recipe
from stair_core.parallel.devices import Resources

CLASSES = 100
# recipe: (batch, steps) on a CPU, and steps of the paper's batch on a GPU
CASES = {"temporal": ((32, 6), 200), "resnet3d": ((4, 6), 40), "lrcn": ((2, 6), 50)}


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
        return self.files.tensor(i % len(self.files.shapes), i), i % CLASSES


def torch_epoch(recipe: Recipe, files: JpegFiles, steps: int, workers: int) -> float:
    import torch

    from tests.support import twins

    torch.backends.cudnn.benchmark = True
    with torch.device("cuda"):
        build = {
            "temporal": lambda: twins.CNNM(CLASSES, 20, 0.9),
            "resnet3d": lambda: twins.ResNet(CLASSES),
            "lrcn": lambda: twins.LRCN(CLASSES),
        }
        model = build[recipe.kind]()
    layout = torch.channels_last_3d if recipe.kind == "resnet3d" else torch.channels_last
    model.to(memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), 1e-4, recipe.momentum, weight_decay=recipe.weight_decay, fused=True)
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
            x = x if files.is_flow else twins.channels_first(model, x)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), labels.cuda(non_blocking=True)).backward()
            optimizer.step()
        torch.cuda.synchronize()
        order[:] = batches
    return time.perf_counter() - start


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_videos_option(parser)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args(argv)
    videos, resources = videos_in(args.videos), Resources((0,) if args.gpu else ())
    print("| Epoch | Views | Workers | Ours, views/s | Waiting |" + " PyTorch, views/s | Ratio |" * args.gpu)
    print("|---|" + "--:|" * (4 + 2 * args.gpu), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        cache = Cache(Path(scratch, "cache"))
        for name in args.models:
            (cpu_batch, cpu_steps), gpu_steps = CASES[name]
            # A low rate: random labels must not make the loss diverge.
            recipe = RECIPES[name].changed(
                {"lr": 1e-5} | ({"precision": "fp16"} if args.gpu else {"batch_size": cpu_batch})
            )
            steps = gpu_steps if args.gpu else cpu_steps
            cache.fill(videos, [recipe.input.stream], resources)
            seconds, waited, workers = in_new_process(our_epoch, recipe, videos, cache, steps, resources)
            views = steps * recipe.batch_size
            cells = [name, views, workers, np.round(views / seconds, 1), f"{waited / seconds:.1%}"]
            if args.gpu:
                files = JpegFiles(recipe, videos, cache, Path(scratch, "files"))
                theirs = in_new_process(torch_epoch, recipe, files, steps, workers)
                cells += [f"{views / theirs:.1f}", f"{theirs / seconds:.2f}"]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
