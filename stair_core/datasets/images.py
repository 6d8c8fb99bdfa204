"""Still images, for pretraining the spatial net."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from stair_core.cache.source import Source
from stair_core.cache.store import Cache
from stair_core.datasets.dataset import Dataset, Video, digest
from stair_core.errors import StairError
from stair_core.files import write_file
from stair_core.parallel.devices import Resources
from stair_core.streams import MAX_SIDE, FrameSpec, Pixels, Size

_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP")


class ImageSource(Source):
    """An image as a video of one frame, upright by its EXIF tag. It is read directly, with no cache."""

    def __init__(self, path: Path, spec: FrameSpec) -> None:
        too_large = StairError(f"{path} is over the limit of {MAX_SIDE}x{MAX_SIDE} pixels. Crop it, or remove it.")
        try:
            with Image.open(path, formats=_FORMATS) as image:
                height, width = spec.scaled(image.height, image.width)
                if image.height * image.width > MAX_SIDE**2 or max(height, width) > MAX_SIDE:
                    raise too_large
                image.draft("RGB", (width, height))  # decodes a large JPEG at reduced scale
                scaled = image.convert("RGB").resize((width, height), Image.Resampling.BILINEAR)
                self._image = ImageOps.exif_transpose(scaled)
        except Image.DecompressionBombError:
            raise too_large from None
        except (OSError, SyntaxError, ValueError) as error:
            if cause := getattr(error, "strerror", None):
                raise StairError(f"{path} cannot be read: {cause}.") from error
            raise StairError(
                f"{path} is not an image, or is cut off or damaged. Copy it again, or remove it."
            ) from None

    def count(self, name: str) -> int:
        return 1

    def size(self, name: str) -> Size:
        return self._image.height, self._image.width

    def _decode(self, name: str, index: int, reduce: int) -> Pixels:
        return np.asarray(self._image.reduce(reduce))


def unreadable_images(
    dataset: Dataset, images: Sequence[Video], spec: FrameSpec, cache: Cache, resources: Resources
) -> frozenset[str]:
    """The ids of those that do not decode. The cache remembers them until an image changes."""
    from stair_core.parallel.pool import run_jobs

    ids = [image.id for image in images]
    note = cache.root / "images" / f"{digest(ids, [dataset.contents.get(i, '') for i in ids], [repr(spec)])}.json"
    with suppress(OSError, ValueError):
        ids = json.loads(note.read_bytes())  # only these are tried again
    failures = run_jobs(partial(_try_image, dataset.root, spec), ids, replace(resources, gpus=()), "Checking images")
    if not cache.read_only:
        write_file(note, json.dumps(list(failures)).encode())
        cache.index.save()
    return frozenset(failures)


def _try_image(root: Path, spec: FrameSpec, image: str, gpu: int | None) -> None:
    ImageSource(root / image, spec)
