"""A source for the stretch of a long video that a sliding window covers."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence

from stair_core.cache.source import Source
from stair_core.streams import Pixels, Size, Stream
from stair_core.video import peek_size


class LatestRecords:
    """One stream's records of the latest `length` frames. Each is made once, however many windows it falls in."""

    size: Size

    def __init__(self, stream: Stream, length: int, gpu: int | None) -> None:
        self.stream, self.gpu = stream, gpu
        self.lag = int(stream.name == "flow")  # N frames have N - 1 fields
        self.records: deque[bytes] = deque(maxlen=length - self.lag)

    def latest(self, frames: int) -> tuple[bytes, ...]:
        """The records of so many frames. A lone frame has one field."""
        return tuple(self.records)[-max(frames - self.lag, 1) :]


class PulledRecords(LatestRecords):
    """Of frames that can be asked for. The stream reads ahead, to encode many at once."""

    def __init__(self, stream: Stream, frames: Iterator[Pixels], length: int, gpu: int | None) -> None:
        super().__init__(stream, length, gpu)
        self.size, frames = peek_size(frames)
        self._frames_read = self._records_read = 0
        self._coming = stream.encode(self._counted(frames), gpu)

    def _counted(self, frames: Iterator[Pixels]) -> Iterator[Pixels]:
        for frame in frames:
            self._frames_read += 1
            yield frame

    def read_to(self, stop: int) -> int:
        """Take in the frames before `stop`. Returns `stop`, or the video's length if that is less."""
        for record in itertools.islice(self._coming, stop - self.lag - self._records_read):
            self.records.append(record)
            self._records_read += 1
        return min(stop, self._frames_read)


class PushedRecords(LatestRecords):
    """Of live frames, which are encoded as they come."""

    _previous: Sequence[Pixels] = ()

    def extend(self, frames: Sequence[Pixels]) -> None:
        frames = [*self._previous, *frames]
        if len(frames) > self.lag:
            self.records.extend(self.stream.encode(frames, self.gpu))
        self.size, self._previous = (frames[0].shape[0], frames[0].shape[1]), frames[len(frames) - self.lag :]


class WindowSource(Source):
    """The frames from `start` to before `stop`, as if they were a video of their own.

    The last `missing` of them are counted, but have not come yet.
    """

    def __init__(self, start: int, stop: int, tracks: Sequence[LatestRecords], missing: int = 0) -> None:
        self.start, self.stop, self.reached = start, stop, stop - missing
        self._tracks = {track.stream.name: track for track in tracks}
        self._records = {track.stream.name: track.latest(self.reached - start) for track in tracks}

    def count(self, name: str) -> int:
        return len(self._records[name]) + self.stop - self.reached

    def size(self, name: str) -> Size:
        return self._tracks[name].size

    def _decode(self, name: str, index: int, reduce: int) -> Pixels:
        return self._tracks[name].stream.decode(self._records[name][index], reduce)
