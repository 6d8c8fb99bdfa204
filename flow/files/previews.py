"""A video beside its stored flow, as a sheet of stills or as a video, with one colour scale throughout."""

import itertools
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from flow.colours import colour, common_scale, wheel
from flow.files.stored import open_flow, read
from flow.geometry import Field
from stair_core.streams import FrameSpec, Pixels
from stair_core.video import probe, read_frames, write_video

STILLS = 5
SCALE_SAMPLES = 16
TALLEST, SHORTEST = 480, 160  # a panel's height


def write_sheet(file: BinaryIO, video: Path, stored: Path, spec: FrameSpec) -> None:
    """Evenly spaced frames above their flow, as a PNG file."""
    step = _step(stored, STILLS)
    fields = list(itertools.islice(read(stored, step=step), STILLS))
    scale = common_scale(fields)
    with closing(read_frames(video, spec)) as frames:
        pairs = zip(fields, itertools.islice(frames, 0, None, step), strict=False)
        stills = [_panels(frame, field, scale) for field, frame in pairs]
    sheet = np.hstack([np.vstack(panels) for panels in stills])
    sheet = np.hstack([sheet, _legend(len(sheet), scale)])
    file.write(cv2.imencode(".png", sheet[..., ::-1])[1].tobytes())


def write_movie(file: BinaryIO, video: Path, stored: Path, spec: FrameSpec) -> None:
    scale = common_scale(read(stored, step=_step(stored, SCALE_SAMPLES)))
    with closing(read_frames(video, spec)) as frames:
        pairs = zip(read(stored), frames, strict=False)
        pictures = (np.hstack(_panels(frame, field, scale)) for field, frame in pairs)
        first = next(pictures)
        legend = _legend(len(first), scale)
        with_legend = (np.hstack([picture, legend]) for picture in itertools.chain([first], pictures))
        write_video(file, with_legend, spec.rate(probe(video).fps))


def _step(stored: Path, samples: int) -> int:
    with closing(open_flow(stored)) as fields:
        return max(fields.count // samples, 1)


def _panels(frame: Pixels, field: Field, scale: float) -> list[Pixels]:
    height = min(max(len(frame), SHORTEST), TALLEST)
    size = (min(max(round(frame.shape[1] * height / len(frame)), 1), 4 * TALLEST), height)
    return [
        np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
        for image in (frame, colour(field, scale))
    ]


def _legend(height: int, scale: float) -> Pixels:
    legend = np.full((height, 128, 3), 255, np.uint8)
    top = height // 2 - 60
    legend[top : top + 96, 16:112] = wheel(96)
    cv2.putText(
        legend, f"rim: {scale:.1f} px", (14, top + 116), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0, 0, 0), 1, cv2.LINE_AA
    )
    return legend
