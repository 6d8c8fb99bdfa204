"""Training many runs on several GPUs. Each free GPU takes the next run, which needs no communication."""

import math
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Sequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple

from stair.results.summary import summary
from stair.training.data import make_ready, rate_of
from stair.training.train import RunOptions, train
from stair_core.allocator import keep_freed_memory
from stair_core.cache.store import Cache
from stair_core.console import say
from stair_core.errors import StairError, exit_on_error
from stair_core.models.recipe import Recipe
from stair_core.parallel.devices import Resources
from stair_core.parallel.launch import has_mpi
from stair_core.parallel.signals import STOP_SIGNALS, on_stop_signal, start_process
from stair_core.parallel.world import World, join


class Lane(NamedTuple):
    """A run in a process of its own."""

    options: RunOptions
    gpus: tuple[int, ...]
    process: BaseProcess


def train_all(runs: Sequence[RunOptions], cache: Cache, world: World) -> None:
    """In the order given. Finished runs stay as they are, and the others resume."""
    for options in runs:  # a wrong setting shows now, and not when its run's turn comes
        _recipe(options)
    if len(world.resources.gpus) > 1 and len(runs) > 1:
        unfinished = [options for options in runs if not options.run.finished]
        if unfinished and has_mpi():
            world.check_gpus(*(_recipe(options) for options in unfinished))
        _fill_cache(unfinished, cache, world)
        _side_by_side(runs, cache, world)
        return
    for number, options in enumerate(runs, 1):
        say(f"[{number}/{len(runs)}] {options.run.folder}")
        train(options, cache, world)


def _recipe(options: RunOptions) -> Recipe:
    return options.preset.changed(options.settings)


def _fill_cache(runs: Sequence[RunOptions], cache: Cache, world: World) -> None:
    """Once, with all the GPUs, so that the runs do not each make the same frames."""
    for data in dict.fromkeys(options.data for options in runs):
        own = [options for options in runs if options.data == data]
        streams = dict.fromkeys(_recipe(options).input.stream for options in own)
        dataset = data.open(own[0].preset.kind, cache)
        dataset.refuse_inside(*(options.run.folder for options in own))
        make_ready(dataset, own[0].preset.kind, list(streams), cache, world, fps=rate_of(dataset))


def _side_by_side(runs: Sequence[RunOptions], cache: Cache, world: World) -> None:
    # A finished run only needs a look, unless it is to be extended, so it comes last and keeps no GPU from the others.
    waiting = deque(sorted(runs, key=lambda options: options.run.finished))
    free, lanes, failed = list(world.resources.gpus), dict[int, Lane](), []
    stopping = threading.Event()

    def stop() -> None:
        stopping.set()
        for lane in lanes.values():
            lane.process.terminate()

    with on_stop_signal(stop):
        while lanes or (waiting and not stopping.is_set()):
            if free and waiting and not stopping.is_set():
                # GPUs that would stay idle go to the longest runs.
                rivals = sum(not options.run.finished for options in waiting) or len(waiting)
                count = math.ceil(len(free) / rivals) if has_mpi() else 1
                lane = _start(waiting.popleft(), tuple(free[:count]), cache, world)
                lanes[lane.process.sentinel], free = lane, free[count:]
                if stopping.is_set():  # the signal came as it started
                    stop()
                continue
            lane = lanes.pop(wait(list(lanes))[0])  # type: ignore[arg-type]
            free = sorted([*free, *lane.gpus])
            if not _ended_well(lane):
                failed.append(str(lane.options.run.folder))
    if stopping.is_set():
        raise KeyboardInterrupt
    if failed:
        raise StairError(f"{len(failed)} of {len(runs)} runs failed: {', '.join(failed)}. Run it again to resume them.")


def _log_path(options: RunOptions) -> Path:
    return options.run.folder.with_name(f"{options.run.folder.name}.log")


def _start(options: RunOptions, gpus: tuple[int, ...], cache: Cache, world: World) -> Lane:
    on_one_gpu = World(world.resources, max(1, world.cores // len(world.resources.gpus)))
    resources = Resources(gpus, workers=on_one_gpu.loader_workers)
    log = _log_path(options)
    log.parent.mkdir(parents=True, exist_ok=True)
    log.touch()
    say(f"{options.run.folder} starts on {resources}. Its progress is in {log}")
    return Lane(options, gpus, start_process(_train_alone, options, cache, resources))


def _ended_well(lane: Lane) -> bool:
    lane.process.join()
    if status := lane.process.exitcode:
        last_words = _log_path(lane.options).read_text(errors="replace").strip().splitlines()[-1:]
        say(f"{lane.options.run.folder} ended with status {status}. {''.join(last_words)}")
    else:
        say(f"{lane.options.run.folder} is finished. {summary(lane.options.run)}")
    return not status


def _train_alone(options: RunOptions, cache: Cache, resources: Resources) -> None:
    def end_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    with _log_path(options).open("ab") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes Ctrl-C on, as SIGTERM
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with exit_on_error():
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        with join(resources) as world:
            train(options, cache, world)
