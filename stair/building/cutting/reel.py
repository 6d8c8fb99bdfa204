"""The second pass over a video: the frames of the clip at hand, at the size at which they are stored."""

import math
from collections import deque
from pathlib import Path

import av

from stair.building.cutting.shots import FRAMES
from stair_core.parallel.pool import ahead
from stair_core.streams import FrameSpec, Pixels, Span
from stair_core.video import VideoInfo, decoded_frames

SHORT_SIDE = 360  # of a clip, at most. The networks read 256 or less.
EPSILON = 1e-4  # seconds
AHEAD = 150  # frames that are decoded while the models look at the clip before

Picture = av.VideoFrame | Pixels


def clip_spec(info: VideoInfo) -> FrameSpec:
    return FrameSpec(min(SHORT_SIDE, info.height, info.width), FRAMES.max_fps)


def as_rgb(picture: Picture) -> Pixels:
    return picture.to_ndarray(format="rgb24", threads=1) if isinstance(picture, av.VideoFrame) else picture  # type: ignore[return-value]


class Reel:
    """It only moves forwards, and never seeks, which in some files would mean decoding from the start each time."""

    def __init__(self, path: Path, info: VideoInfo, span: Span | None) -> None:
        self.rate = FRAMES.rate(info.fps)
        frames = decoded_frames(path, clip_spec(info), span)
        self._frames = ahead(((time, convert.for_writing(frame)) for time, frame, convert in frames), AHEAD)
        self._held: deque[tuple[float, Picture]] = deque()
        self._reached = -math.inf

    def whole(self, seconds: float) -> float:
        """Rounded to whole frames."""
        return max(round(seconds * self.rate), 1) / self.rate

    def pictures(self, start: float, end: float) -> list[Picture]:
        """Those shown from `start` until `end`. All before `start` are gone for good."""
        while self._held and self._held[0][0] < start - EPSILON:
            self._held.popleft()
        while self._reached + 1 / self.rate < end - EPSILON and (coming := next(self._frames, None)):
            self._reached = coming[0]
            if self._reached >= start - EPSILON:
                self._held.append(coming)
        return [picture for time, picture in self._held if time < end - EPSILON]
