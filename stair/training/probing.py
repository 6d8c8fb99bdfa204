"""Training the appearance network: its frozen features are computed once, and the probe is fitted in one step."""

import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stair.models.probe_fit import fit_probe
from stair.models.recipes import ProbeRecipe
from stair.training.initial import load_pretrained
from stair_core import nn
from stair_core.console import progress_bar, say
from stair_core.datasets import Video
from stair_core.loading.loader import Batch, read_views
from stair_core.models.network import Network
from stair_core.parallel.world import World
from stair_core.runs.archive import open_archive, write_archive
from stair_core.training.job import Job

BATCH = 8  # frames that each rank takes between two meetings, or those of one video
SAVE_SECONDS = 30


class ProbeJob(Job):
    recipe: ProbeRecipe

    def fit(self, train: list[Video], world: World) -> Network:
        with nn.skip_init():
            network = Network(self.recipe, self.prepared.dataset.classes)
        network.start_from(self.pretrained or load_pretrained(self.recipe, self.record.init))
        network.use(world.gpu)
        features, labels = self._features(network, train, world), np.array([video.label for video in train])
        fit = fit_probe(features, labels, len(network.classes), np.random.default_rng(self.recipe.seed))
        network.link.take(fit)
        verdict = "counts fully" if fit.trust * fit.variety > 0.5 else "counts only when motion is unsure"
        say(
            f"Appearance alone gets {fit.within_scenes:.0%} of held-out training videos right, and "
            f"{fit.across_scenes:.0%} in new scenes. So it {'does not count' if fit.trust < 0.1 else verdict}."
        )
        return network

    def _features(self, network: Network, videos: Sequence[Video], world: World) -> NDArray[np.float32]:
        """(videos, frames, width). The snapshot holds those that are done, so that a stopped run goes on."""
        done: dict[str, NDArray[np.float32]] = {}
        if (path := self.run.snapshot_path).exists():
            with open_archive(path, "snapshot") as (_, arrays):
                done = dict(zip(arrays["ids"].tolist(), arrays["features"], strict=True))

        def read(video: str) -> Batch:
            with self.prepared.open_source(video) as source:
                return read_views(network.sampling, source, self.recipe.test_views(source), self.recipe.size)

        def compute(own: Sequence[str]) -> dict[str, NDArray[np.float32]]:
            """In one batch, so that the weights are fetched from memory once for all."""
            if not own:
                return {}
            batch = Batch(
                *(network.link.device.send(np.concatenate(part)) for part in zip(*map(read, own), strict=True))
            )
            return dict(zip(own, np.split(network.batch_features(batch), len(own)), strict=True))

        waiting, saved = [video.id for video in videos if video.id not in done], time.monotonic()
        count = max(BATCH // self.recipe.views, 1) * world.size
        with progress_bar("appearance features", len(videos), "video", len(videos) - len(waiting)) as bar:
            for first in range(0, len(waiting), count):
                chunk = waiting[first : first + count]
                for part in world.gather(compute(world.share(chunk))):
                    done |= part
                bar.update(len(chunk))
                if world.is_root and (time.monotonic() > saved + SAVE_SECONDS or chunk[-1] == waiting[-1]):
                    write_archive(path, "snapshot", {}, {"ids": list(done), "features": list(done.values())})
                    saved = time.monotonic()
        return np.stack([done[video.id] for video in videos])
