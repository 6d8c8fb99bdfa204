"""The data that a command names, opened and made ready for a kind of model."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stair_core.cache import Cache
from stair_core.corpus import Corpus, fill_corpus
from stair_core.datasets import Dataset, ImageSource, open_dataset, open_image_folders
from stair_core.streams import FrameSpec, Source, Stream
from stair_core.world import World
from two_stream.recipe import PretrainRecipe


@dataclass(frozen=True)
class DataChoice:
    root: Path
    lists: Path | None = None
    split: int = 1
    group_pattern: str | None = None

    def open(self, kind: str, whole: bool = False) -> Dataset:
        """With `whole`, class folders that have no split of their own are all for validation."""
        if kind == PretrainRecipe.kind:
            return open_image_folders(self.root)
        return open_dataset(self.root, self.lists, self.split, self.group_pattern, whole=whole)

    def record(self, corpus: Corpus) -> dict[str, Any]:
        """The `dataset` entry of recipe.json."""
        from stair.demo.dataset import is_generated

        return corpus.record() | {"group_pattern": self.group_pattern, "generated": is_generated(self.root)}


def make_ready(
    dataset: Dataset, kind: str, streams: Sequence[Stream], cache: Cache, world: World, training: bool = True
) -> Corpus:
    if kind == PretrainRecipe.kind:  # an image is as quick to read as a cached frame
        return Corpus(dataset, functools.partial(_image_source, dataset.root, streams[0].frames))
    return fill_corpus(dataset, streams, cache, world, training)


def _image_source(root: Path, spec: FrameSpec, image: str) -> Source:
    return ImageSource(root / image, spec)
