"""Training views a second on one core, from files to uint8 pixels: our cache against JPEG files through PIL."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.jpeg_files import JpegFiles, add_videos_option, videos_in
from stair.recipes import RECIPES
from stair_core.cache import Cache
from stair_core.devices import Resources
from stair_core.loader import read_views

CASES = {
    "resnet3d, 30 frames": RECIPES["resnet3d"],
    "resnet3d, 16 frames": RECIPES["resnet3d"].changed({"frames": 16}),
    "lrcn": RECIPES["lrcn"],
    "spatial": RECIPES["spatial"],
    "temporal": RECIPES["temporal"],
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_videos_option(parser)
    parser.add_argument("--views", type=int, default=40, help="in each of three rounds")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args(argv)
    videos = videos_in(args.videos)
    cv2.setNumThreads(0)
    print("| Views a second and core | Ours | PIL | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        cache = Cache(Path(scratch, "cache"))
        for name in args.cases:
            recipe = CASES[name]
            streams = [recipe.input.stream]
            cache.fill(videos, streams, Resources())
            files = JpegFiles(recipe, videos, cache, Path(scratch, "files"))
            rounds = []
            for first in range(0, 3 * args.views, args.views):
                seeds = range(first, first + args.views)
                start = time.process_time()
                for seed in seeds:
                    with cache.source(videos[seed % len(videos)], streams) as source:
                        view = recipe.train_view(source, np.random.default_rng(seed))
                        read_views(recipe, source, [view], recipe.size)
                middle = time.process_time()
                for seed in seeds:
                    files.pixels(seed % len(videos), seed)
                rounds.append((middle - start, time.process_time() - middle))
            ours, theirs = (args.views / statistics.mean(side) for side in zip(*rounds, strict=True))
            print(f"| {name} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
