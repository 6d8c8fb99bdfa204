"""The one decoder. It gives frames as a player shows them, and refuses a video that is not whole."""

from stair_core.listing import find_videos
from stair_core.video.decoding import VideoError
from stair_core.video.reading import VideoInfo, peek_size, probe, read_frames, scale_frames, verify
from stair_core.video.writing import write_video

__all__ = [
    "VideoError",
    "VideoInfo",
    "find_videos",
    "peek_size",
    "probe",
    "read_frames",
    "scale_frames",
    "verify",
    "write_video",
]
