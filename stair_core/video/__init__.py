"""The one decoder. It gives frames as a player shows them, and refuses a video that is not whole."""

from stair_core.listing import find_videos
from stair_core.video.earlier import reads_as_before
from stair_core.video.errors import VideoError
from stair_core.video.reading import (
    VideoInfo,
    decoded_frames,
    lasts_over,
    needs_adapting,
    peek_size,
    probe,
    read_frames,
    scale_frames,
    timed_frames,
    training_rate,
    verify,
)
from stair_core.video.writing import write_video

__all__ = [
    "VideoError",
    "VideoInfo",
    "decoded_frames",
    "find_videos",
    "lasts_over",
    "needs_adapting",
    "peek_size",
    "probe",
    "read_frames",
    "reads_as_before",
    "scale_frames",
    "timed_frames",
    "training_rate",
    "verify",
    "write_video",
]
