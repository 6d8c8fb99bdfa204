"""A copy of a video with its timeline written into the picture."""

import bisect
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from stair.figures.style import label, styled
from stair.prediction.timeline import Segment
from stair_core.console import progress_bar
from stair_core.streams import FrameSpec, Pixels
from stair_core.video import probe, timed_frames, write_video

SHORTEST_SIDE = 240  # a smaller video is enlarged, to make room for legible text
BAND = 0.12  # of the short side


def write_captioned(video: Path, segments: Sequence[Segment], target: Path | BinaryIO) -> None:
    """The copy is upright, at the video's own frame rate, and has no sound."""
    info = probe(video)
    spec = FrameSpec(SHORTEST_SIDE if min(info.width, info.height) < SHORTEST_SIDE else None, info.fps)
    write_video(target, _captioned(timed_frames(video, spec), info.fps, segments), info.fps)


def _captioned(frames: Iterator[tuple[float, Pixels]], fps: float, segments: Sequence[Segment]) -> Iterator[Pixels]:
    starts, shown = [segment.start for segment in segments], None
    with progress_bar("captions", round((segments[-1].end - starts[0]) * fps), "frame") as bar:
        for time, frame in frames:
            segment = segments[bisect.bisect(starts, time + 0.5 / fps) - 1]
            if segment is not shown:
                text = f"{label(segment.label)}  {segment.probability:.0%}"
                shown, ink = segment, draw_text(text, round(BAND * min(frame.shape[:2])), frame.shape[1])
            yield np.concatenate([frame[: -len(ink)], np.maximum(frame[-len(ink) :] // 4, ink)])
            bar.update()


@styled()
def draw_text(text: str, height: int, width: int) -> Pixels:
    """White on black, centred, and made smaller if it would not fit."""
    canvas = FigureCanvasAgg(Figure(figsize=(width / 64, height / 64), dpi=64, facecolor="black"))
    line = canvas.figure.text(0.5, 0.5, text, color="white", size=0.7 * height, ha="center", va="center")
    line.set_fontsize(0.7 * height * min(1, 0.94 * width / line.get_window_extent().width))
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]
