"""Doing one piece of work for each of many videos, on all cores or GPUs.

Decoding, JPEG coding and our kernels release the GIL, so the workers are threads. They come in teams of a few, so
that the Python between those calls is no bottleneck either. Each team is a process with at most one GPU; a lone
team runs inside this process, and so starts at once.

Each worker has a pipe to the parent, which sends it videos and its share of the cores. The pipe's end, whether the
parent closed it or died, is the flag that `check_stop` looks at.
"""

import math
import multiprocessing
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar, cast

from stair_core.console import progress_bar
from stair_core.errors import StairError
from stair_core.parallel.devices import Resources, card, cpu_count
from stair_core.parallel.signals import start_process

Video = TypeVar("Video", bound=Hashable)
Item = TypeVar("Item")
Result = TypeVar("Result")
Work = Callable[[Any, int | None], None]

TEAM_SIZE = 4
TEAM_GPU_BYTES = 3 << 30  # a CUDA process takes 1.5 GiB before it holds a frame
LOOK_SECONDS = 0.1  # between a worker's looks at its pipe
STOP_SECONDS = 5  # how long stopped work may take to remove its temporary files
BAR = "{l_bar}{bar}| {n:.0f}/{total} videos [{elapsed}%s]"

_worker = threading.local()  # in a worker: its pipe, its cores, when it next looks, and its video's progress


class MachineError(StairError):
    """A fault that is not one video's, and so stops all work."""


class Stopped(BaseException):
    """Unwinds work whose result is no longer wanted."""


def run_jobs(work: Work, videos: Sequence[Video], resources: Resources, label: str) -> dict[Video, str]:
    """Call `work(video, gpu)`, which must be picklable, for each video. Returns the cause for each one that failed.

    Such a video is named and skipped. A fault of the disk, the memory or a GPU, or Ctrl-C, stops all work.
    """
    waiting = deque(dict.fromkeys(videos))
    if not waiting:
        return {}
    cores = cpu_count() if resources.workers is None else max(resources.workers, 1)
    count = min(max(cores, resources.processes), len(waiting))
    running: dict[Connection, Video] = {}
    parts: dict[Connection, float] = {}  # the fraction done of each running video
    failures: dict[Video, str] = {}
    with _workers(work, count, resources) as teams, progress_bar(label, len(waiting), "video") as bar:
        bar.bar_format = BAR % ""  # the count has a fraction for long videos
        idle = list(reversed(teams))
        while waiting or running:
            # As the last videos finish, their cores go to those that are still running.
            share = max(cores // min(count, len(waiting) + len(running)), 1)
            with suppress(ConnectionError):  # a dead worker is reported below
                while waiting and idle:
                    running[pipe := idle.pop()] = waiting.popleft()
                    pipe.send((share, running[pipe]))
            for pipe in cast(list[Connection], wait(list(running))):
                outcome = _receive(pipe, running, teams)
                if isinstance(outcome, float):
                    parts[pipe] = outcome
                    with suppress(ConnectionError):
                        pipe.send((share,))
                    continue
                video, parts[pipe] = running.pop(pipe), 0.0
                idle.append(pipe)
                if isinstance(outcome, StairError) and not isinstance(outcome, MachineError):
                    failures[video] = str(outcome)
                    bar.write(f"skipped: {outcome}", file=sys.stderr)
                elif outcome:
                    raise outcome
            if bar.n > 0.2:  # until then, starting up would pass for the pace
                bar.bar_format = BAR % ", {remaining} left"
            bar.update(bar.total - len(waiting) - len(running) + sum(parts.values()) - bar.n)
    return failures


def check_stop() -> None:
    """Long work calls this often. In a worker whose run has ended, it raises Stopped."""
    if hasattr(_worker, "pipe") and time.monotonic() > _worker.next_look:
        _worker.next_look = time.monotonic() + LOOK_SECONDS
        try:
            while _worker.pipe.poll():
                (_worker.cores,) = _worker.pipe.recv()
            _worker.pipe.send(_worker.progress)
        except (EOFError, ConnectionError):
            raise Stopped from None


def report_progress(fraction: float) -> None:
    """Tell the progress bar, if this is a worker, how much of the current video is done."""
    _worker.progress = min(float(fraction), 1.0)
    check_stop()


def cores_for_video() -> int:
    """The cores that the caller may keep busy: a worker's present share, and elsewhere all of them."""
    check_stop()
    return getattr(_worker, "cores", 0) or int(os.environ.get("NUMBA_NUM_THREADS") or cpu_count())


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item], limit: int = 1024) -> Iterator[Result]:
    """A lazy `map` over `cores_for_video()` threads, or `limit` if less. The caller makes the next item meanwhile."""
    pending: deque[futures.Future[Result]] = deque()
    pool = futures.ThreadPoolExecutor(limit)
    try:
        for item in items:
            threads = min(cores_for_video(), limit)
            if threads == 1 and not pending:
                yield function(item)
                continue
            while len(running := [future for future in pending if not future.done()]) >= threads:
                futures.wait(running, return_when=futures.FIRST_COMPLETED)
            pending.append(pool.submit(function, item))
            while pending and (pending[0].done() or len(pending) > 2 * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def ahead(items: Iterable[Item], count: int) -> Iterator[Item]:
    """The items, of which another thread makes up to `count` before they are asked for, starting now."""
    source, end, pool = iter(items), object(), futures.ThreadPoolExecutor(1)
    pending = deque(pool.submit(next, source, end) for _ in range(count))

    def taken() -> Iterator[Any]:
        try:
            while (item := pending.popleft().result()) is not end:
                check_stop()
                pending.append(pool.submit(next, source, end))
                yield item
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    return taken()


def teams_for(workers: int, resources: Resources) -> Sequence[int | None]:
    """The GPU of each team."""
    wanted = math.ceil(workers / resources.processes / TEAM_SIZE)
    if not resources.gpus:
        return [None] * min(wanted * resources.ranks, workers)
    fit = {gpu: max(card(gpu).memory // TEAM_GPU_BYTES, 1) if wanted > 1 else 1 for gpu in resources.gpus}
    return [gpu for turn in range(wanted) for gpu in resources.gpus if turn < fit[gpu]][:workers]


@contextmanager
def _workers(work: Work, count: int, resources: Resources) -> Iterator[dict[Connection, int]]:
    """Start the workers, and give the pipe and the team of each; then stop them."""
    gpus = teams_for(count, resources)
    teams: list[Any] = []  # processes, or a lone team's threads
    ours, theirs = zip(*(multiprocessing.Pipe() for _ in range(count)), strict=True)
    try:
        for index, gpu in enumerate(gpus):
            pipes = theirs[index :: len(gpus)]
            if len(gpus) == 1:
                teams += _start_threads(work, pipes, gpu)
            else:
                teams.append(start_process(_be_team, work, pipes, gpu))
                for pipe in pipes:
                    pipe.close()
        yield {pipe: index % len(gpus) for index, pipe in enumerate(ours)}
    finally:
        for pipe in ours:
            pipe.close()
        deadline = time.monotonic() + STOP_SECONDS
        for team in teams:
            team.join(max(deadline - time.monotonic(), 0))
            if len(gpus) > 1:
                team.kill()


def _receive(
    pipe: Connection, running: dict[Connection, Video], teams: dict[Connection, int]
) -> float | Exception | None:
    try:
        return pipe.recv()
    except (EOFError, ConnectionError):
        names = ", ".join(str(video) for other, video in running.items() if teams[other] == teams[pipe])
        raise MachineError(
            f"a worker process died while on {names}. Finished videos are kept: run the command again, with fewer "
            "--workers if memory ran out."
        ) from None


def _be_team(work: Work, pipes: Sequence[Connection], gpu: int | None) -> None:
    for thread in _start_threads(work, pipes, gpu):
        thread.join()


def _start_threads(work: Work, pipes: Sequence[Connection], gpu: int | None) -> list[threading.Thread]:
    threads = [threading.Thread(target=_serve, args=(work, pipe, gpu), daemon=True) for pipe in pipes]
    for thread in threads:
        thread.start()
    return threads


def _serve(work: Work, pipe: Connection, gpu: int | None) -> None:
    _worker.pipe = pipe
    with pipe, suppress(EOFError, ConnectionError, Stopped):
        while True:
            _worker.cores, *videos = pipe.recv()
            for video in videos:
                _worker.progress, _worker.next_look = 0.0, time.monotonic() + LOOK_SECONDS
                pipe.send(_attempt(work, video, gpu))


def _attempt(work: Work, video: Hashable, gpu: int | None) -> Exception | None:
    """What went wrong. Other libraries' exceptions are rebuilt, because not all of them survive pickling."""
    try:
        work(video, gpu)
    except (StairError, OSError) as error:
        return error
    except MemoryError as error:
        return MemoryError(str(error))
    except Exception as error:
        cause = f"{video} failed with {error!r}."
        return StairError(f"{cause} Please report this.") if gpu is None else MachineError(f"GPU {gpu}: {cause}")
    return None
