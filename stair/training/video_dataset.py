"""Videos for Chainer's own iterators."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Literal

import chainer
import numpy as np
from numpy.typing import NDArray

from stair.catalogue import recipe_named
from stair.training.data import DataChoice, make_ready, rate_of
from stair_core.cache.store import Cache
from stair_core.errors import UsageError
from stair_core.loading.loader import read_views
from stair_core.loading.views import View
from stair_core.models.recipe import Recipe
from stair_core.parallel.devices import Resources, cpu_count
from stair_core.parallel.pool import TEAM_SIZE
from stair_core.parallel.world import World

PathLike = str | os.PathLike[str]


class VideoDataset(chainer.dataset.DatasetMixin):
    """(float32 clip, int32 label), normalised and channels first, as `stair train` gives them to the recipe's network.

    "train" has a new random view of a video at each reading, and "val" every validation view of each video.
    The options are those of the command line. The cache is filled here.
    """

    def __init__(
        self,
        data: PathLike,
        recipe: Recipe | str,
        part: Literal["train", "val"] = "train",
        *,
        lists: PathLike | None = None,
        split: int | None = None,
        group_pattern: str | None = None,
        train_list: PathLike | None = None,
        val_list: PathLike | None = None,
        cache: PathLike | None = None,
    ) -> None:
        if part not in ("train", "val"):
            raise UsageError(f'part must be "train" or "val", not {part!r}.')
        if not Path(data).is_dir():
            raise UsageError(f"{data} is not a folder. Name the folder that holds the videos.")
        self.recipe = recipe = recipe_named(recipe) if isinstance(recipe, str) else recipe
        choice = DataChoice(Path(data), _path(lists), split, group_pattern, _path(train_list), _path(val_list))
        store = Cache(_path(cache))
        dataset = choice.open(recipe.kind, store)
        # One team of workers is threads. More would be processes, which run an unguarded script again.
        world = World(Resources(workers=min(cpu_count(), TEAM_SIZE)))
        own = replace(dataset, val=()) if part == "train" else dataset
        prepared = make_ready(own, recipe.kind, [recipe.input.stream], store, world, part == "train", rate_of(dataset))
        self.classes, self._open = dataset.classes, prepared.open_source
        self._examples: list[tuple[str, int, View | None]] = []
        for video in prepared.usable(getattr(dataset, part)):
            if part == "train":
                self._examples.append((video.id, video.label, None))
            else:
                with self._open(video.id) as source:
                    self._examples += [(video.id, video.label, view) for view in recipe.validation_views(source)]

    def __len__(self) -> int:
        return len(self._examples)

    def get_example(self, i: int) -> tuple[NDArray[np.float32], np.int32]:
        video, label, view = self._examples[i]
        with self._open(video) as source:
            if view is None:
                # Forked workers share the state of NumPy's generator, and the index keeps their draws apart.
                view = self.recipe.train_view(source, np.random.default_rng([np.random.randint(2**31), i % len(self)]))
            pixels, ((scale, shift),) = read_views(self.recipe, source, [view], self.recipe.size)
        clip = np.moveaxis(self.recipe.input.channels_last(pixels)[0], -1, 0).astype(np.float32, order="C")
        for channel, factor, offset in zip(clip, scale, shift, strict=True):
            channel *= factor
            channel += offset
        return clip, np.int32(label)


def _path(name: PathLike | None) -> Path | None:
    return None if name is None else Path(name)
