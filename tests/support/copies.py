"""Copies of a clip that show the same thing and are stored in other ways."""

import numpy as np

from tests.support.videos import encode


def rotated(path, frames, fps):
    """Stored on its side, as a phone does."""
    sideways = [np.rot90(frame, -1) for frame in frames]
    return encode(path.with_suffix(".mov"), sideways, fps=fps, adjust=lambda stream: stream.set_display_rotation(90))


def doubled_rate(path, frames, fps):
    """With a frame blended in between each two."""
    between = [(a // 2 + b // 2) for a, b in zip(frames, [*frames[1:], frames[-1]], strict=True)]
    both = [frame for pair in zip(frames, between, strict=True) for frame in pair]
    return encode(path.with_suffix(".mp4"), both, fps=2 * fps)


def reencoded(path, frames, fps):
    """Twice as large, in another codec, container and colour space."""
    larger = [frame.repeat(2, 0).repeat(2, 1) for frame in frames]
    return encode(path.with_suffix(".mkv"), larger, fps=fps, codec="mpeg4", matrix="709")


COPIES = {"rotated": rotated, "60 frames/s": doubled_rate, "re-encoded": reencoded}
