"""Why a video cannot be read."""

from pathlib import Path

from stair_core.errors import StairError
from stair_core.streams import MAX_SIDE

REPLACE = "Download or copy it again, or remove it."


class VideoError(StairError):
    """A video that cannot be read."""

    @property
    def lasting(self) -> bool:
        """Whether the file's content is at fault, and not the system or the size that was asked for."""
        return not isinstance(self, FrameSizeError) and not isinstance(self.__cause__, OSError | MemoryError)


class FrameSizeError(VideoError):
    """Frames over the size limit."""


def check_size(path: Path, height: int, width: int) -> None:
    if max(height, width) > MAX_SIDE:
        raise FrameSizeError(
            f"{path} gives frames of {width}x{height}, over the limit of {MAX_SIDE} pixels a side. "
            "Crop it or scale it down."
        )
