"""Training views a second on one core: our cache against JPEG files through PIL, with the same augmentation.

Our workers stop at uint8 pixels. PIL is timed to that point, and also to the normalised floats that PyTorch's workers
usually make.
"""

import argparse
import functools
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.jpeg_files import JpegFiles, add_videos_option, videos_in
from stair.catalogue import RECIPES
from stair_core.cache.store import Cache
from stair_core.loading.loader import read_views
from stair_core.models.recipe import Recipe
from stair_core.parallel.devices import Resources

CASES = {
    "resnet3d, 30 frames": RECIPES["resnet3d"],
    "resnet3d, 16 frames": RECIPES["resnet3d"].changed({"frames": 16}),
    "lrcn": RECIPES["lrcn"],
    "spatial": RECIPES["spatial"],
    "temporal": RECIPES["temporal"],
}


def our_view(recipe: Recipe, cache: Cache, videos: list[Path], number: int, seed: int) -> None:
    with cache.source(videos[number], [recipe.input.stream]) as source:
        read_views(recipe, source, [recipe.train_view(source, np.random.default_rng(seed))], recipe.size)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_videos_option(parser)
    parser.add_argument("--views", type=int, default=40, help="in each of three rounds")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args(argv)
    videos = videos_in(args.videos)
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    print(
        "| Views a second and core | Ours | PIL, to uint8 | Ratio | PIL, to floats | Ratio |\n|---|--:|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        cache = Cache(Path(scratch, "cache"))
        for name in args.cases:
            recipe = CASES[name]
            cache.fill(videos, [recipe.input.stream], Resources())
            files = JpegFiles(recipe, videos, cache, Path(scratch, "files"))
            sides = (functools.partial(our_view, recipe, cache, videos), files.pixels, files.tensor)
            seconds = np.zeros((3, len(sides)))
            for turn, side in np.ndindex(seconds.shape):
                start = time.process_time()
                for seed in range(turn * args.views, (turn + 1) * args.views):
                    sides[side](seed % len(videos), seed)
                seconds[turn, side] = time.process_time() - start
            ours, *theirs = args.views / seconds.mean(axis=0)
            print(f"| {name} | {ours:.0f} |", *(f"{rate:.0f} | {ours / rate:.2f} |" for rate in theirs), flush=True)


if __name__ == "__main__":
    main()
