"""The usual way to feed PyTorch: a JPEG file for each frame or flow component, read through PIL.

The files hold the pictures of our cache at its quality, and the views are drawn by our recipe, so that both sides do
the same augmentation. Like ours, a frame that shrinks to half or less is decoded at a smaller scale.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from stair_core.cache.source import Source
from stair_core.cache.store import Cache
from stair_core.models.recipe import Recipe
from stair_core.video import find_videos


def add_videos_option(parser: argparse.ArgumentParser) -> None:
    default = Path(os.environ.get("STAIR_TEST_DATA", "."), "videos", "ucf101")
    parser.add_argument("--videos", type=Path, default=default, help="a folder with a few videos")


def videos_in(folder: Path) -> list[Path]:
    return find_videos(folder) or sys.exit(f"{folder} has no videos: pass --videos")


class Shape:
    """What a recipe asks of a source in order to draw a view."""

    def __init__(self, source: Source, stream: str) -> None:
        count, size = source.count(stream), source.size(stream)
        self.numbers = count, size

    def count(self, name: str) -> int:
        return self.numbers[0]

    def size(self, name: str) -> tuple[int, int]:
        return self.numbers[1]


class JpegFiles:
    def __init__(self, recipe: Recipe, videos: list[Path], cache: Cache, folder: Path) -> None:
        self.recipe, self.folder, self.shapes = recipe, folder, []
        stream = recipe.input.stream
        self.is_flow = stream.name == "flow"
        folder.mkdir(exist_ok=True)
        for number, video in enumerate(videos):
            with cache.source(video, [stream]) as source:
                self.shapes.append(Shape(source, stream.name))
                for index in range(source.count(stream.name)):
                    planes = source.flow([index])[0] if self.is_flow else source.frames([index])
                    for part, picture in enumerate(planes):
                        Image.fromarray(picture).save(folder / f"{number}-{index}-{part}.jpg", quality=stream.quality)

    def pixels(self, number: int, seed: int) -> tuple[np.ndarray, bool]:
        """A training view as uint8, (T, H, W, 3) or (2 T, H, W), and whether it is flipped."""
        shape, size = self.shapes[number], self.recipe.size
        view = self.recipe.train_view(shape, np.random.default_rng(seed))
        height, width = shape.size("")
        shrink = min(view.box.height * height, view.box.width * width) / size
        reduce = 1 if self.is_flow or shrink < 2 else 2 if shrink < 4 else 4
        indices = self.recipe.input.indices(shape, view)
        names = [f"{self.folder}/{number}-{index}-{part}.jpg" for index in indices for part in range(1 + self.is_flow)]
        pixels = np.empty((len(names), size, size, *[3][self.is_flow :]), np.uint8)
        for out, name in zip(pixels, names, strict=True):
            with JpegImageFile(name) as image:  # quicker than Image.open, which first finds the format
                if reduce > 1:
                    image.draft(None, (width // reduce, height // reduce))
                rows, columns = view.box.slices(image.height, image.width)
                box = columns.start, rows.start, columns.stop, rows.stop
                # `box` saves a copy, but filters even an axis that keeps its length.
                picture, part = (image.crop(box), None) if rows.stop - rows.start == size else (image, box)
                picture = picture.resize((size, size), Image.Resampling.BILINEAR, part)
            out[...] = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if view.flip else picture
        return pixels, view.flip

    def tensor(self, number: int, seed: int):
        """The view normalised, as a PyTorch worker hands it over."""
        import torch

        pixels, flipped = self.pixels(number, seed)
        x = torch.from_numpy(pixels).float()
        if not self.is_flow:
            return x.sub_(114).div_(38)
        x -= x.mean((1, 2), keepdim=True)
        if flipped:
            x[::2].neg_()
        return x.mul_(0.04)
