"""A source that needs no cache."""

from pathlib import Path

from stair_core.cache.source import Source
from stair_core.video import peek_size, read_frames, scale_frames


class HeldSource(Source):
    """The records of a video file, or of RGB frames, in memory."""

    def __init__(self, video, streams, span=None):
        video = video if isinstance(video, Path) else list(video)
        self.streams, self.sizes, self.records = {stream.name: stream for stream in streams}, {}, {}
        for stream in streams:
            spec = stream.frames
            frames = read_frames(video, spec, span) if isinstance(video, Path) else scale_frames(video, spec)
            self.sizes[stream.name], frames = peek_size(frames)
            self.records[stream.name] = list(stream.encode(frames))

    def count(self, name):
        return len(self.records[name])

    def size(self, name):
        return self.sizes[name]

    def _decode(self, name, index, reduce):
        return self.streams[name].decode(self.records[name][index], reduce)
