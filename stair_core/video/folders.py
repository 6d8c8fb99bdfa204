"""A folder of numbered images as a video."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from stair_core.listing import list_folder
from stair_core.numbered import image_series, numbered_frames
from stair_core.parallel.pool import check_stop
from stair_core.streams import ASSUMED_FPS, MAX_SIDE, Span
from stair_core.video.errors import FrameSizeError, VideoError, check_size
from stair_core.video.timing import resample

IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP")


class FrameFolder:
    """What a `Decoder` is for a file."""

    fps, pixel_aspect = ASSUMED_FPS, 1.0

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._names = numbered_frames(list_folder(path))
        except OSError as error:
            raise VideoError(f"{path} cannot be read: {error.strerror}.") from error
        if not self._names:
            raise VideoError(f"{path} is a folder with no series of numbered frames, such as img_00001.jpg.")
        (numbers,) = image_series(self._names).values()
        gaps = [(a + 1, b) for a, b in itertools.pairwise(numbers) if b > a + 1]
        missing = sum(stop - start for start, stop in gaps)
        # A gap at most steps means that only some frames were extracted.
        if missing > 2 + len(numbers) // 50 and 4 * len(gaps) < len(numbers):
            cause = f"{missing:,} frames are missing, from number {gaps[0][0]} on"
            raise VideoError(f"{path} is not whole: {cause}. Extract them again, or renumber the others.")
        self.seconds = len(self._names) / self.fps

    def frames(self, rate: float | None = None, span: Span | None = None) -> Iterator[tuple[av.VideoFrame, float]]:
        rate = rate or self.fps
        timed = ((name, index / self.fps) for index, name in enumerate(self._names))
        for index, name in enumerate(resample(timed, self.fps, rate)):
            if span is None or span[0] - 1 / rate <= index / rate <= span[1]:
                check_stop()
                yield _load(self.path / name), index / rate

    def lasts_over(self, seconds: float) -> bool:
        return self.seconds > seconds


def _load(path: Path) -> av.VideoFrame:
    from PIL import Image, ImageOps

    try:
        with Image.open(path, formats=IMAGE_FORMATS) as image:
            check_size(path, image.height, image.width)
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I;16"):  # which `convert` would clip
                return av.VideoFrame.from_ndarray((np.asarray(image) >> 8).astype(np.uint8), format="gray")
            return av.VideoFrame.from_ndarray(np.asarray(image.convert("RGB")), format="rgb24")
    except Image.DecompressionBombError:
        raise FrameSizeError(f"{path} is over the limit of {MAX_SIDE} pixels a side. Scale it down.") from None
    except (OSError, SyntaxError, ValueError) as error:
        if cause := getattr(error, "strerror", None):
            raise VideoError(f"{path} cannot be read: {cause}.") from error
        raise VideoError(f"{path} is not an image, or is cut off or damaged. Extract its video again.") from None
