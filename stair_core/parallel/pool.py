"""Doing one piece of work for each of many videos, on all cores or GPUs.

Decoding, JPEG coding and our kernels release the GIL, so the workers are threads. They come in teams of a few, so
that the Python between those calls is no bottleneck either. Each team is a process with at most one GPU; a lone
team runs inside this process, and so starts at once.
"""

import ctypes
import itertools
import math
import multiprocessing
import os
import queue
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar

from stair_core.console import progress_bar
from stair_core.errors import StairError
from stair_core.parallel.devices import Resources, cpu_count

Work = Callable[[Path, int | None], None]
Item = TypeVar("Item")
Result = TypeVar("Result")

TEAM_SIZE = 4
STOP_SECONDS = 5  # how long interrupted work may take to remove its temporary files
BAR = "{l_bar}{bar}| {n:.0f}/{total} videos [{elapsed}, {remaining} left]"

_current = threading.local()  # in a worker: its team, and its video


def run_jobs(work: Work, videos: Sequence[Path], resources: Resources, label: str) -> dict[Path, str]:
    """Call `work(video, gpu)`, which must be picklable, for each video. Returns the cause for each one that failed.

    A StairError is printed and its video skipped. Any other exception, or Ctrl-C, stops all work and is raised here.
    """
    if not videos:
        return {}
    cores = cpu_count() if resources.workers is None else max(resources.workers, 1)
    workers = min(max(cores, len(resources.gpus)), len(videos))
    waiting = deque(dict.fromkeys(videos))
    failures: dict[Path, str] = {}
    teams: dict[Any, _Remote] = {}
    try:
        for team in _start_teams(work, workers, resources.gpus):
            teams[team.connection] = team
        for team in teams.values():
            team.assign(waiting, max(cores // workers, 1))
        with progress_bar(label, len(waiting) + _busy(teams), "video") as bar:
            bar.bar_format = BAR  # the count has a fraction for long videos
            while _busy(teams):
                for connection in wait(list(teams)):
                    video, outcome = teams[connection].receive()
                    if isinstance(outcome, StairError):
                        failures[video] = str(outcome)
                        bar.write(f"skipped: {outcome}", file=sys.stderr)
                    elif isinstance(outcome, BaseException):
                        raise outcome
                    # As the last videos finish, their cores go to those that are still running.
                    for team in [teams[connection]] if waiting else teams.values():
                        team.assign(waiting, max(cores // max(min(workers, _busy(teams) + len(waiting)), 1), 1))
                    unfinished = sum(1 - part for team in teams.values() for part in team.running.values())
                    bar.update(bar.total - len(waiting) - unfinished - bar.n)
    finally:
        for team in teams.values():
            team.connection.close()
        for team in teams.values():
            team.runner.join()
    return failures


def report_progress(fraction: float) -> None:
    """Tell the progress bar, if this is a worker, how much of the current video is done."""
    if hasattr(_current, "team") and time.monotonic() > _current.reported + 0.5:
        _current.reported = time.monotonic()
        _current.team.send(_current.video, min(fraction, 1.0))


def cores_for_video() -> int:
    """The cores that the caller may keep busy: a worker's present share, and elsewhere all of them."""
    if hasattr(_current, "team"):
        return _current.team.cores_each
    return int(os.environ.get("NUMBA_NUM_THREADS") or cpu_count())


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


@dataclass
class _Remote:
    """A team as `run_jobs` sees it. Closing the connection stops the team, and so does the death of this process."""

    connection: Connection
    runner: threading.Thread | BaseProcess
    size: int
    running: dict[Path, float] = field(default_factory=dict)  # the fraction done of each video

    def assign(self, waiting: deque[Path], cores_each: int) -> None:
        videos = [waiting.popleft() for _ in range(min(self.size - len(self.running), len(waiting)))]
        self.running.update(dict.fromkeys(videos, 0.0))
        with suppress(ConnectionError):  # `receive` reports a dead team
            self.connection.send((videos, cores_each))

    def receive(self) -> tuple[Path, Any]:
        try:
            video, outcome = self.connection.recv()
        except (EOFError, ConnectionError):
            raise StairError(
                f"a worker process died while on {', '.join(map(str, self.running)) or 'no video'}. Finished videos "
                "are kept: run the command again, with fewer --workers if memory ran out."
            ) from None
        if isinstance(outcome, float):
            self.running[video] = outcome
        else:
            del self.running[video]
        return video, outcome


def _busy(teams: dict[Any, _Remote]) -> int:
    return sum(len(team.running) for team in teams.values())


def _start_teams(work: Work, workers: int, gpus: tuple[int, ...]) -> Iterator[_Remote]:
    devices: Sequence[int | None] = gpus or [None]
    count = min(len(devices) * math.ceil(workers / len(devices) / TEAM_SIZE), workers)
    for index, gpu in zip(range(count), itertools.cycle(devices)):
        ours, theirs = multiprocessing.Pipe()
        size = len(range(index, workers, count))
        runner: threading.Thread | BaseProcess
        if count == 1:
            runner = threading.Thread(target=_serve, args=(theirs, work, size, gpu))
            runner.start()
        else:
            runner = multiprocessing.get_context("spawn").Process(target=_serve_alone, args=(theirs, work, size, gpu))
            runner.start()
            theirs.close()
        yield _Remote(ours, runner, size)


class _Team:
    """Worker threads at the far end of a connection."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.sending = threading.Lock()
        self.videos: queue.SimpleQueue[Path | None] = queue.SimpleQueue()
        self.busy: set[int] = set()
        self.cores_each = 1

    def send(self, video: Path, outcome: float | BaseException | None) -> None:
        with self.sending, suppress(OSError):  # once the run has stopped nobody listens
            self.connection.send((video, outcome))

    def work_through(self, work: Work, gpu: int | None) -> None:
        _current.team = self
        while video := self.videos.get():
            _current.video, _current.reported = video, time.monotonic()
            outcome: Exception | None = None
            self.busy.add(threading.get_ident())
            try:
                work(video, gpu)
            except SystemExit:
                return
            except (StairError, OSError) as error:
                outcome = error
            except Exception as error:
                # Rebuilt, because not every exception survives pickling, and no traceback does.
                out_of_memory = isinstance(error, MemoryError)
                outcome = (
                    MemoryError(str(error)) if out_of_memory else RuntimeError(f"{video}: {traceback.format_exc()}")
                )
            self.busy.discard(threading.get_ident())
            self.send(video, outcome)


def _serve(connection: Connection, work: Work, size: int, gpu: int | None) -> None:
    team = _Team(connection)
    threads = [threading.Thread(target=team.work_through, args=(work, gpu), daemon=True) for _ in range(size)]
    for thread in threads:
        thread.start()
    with connection, suppress(EOFError, ConnectionError):
        while True:
            videos, team.cores_each = connection.recv()
            for video in videos:
                team.videos.put(video)
    for ident in team.busy.copy():
        # Ends the thread quietly at its next line of Python, running its `finally` clauses on the way.
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(SystemExit))
    deadline = time.monotonic() + STOP_SECONDS
    for _ in threads:
        team.videos.put(None)
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))


def _serve_alone(connection: Connection, work: Work, size: int, gpu: int | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, and is the parent's to handle
    _serve(connection, work, size, gpu)
