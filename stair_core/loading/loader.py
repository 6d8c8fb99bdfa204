"""Worker processes that decode views into a ring of shared buffers, ahead of the device.

Each worker has one pipe and nothing else. So the death of a worker shows at once as the end of its pipe, a worker ends
when its trainer does, and a killed job leaves no lock or named memory behind.
"""

import itertools
import math
import multiprocessing
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from stair_core.cache.source import Source
from stair_core.errors import StairError
from stair_core.loading.transfer import Uploader
from stair_core.loading.views import Input, View
from stair_core.parallel.signals import start_process
from stair_core.parallel.world import World

RING_BYTES = 2**30  # what the buffers may take together, if there are more than three
TIMEOUT_SECONDS = 600

Tag = TypeVar("Tag")
OpenSource = Callable[[str], Source]  # from a video's id; must pickle


class Sampling(Protocol):
    """What the loader needs of a recipe."""

    @property
    def input(self) -> Input: ...

    def train_view(self, source: Source, rng: np.random.Generator) -> View: ...


class Sampler(NamedTuple):
    """A network's `Sampling`. It is defined here so that a worker can unpickle it without importing Chainer."""

    input: Input
    train_view: Callable[[Source, np.random.Generator], View]


class Request(NamedTuple):
    video: str
    view: View | int  # an integer is the seed of a random training view


class Batch(NamedTuple):
    pixels: Any  # uint8 (N, *Input.shape)
    affine: Any  # float32 (N, 2, channels)


def read_views(recipe: Sampling, source: Source, views: Sequence[View], size: int) -> Batch:
    """Load views in this process."""
    reader = recipe.input
    pixels = np.empty((len(views), *reader.shape(size)), np.uint8)
    affine = np.empty((len(views), 2, len(reader.mirror_signs)), np.float32)
    for i, view in enumerate(views):
        reader.read(source, view, pixels[i], affine[i])
    return Batch(pixels, affine)


class Ring:
    """`slots` batches in one block of shared memory."""

    def __init__(self, slots: int, capacity: int, shape: tuple[int, ...], channels: int) -> None:
        self.pixels_shape, self.affine_shape = (slots, capacity, *shape), (slots, capacity, 2, channels)
        self.memory = multiprocessing.RawArray("B", 4 * math.prod(self.affine_shape) + math.prod(self.pixels_shape))

    def arrays(self) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        affine = np.ndarray(self.affine_shape, np.float32, self.memory)
        return np.ndarray(self.pixels_shape, np.uint8, self.memory, affine.nbytes), affine


class Filler:
    """The work of one worker."""

    def __init__(self, recipe: Sampling, open_source: OpenSource, ring: Ring) -> None:
        self.recipe, self.reader, self.open_source = recipe, recipe.input, open_source
        self.pixels, self.affine = ring.arrays()

    def __call__(self, slot: int, row: int, requests: Sequence[Request]) -> None:
        for video, group in itertools.groupby(requests, lambda request: request.video):
            with self.open_source(video) as source:
                for _, view in group:
                    if isinstance(view, int):
                        view = self.recipe.train_view(source, np.random.default_rng(view))
                    self.reader.read(source, view, self.pixels[slot, row], self.affine[slot, row])
                    row += 1


def _serve(pipe: Connection, recipe: Sampling, open_source: OpenSource, ring: Ring) -> None:
    cv2.setNumThreads(0)
    fill = Filler(recipe, open_source, ring)
    with suppress(EOFError, ConnectionError):
        while True:
            task = pipe.recv()
            try:
                fill(*task)
            except (StairError, OSError, MemoryError) as error:
                pipe.send(error)
            else:
                pipe.send(None)


class Loader:
    """Turns lists of requests into batches on the device, in order. With no workers it loads in this process."""

    def __init__(self, recipe: Sampling, open_source: OpenSource, size: int, capacity: int, world: World) -> None:
        shape, workers = recipe.input.shape(size), world.loader_workers
        self.slots = max(3, min(workers + 4, RING_BYTES // (capacity * math.prod(shape))))
        ring = Ring(self.slots, capacity, shape, len(recipe.input.mirror_signs))
        self.fill = Filler(recipe, open_source, ring)
        self.wait_seconds = 0.0
        self.workers: dict[Connection, Any] = {}
        with ExitStack() as stack:
            for _ in range(workers):
                ours, theirs = multiprocessing.Pipe()
                stack.enter_context(ours)
                with theirs:
                    self.workers[ours] = start_process(_serve, theirs, recipe, open_source, ring)
                stack.callback(self.workers[ours].join)
                stack.callback(self.workers[ours].kill)
            self.uploader = stack.enter_context(closing(Uploader(ring.memory))) if world.gpu is not None else None
            self._resources = stack.pop_all()
        self.turns = itertools.cycle(self.workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def load(self, plan: Iterable[tuple[Tag, Sequence[Request]]]) -> Iterator[tuple[Tag, Batch]]:
        """Yield each tag of `plan` with its batch, which is good until the next one is asked for."""
        pending: deque[tuple[Tag, int, int, list[Connection]]] = deque()
        for slot, (tag, requests) in zip(itertools.cycle(range(self.slots)), plan):
            if self.uploader:
                self.uploader.release(slot)
            pending.append((tag, slot, len(requests), self._submit(slot, requests)))
            # The slot that was yielded last stays untouched for a turn, while the device copies it.
            if len(pending) == self.slots - 1:
                yield self._collect(*pending.popleft())
        while pending:
            yield self._collect(*pending.popleft())

    def _submit(self, slot: int, requests: Sequence[Request]) -> list[Connection]:
        if not self.workers:
            started = time.perf_counter()
            self.fill(slot, 0, requests)
            self.wait_seconds += time.perf_counter() - started
            return []
        # Cut a batch into as few pieces as will keep two in every worker's queue.
        pieces = math.ceil(2 * len(self.workers) / (self.slots - 1))
        length = max(1, math.ceil(len(requests) / pieces))
        pipes = []
        for row in range(0, len(requests), length):
            pipes.append(next(self.turns))
            with suppress(ConnectionError):  # _collect reports the dead worker
                pipes[-1].send((slot, row, requests[row : row + length]))
        return pipes

    def _collect(self, tag: Tag, slot: int, count: int, pipes: list[Connection]) -> tuple[Tag, Batch]:
        started = time.perf_counter()
        for pipe in pipes:
            try:
                if not pipe.poll(TIMEOUT_SECONDS):
                    raise StairError(f"a loader worker was silent for {TIMEOUT_SECONDS} s. Is the cache's disk stuck?")
                if error := pipe.recv():
                    raise error
            except (EOFError, ConnectionError):
                self.workers[pipe].join()
                raise StairError(f"a loader worker {describe_exit(self.workers[pipe].exitcode)}") from None
        self.wait_seconds += time.perf_counter() - started
        arrays = self.fill.pixels[slot, :count], self.fill.affine[slot, :count]
        return tag, Batch(*(self.uploader.upload(slot, arrays) if self.uploader else arrays))


def describe_exit(status: int) -> str:
    if status == -signal.SIGKILL:
        return "was killed (SIGKILL), as the system does when memory runs out."
    return f"died of {signal.Signals(-status).name}." if status < 0 else f"ended with status {status}."
