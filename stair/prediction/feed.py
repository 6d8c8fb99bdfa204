"""A thread that keeps reading a camera, whatever the model does meanwhile, and the frames that wait for the model."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from stair.prediction.input import common_rate
from stair_core.streams import FrameSpec, Pixels, Stream
from stair_core.video import VideoError
from stair_core.video.cameras import Camera, Stretch

RETRY_SECONDS = 0.5
POLL_SECONDS = 0.1  # between looks at the flag that stops the thread


class Frame(NamedTuple):
    stop: int  # the frames of its stretch so far, itself included
    came: float  # the time of day
    pictures: dict[FrameSpec, Pixels]


class Backlog:
    """The frames of one stretch that the model has yet to see. It holds a window and a stride of them at most.

    The model has fallen behind when it has been slower than the frames' clock since it last had to wait for one.
    Only then are windows passed over: so a burst of frames, or a pipe that is faster than life, loses none.
    """

    def __init__(self, start: float, rate: float, length: int, stride: int, is_live: bool) -> None:
        self.start, self.rate, self.length, self.stride, self._is_live = start, rate, length, stride, is_live
        self._frames: deque[Frame] = deque(maxlen=length + stride)
        self._changed = threading.Condition()
        self._origin: float | None = None  # the monotonic time of the stretch's start, while the model has work
        self._ended = False

    def missing(self, frame: Frame) -> int:
        """How many more frames it takes to end a window."""
        return max(self.length - frame.stop, (self.length - frame.stop) % self.stride)

    def _is_due(self, frame: Frame) -> bool:
        return self._is_live and self._origin is not None and self._origin + frame.stop / self.rate <= time.monotonic()

    def put(self, frame: Frame, stopped: threading.Event) -> None:
        with self._changed:
            while len(self._frames) == self._frames.maxlen and not self._is_due(frame) and not stopped.is_set():
                self._changed.wait(min(1 / self.rate, POLL_SECONDS))
            if self._origin is None:
                self._origin = time.monotonic() - frame.stop / self.rate
            self._frames.append(frame)
            self._changed.notify_all()

    def end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def take(self, timeout: float) -> list[Frame] | None:
        """The frames up to the end of the window to score next, or all there are: none on a timeout. None ends it."""
        with self._changed:
            if not self._frames:
                self._origin = None
                self._changed.wait_for(lambda: self._frames or self._ended, timeout)
            if self._ended and not self._frames:
                return None
            ends = [count for count, frame in enumerate(self._frames, 1) if not self.missing(frame)]
            due = [count for count in ends if self._is_due(self._frames[count - 1])]
            count = due[-1] if due else ends[0] if ends else len(self._frames)
            self._changed.notify_all()
            return [self._frames.popleft() for _ in range(count)][-self.length :]


class Feed:
    """Iterates over a Backlog for each stretch, and the cause of each loss of the connection."""

    def __init__(
        self, camera: Camera, streams: Sequence[Stream], in_frames: Callable[[float], tuple[int, int]]
    ) -> None:
        """`in_frames` gives a window's length and stride at a frame rate."""
        self._camera, self._streams, self._in_frames = camera, streams, in_frames
        self._news: queue.Queue[Backlog | str | Exception | None] = queue.Queue(1)
        self._stopped = threading.Event()
        self._has_begun = False
        self._thread = threading.Thread(target=self._run, daemon=True)  # nothing interrupts a read from a pipe

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopped.set()
        self._thread.join(1)

    def __iter__(self) -> Iterator[Backlog | str]:
        while (news := self._news.get()) is not None:
            if isinstance(news, Exception):
                raise news
            yield news

    def _run(self) -> None:
        try:
            while cause := self._read_connection():
                self._tell(cause)
                if self._stopped.wait(RETRY_SECONDS):
                    break
            self._tell(None)
        except Exception as error:
            self._tell(error)

    def _read_connection(self) -> str | None:
        """Why it ended, if it is worth another try. A source that never worked is taken for a mistake."""
        try:
            for stretch in self._camera.connect():
                self._read_stretch(stretch)
                if self._stopped.is_set():
                    return None
            if not self._has_begun:
                raise VideoError("the source ended before its first frame")
        except VideoError as error:
            if not (self._has_begun and self._camera.reconnects):
                raise
            return str(error)
        return "the source ended" if self._camera.reconnects else None

    def _read_stretch(self, stretch: Stretch) -> None:
        self._has_begun = True
        rate = common_rate(self._streams, stretch.fps)
        backlog = Backlog(stretch.start, rate, *self._in_frames(rate), is_live=not self._camera.is_file)
        self._tell(backlog)
        try:
            for stop, pictures in enumerate(stretch.pictures({stream.frames for stream in self._streams}, rate), 1):
                backlog.put(Frame(stop, time.time(), pictures), self._stopped)
                if self._stopped.is_set():
                    return
        finally:
            backlog.end()

    def _tell(self, news: Backlog | str | Exception | None) -> None:
        while not self._stopped.is_set():
            with suppress(queue.Full):
                return self._news.put(news, timeout=POLL_SECONDS)
