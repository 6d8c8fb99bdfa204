"""A video with known flow, and `stair flow` on it."""

import numpy as np
from click.testing import CliRunner

from benchmarks.flow_scenes import texture
from stair.commands import flow as command
from stair_core.video import write_video

MOTION = (2, -1)


def pan(path, frames=5):
    """64x48, moving by MOTION."""
    picture = texture(np.random.default_rng(0), (48 + frames, 64 + 2 * frames)).clip(0, 255).astype(np.uint8)
    windows = (picture[t : t + 48, 2 * (frames - t) :][:, :64] for t in range(frames))
    write_video(path, (np.dstack([window] * 3) for window in windows), 30)
    return path


def stair_flow(*args):
    return CliRunner().invoke(command.flow, [*map(str, args), "--gpus", "none"], catch_exceptions=False).stdout


def contents(out):
    files = (path for path in out.rglob("*") if path.is_file() and ".stair-" not in str(path.relative_to(out)))
    return {str(path.relative_to(out)): path.read_bytes() for path in files}


def assert_motion(fields, count, motion=MOTION, size=(48, 64)):
    assert np.shape(fields) == (count, *size, 2)
    np.testing.assert_allclose(np.median(fields, axis=(1, 2)), [motion] * count, atol=0.12)
