"""Still images, for pretraining the spatial net."""

from pathlib import Path

import numpy as np

from stair_core.errors import StairError
from stair_core.streams import MAX_SIDE, FrameSpec, Pixels, Size, Source


class ImageSource(Source):
    """An image as a video of one frame. It is read as it is, with no cache between, and upright by its EXIF tag."""

    def __init__(self, path: Path, spec: FrameSpec) -> None:
        import cv2

        try:
            # imread crashes on a name that is not UTF-8, and completes a JPEG that is cut off with grey.
            image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
        except OSError as error:
            raise StairError(f"{path} cannot be read: {error.strerror}.") from error
        except cv2.error:
            image = None
        if image is None:
            raise StairError(f"{path} is not an image, or is cut off or damaged. Copy it again, or remove it.")
        self._image = image
        self._size = spec.scaled(*image.shape[:2])
        if max(self._size) > MAX_SIDE:
            raise StairError(f"{path} would be over the limit of {MAX_SIDE} pixels a side. Crop it, or remove it.")

    def count(self, name: str) -> int:
        return 1

    def size(self, name: str) -> Size:
        return self._size

    def _decode(self, name: str, index: int, reduce: int) -> Pixels:
        import cv2

        height, width = (-(-side // reduce) for side in self._size)
        interpolation = cv2.INTER_AREA if height < len(self._image) else cv2.INTER_LINEAR
        scaled = cv2.resize(self._image, (width, height), interpolation=interpolation)
        return np.asarray(cv2.cvtColor(scaled, cv2.COLOR_BGR2RGB), np.uint8)
