"""Ctrl-C and SIGTERM, which a terminal or a batch system sends to every process of a job."""

import multiprocessing
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from multiprocessing import resource_tracker
from multiprocessing.process import BaseProcess
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def _handled(handler: Callable[[int], object]) -> Iterator[None]:
    previous = {number: signal.signal(number, lambda number, _: handler(number)) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


@contextmanager
def on_stop_signal(action: Callable[[], object]) -> Iterator[None]:
    """Within the block, Ctrl-C and SIGTERM call `action`."""
    with _handled(lambda _: action()):
        yield


def start_process(target: Callable[..., None], *arguments: Any) -> BaseProcess:
    """Spawn a process that has both signals blocked from its first instruction, so its parent decides when it stops.

    A fork would copy the state of CUDA, MPI and thread pools.
    """
    process = multiprocessing.get_context("spawn").Process(target=target, args=arguments)
    resource_tracker.ensure_running()  # its start would unblock the signals
    # Our own signal waits too: it would leave the new process with half of its arguments.
    held: list[int] = []
    with _handled(held.append) if threading.current_thread() is threading.main_thread() else nullcontext():
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    for number in held:
        signal.raise_signal(number)
    return process
