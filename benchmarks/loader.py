"""Loading on one core: our cache against JPEG files through PIL, with the same augmentation and the same allocator.

Our workers stop at uint8 pixels. PIL is timed to that point, and also to the normalised floats that PyTorch's workers
usually make. Then both run as training runs them, in a worker process that shares the core with its trainer. Last,
the cache is filled with frames, against OpenCV writing them as JPEG files.
"""

import argparse
import functools
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np

from benchmarks.jpeg_files import JpegFiles, add_videos_option, videos_in
from benchmarks.machine import processor
from stair.catalogue import RECIPES
from stair_core.allocator import keep_freed_memory
from stair_core.cache.source import Source
from stair_core.cache.store import Cache
from stair_core.loading.loader import Loader, Request, read_views
from stair_core.models.recipe import Recipe
from stair_core.parallel.devices import Resources
from stair_core.parallel.world import join
from stair_core.streams import FrameSpec

CASES = {
    "resnet3d, 30 frames": RECIPES["resnet3d"],
    "resnet3d, 16 frames": RECIPES["resnet3d"].changed({"frames": 16}),
    "lrcn": RECIPES["lrcn"],
    "spatial": RECIPES["spatial"],
    "temporal": RECIPES["temporal"],
}
ROUNDS = 3
BATCH = 8
ONE_WORKER = Resources(workers=1)

Side = Callable[[range], object]  # loads the views of these seeds


def rates(sides: Sequence[Side], count: int, clock: Callable[[], float]) -> list[float]:
    """Of `count` items a round. The sides take turns, after a round that warms them up."""
    seconds = np.zeros((1 + ROUNDS, len(sides)))
    for turn, side in np.ndindex(seconds.shape):
        start = clock()
        sides[side](range(turn * count, (turn + 1) * count))
        seconds[turn, side] = clock() - start
    return list(count / seconds[1:].mean(axis=0))


def open_source(cache: Cache, recipe: Recipe, video: str) -> Source:
    return cache.source(Path(video), [recipe.input.stream])


def in_this_process(recipe: Recipe, cache: Cache, videos: list[Path], files: JpegFiles, views: int) -> list[float]:
    def ours(number: int, seed: int) -> None:
        with cache.source(videos[number], [recipe.input.stream]) as source:
            read_views(recipe, source, [recipe.train_view(source, np.random.default_rng(seed))], recipe.size)

    def each(load: Callable[[int, int], object], seeds: range) -> None:
        for seed in seeds:
            load(seed % len(videos), seed)

    sides = [functools.partial(each, load) for load in (ours, files.pixels, files.tensor)]
    return rates(sides, views, time.process_time)


class TorchViews:
    def __init__(self, files: JpegFiles) -> None:
        self.files = files

    def __getitem__(self, seed: int) -> np.ndarray:
        return self.files.pixels(seed % len(self.files.shapes), seed)[0]


def through_a_worker(recipe: Recipe, cache: Cache, videos: list[Path], files: JpegFiles, views: int) -> list[float]:
    from torch.utils.data import DataLoader

    def batches(seeds: range) -> list[range]:
        return [seeds[start : start + BATCH] for start in range(0, len(seeds), BATCH)]

    def ours(seeds: range) -> None:
        plan = ((None, [Request(str(videos[seed % len(videos)]), seed) for seed in part]) for part in batches(seeds))
        for _ in loader.load(plan):
            pass

    def theirs(seeds: range) -> None:
        order[:] = batches(seeds)
        for _ in peer:
            pass

    order: list[range] = []
    peer = DataLoader(
        TorchViews(files), batch_sampler=order, num_workers=1, persistent_workers=True, multiprocessing_context="fork"
    )
    with ExitStack() as stack:
        world, source = stack.enter_context(join(ONE_WORKER)), functools.partial(open_source, cache, recipe)
        loader = stack.enter_context(Loader(recipe, source, recipe.size, BATCH, world))
        return rates([ours, theirs], views, time.perf_counter)


def filling(videos: list[Path], scratch: Path) -> list[float]:
    spec = FrameSpec()

    def ours(seeds: range) -> None:
        Cache(scratch / f"filled-{seeds.start}").fill(videos, [spec], ONE_WORKER)

    def theirs(seeds: range) -> int:
        (folder := scratch / f"written-{seeds.start}").mkdir()
        count = 0
        for video in videos:
            capture = cv2.VideoCapture(str(video), cv2.CAP_FFMPEG, (cv2.CAP_PROP_N_THREADS, 1))
            while (frame := capture.read()[1]) is not None:
                frame, count = cv2.resize(frame, spec.scaled(*frame.shape[:2])[::-1]), count + 1
                cv2.imwrite(f"{folder}/{count}.jpg", frame, (cv2.IMWRITE_JPEG_QUALITY, spec.quality))
        return count

    return rates([ours, theirs], theirs(range(-1, 0)), time.perf_counter)


def print_table(title: str, peers: Sequence[str], rows: dict[str, list[float]]) -> None:
    print(f"\n| {title} | Ours |", *(f"{peer} | Ratio |" for peer in peers))
    print("|---|--:|" + "--:|--:|" * len(peers))
    for name, (ours, *theirs) in rows.items():
        print(f"| {name} | {ours:,.0f} |", *(f"{rate:,.0f} | {ours / rate:.2f} |" for rate in theirs), flush=True)


def main(argv: list[str] | None = None) -> None:
    import torch

    parser = argparse.ArgumentParser(description=__doc__)
    add_videos_option(parser)
    parser.add_argument("--frames", type=int, default=1200, help="that the views of each round have together")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--cache", type=Path, help="a cache to use and keep, so that flow is computed only once")
    args = parser.parse_args(argv)
    videos = videos_in(args.videos)
    keep_freed_memory()
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        cache, alone, served = Cache(args.cache or Path(scratch, "cache")), {}, {}
        cache.fill(videos, list({CASES[name].input.stream for name in args.cases}), Resources())
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        for name in args.cases:
            recipe = CASES[name]
            files = JpegFiles(recipe, videos, cache, Path(scratch, "files"))
            case = recipe, cache, videos, files, max(1, args.frames // recipe.input.length)
            alone[name], served[name] = in_this_process(*case), through_a_worker(*case)
        filled = filling(videos, Path(scratch))
    print(f"One core of {processor()}, {len(videos)} videos.")
    print_table("Views a second", ["PIL, to uint8", "PIL, to floats"], alone)
    print_table("Through a worker", ["PIL in DataLoader, uint8"], served)
    print_table("Frames a second", ["OpenCV, to JPEG files"], {"filling the cache": filled})


if __name__ == "__main__":
    main()
