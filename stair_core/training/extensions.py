"""What happens between steps: validation, the log, progress, snapshots and stopping."""

import math
import time

import chainer
import numpy as np
from chainer.training import Extension, Trainer

from stair_core.console import progress_bar
from stair_core.errors import StairError
from stair_core.loading.loader import Loader
from stair_core.runs.events import Events
from stair_core.runs.folder import Run
from stair_core.training.snapshot import read_statistics, save_snapshot, write_statistics
from stair_core.training.updater import Updater, diverged, tally

SNAPSHOT_SECONDS = 600  # the longest time between snapshots, however long an epoch is
SNAPSHOT_SHARE = 0.05  # an epoch's end has a snapshot, unless that would take more than this share of the time


class StopRequest:
    """Set by a signal handler."""

    made = False

    def __call__(self) -> None:
        self.made = True


class Stopwatch(Extension):
    """Adds each step's time to the position. `restart` leaves out what other extensions take."""

    priority = 400

    def __init__(self, loader: Loader) -> None:
        self.loader = loader
        self.restart()

    def restart(self) -> None:
        self.time, self.waited = time.perf_counter(), self.loader.wait_seconds

    def __call__(self, trainer: Trainer) -> None:
        updater: Updater = trainer.updater
        if updater.validation_due:
            updater.read_losses()  # waits for the device
        updater.position.train_seconds += time.perf_counter() - self.time
        updater.position.data_wait_seconds += self.loader.wait_seconds - self.waited
        self.restart()


class Validation(Extension):
    """Ends an epoch: scores every validation view once, and adds the epoch to the log and the events."""

    priority = 300

    def __init__(self, run: Run, stopwatch: Stopwatch, stop: StopRequest) -> None:
        self.run, self.stopwatch, self.stop = run, stopwatch, stop

    def initialize(self, trainer: Trainer) -> None:
        log = trainer.updater.position.log
        self.earlier_seconds = log[-1]["elapsed_time"] if log else 0.0
        if trainer.updater.world.is_root:  # epochs after the snapshot will be run again
            self.run.write_log(log)
            self.events = Events(self.run.folder, log)

    def __call__(self, trainer: Trainer) -> None:
        updater: Updater = trainer.updater
        network, position, world = updater.network, updater.position, updater.world
        if world.comm:
            write_statistics(network, np.mean(world.gather(read_statistics(network)), axis=0))
        tallies = []
        for part, batch in updater.validation_parts():
            if self.stop.made:
                break
            tallies.append(tally(network.logits(batch), part.labels))
        stopped, trained, validated = zip(*world.gather((self.stop.made, position.sums, tallies)), strict=True)
        if any(stopped):
            return
        for observer, rows in (("main", trained), ("validation/main", [row for own in validated for row in own])):
            loss, right, views = map(math.fsum, zip(*rows, strict=True))  # exact, so the order does not matter
            if not math.isfinite(loss):
                raise world.fail(diverged("the validation loss", position))
            chainer.report({f"{observer}/loss": loss / views, f"{observer}/accuracy": right / views})
        position.log.append(
            {
                "epoch": position.epoch + 1,
                "iteration": position.iteration,
                "lr": updater.optimizer.lr,
                **trainer.observation,
                "train_seconds": position.train_seconds,
                "data_wait_seconds": position.data_wait_seconds,
                "elapsed_time": self.earlier_seconds + trainer.elapsed_time,
            }
        )
        position.step, position.sums, position.train_seconds, position.data_wait_seconds = 0, [0.0] * 3, 0.0, 0.0
        if world.is_root:
            self.run.write_log(position.log)
            self.events.add(position.log[-1])
        self.stopwatch.restart()


class Progress(Extension):
    """Shows the bar, and once a second reads the losses, which stops a run that has diverged."""

    priority = 200

    def initialize(self, trainer: Trainer) -> None:
        recipe, steps = trainer.updater.network.recipe, trainer.updater.schedule.steps
        self.bar = progress_bar(f"training {recipe.name}", recipe.epochs * steps, "step", self._done(trainer.updater))
        self.read_at = time.perf_counter()

    @staticmethod
    def _done(updater: Updater) -> int:
        return updater.position.epoch * updater.schedule.steps + updater.position.step

    def __call__(self, trainer: Trainer) -> None:
        updater: Updater = trainer.updater
        if time.perf_counter() > self.read_at + 1:
            updater.read_losses()
            self.read_at = time.perf_counter()
        if updater.position.step == 0:
            entry = updater.position.log[-1]
            text = "epoch {epoch}, loss {main/loss:.3f}, validation {validation/main/accuracy:.1%} per clip"
            self.bar.set_postfix_str(text.format_map(entry), refresh=False)
        self.bar.update(self._done(updater) - self.bar.n)

    def finalize(self) -> None:
        self.bar.close()


class Snapshots(Extension):
    """Saves now and then, at the end, and on a stop signal. The ranks agree on each, at the same step."""

    priority = 100

    def __init__(self, run: Run, stopwatch: Stopwatch, stop: StopRequest) -> None:
        self.run, self.stopwatch, self.stop = run, stopwatch, stop
        self.saved_at, self.cost = time.perf_counter(), 0.0

    def __call__(self, trainer: Trainer) -> None:
        updater: Updater = trainer.updater
        position, world, started = updater.position, updater.world, time.perf_counter()
        interval = min(SNAPSHOT_SECONDS, self.cost / SNAPSHOT_SHARE if position.step == 0 else math.inf)
        due = started - self.saved_at >= interval or position.epoch == updater.network.recipe.epochs
        stop, due = map(any, zip(*world.gather((self.stop.made, due)), strict=True))
        if stop or due:
            save_snapshot(self.run.snapshot_path, updater)
            self.saved_at = time.perf_counter()
            self.cost = self.saved_at - started
            self.stopwatch.restart()
        if stop:
            where = f"{position.epoch} epochs and {position.step} steps"
            raise world.fail(StairError(f"stopped and saved after {where}. Run the same command to go on."))
