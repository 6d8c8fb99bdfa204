"""A training job as each rank runs it: start or resume, train, save the model, and test it."""

import math
from contextlib import nullcontext
from dataclasses import dataclass

import chainer
import numpy as np
from msgspec.structs import replace

from stair_core import nn
from stair_core.console import say
from stair_core.datasets import Video
from stair_core.errors import StairError
from stair_core.loading.loader import Loader
from stair_core.loading.prepared import PreparedDataset
from stair_core.models.network import Network
from stair_core.models.recipe import Recipe
from stair_core.parallel.signals import on_stop_signal
from stair_core.parallel.world import World
from stair_core.runs.folder import Run
from stair_core.runs.records import Record
from stair_core.training.evaluation import evaluate, score_videos
from stair_core.training.extensions import Progress, Snapshots, StopRequest, Stopwatch, Validation
from stair_core.training.memory import views_that_fit
from stair_core.training.schedule import VALIDATION_BATCH, Schedule
from stair_core.training.snapshot import load_snapshot, read_statistics
from stair_core.training.updater import Updater, freeze_trunk
from stair_core.weights import Pretrained

FUSION_SAMPLE = 0.1


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    prepared: PreparedDataset
    run: Run
    record: Record
    pretrained: Pretrained | None  # not needed if there is a snapshot

    def __call__(self, world: World) -> None:
        recipe, dataset, out = self.recipe, self.prepared.dataset, self.run.draft
        videos = self.prepared.usable(dataset.train)
        # A fusion is fitted on the scores of these. With no holdout they are a fixed sample, and trained on too.
        chosen = dataset.holdout(recipe.holdout or FUSION_SAMPLE) if recipe.feeds_fusion else frozenset()
        train = [video for video in videos if not (recipe.holdout and video.id in chosen)]
        if not train:
            raise world.fail(StairError(f"{dataset.root} has no training videos beside those held out for fusion."))
        if world.is_root:
            out.write_record(self.record)
        try:
            network = self.fit(train, world)
        except MemoryError as error:
            error.add_note("Run it again with fewer views at a time, as in --set micro_batch=4.")
            raise
        if world.is_root:
            network.fps = self.record.fps
            network.trained_on = np.union1d(network.trained_on, self.prepared.identities(train))
            network.save(out.model_path)
        if sample := [video for video in videos if video.id in chosen]:
            scores = score_videos(network, self.prepared, sample, world)
            if world.is_root:
                scores.save(out.scores_path("holdout"))
        evaluate(network, self.prepared, out, world)
        if world.is_root:
            self.run.publish()

    def fit(self, train: list[Video], world: World) -> Network:
        """Train by gradient descent, from the snapshot if there is one. A subclass may fit in another way."""
        recipe, run = self.recipe, self.run
        share = math.ceil(min(recipe.batch_size, len(train)) / world.size)
        micro_batch = min(
            share, recipe.micro_batch or views_that_fit(recipe, len(self.prepared.dataset.classes), world)
        )
        if micro_batch < share:
            say(f"Taking each device's {share} views at most {micro_batch} at a time, and adding up their gradients.")
        # The workers start up while the network is built.
        with Loader(
            recipe, self.prepared.open_source, recipe.size, max(micro_batch, VALIDATION_BATCH), world
        ) as loader:
            updater = self._start(Schedule(recipe, self.prepared, train, micro_batch, world), world)
            position = updater.position
            if world.is_root:
                self._record_norm_views(updater, views=math.ceil(share / math.ceil(share / micro_batch)))
            updater.batches = loader.load(updater.schedule.plan(position.epoch, position.step))
            trainer = chainer.training.Trainer(updater, lambda _: position.epoch >= recipe.epochs, str(run.folder))
            stop, stopwatch = StopRequest(), Stopwatch(loader)
            trainer.extend(stopwatch, trigger=lambda _: True)
            trainer.extend(Validation(run, stopwatch, stop), trigger=lambda _: updater.validation_due)
            trainer.extend(Progress(), trigger=lambda _: True)
            trainer.extend(Snapshots(run, stopwatch, stop), trigger=lambda _: True)
            with on_stop_signal(stop), np.errstate(all="ignore"):  # a loss that is not finite is reported as such
                trainer.run(show_loop_exception_msg=False)
        updater.network.link.cleargrads()
        return updater.network

    def _record_norm_views(self, updater: Updater, views: int) -> None:
        """`views` pass through the network at once."""
        learns = self.recipe.train_trunk and updater.position.epoch < self.recipe.epochs
        if learns and len(read_statistics(updater.network)):
            norm_views = tuple(sorted({*self.record.norm_views, views}))
            self.run.draft.write_record(replace(self.record, norm_views=norm_views))

    def _start(self, schedule: Schedule, world: World) -> Updater:
        recipe, resuming = self.recipe, self.run.snapshot_path.exists()
        np.random.seed(recipe.seed)  # Chainer's initialisers draw from NumPy's global generator
        with nn.skip_init() if resuming else nullcontext():
            network = Network(recipe, self.prepared.dataset.classes)
        if self.pretrained and not resuming:
            network.start_from(self.pretrained)
        freeze_trunk(network)
        network.use(world.gpu)
        updater = Updater(network, schedule, world)
        if resuming:
            load_snapshot(self.run.snapshot_path, updater)
            epoch, step = updater.position.epoch, updater.position.step
            if (epoch, step) > (recipe.epochs, 0):
                least = epoch + bool(step)
                raise world.fail(
                    StairError(
                        f"{self.run.folder} has come as far as epoch {least}. Give --set epochs={least} or more."
                    )
                )
            say(f"Resuming after {epoch} epochs and {step} steps.")
        elif world.comm:
            world.comm.bcast_data(network.link)
        return updater
