"""How well `stair dataset cut` does on videos edited together from DATA, whose cuts and fades are therefore known.

DATA is a folder of videos of one size, each a single shot of people. Each is played forwards and backwards for 5 to
8 s, and joined to the next by a cut, a dissolve or a fade. The thresholds were set on other videos: name none of
UCF101's training groups (8 to 25).
"""

import argparse
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from stair_core.video import find_videos, write_video
from tests.support.edits import FPS, random_edit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    rng, paths, shots = np.random.default_rng(arguments.seed), find_videos(arguments.data), []
    rng.shuffle(paths)
    with tempfile.TemporaryDirectory() as folder:
        frames, joints = random_edit(paths, rng, shots)
        write_video(Path(folder, "edit.mp4"), frames, FPS)
        command = [sys.executable, "-m", "stair", "dataset", "cut", "edit.mp4", "--out", "project"]
        subprocess.run(command, cwd=folder, check=True)
        database = sqlite3.connect(Path(folder, "project", "project.db"))
        clips = database.execute("SELECT start, end FROM clips").fetchall()
        dropped = database.execute("SELECT start, end, reason FROM dropped ORDER BY start").fetchall()
    inside = [[clip for clip in clips if start - 1e-3 < clip[0] and clip[1] < end + 1e-3] for start, end in shots]
    print("Joints:", ", ".join(f"{count} {kind}" for kind, count in Counter(kind for kind, _ in joints).items()))
    print(f"Clips that cross a cut or reach into a fade: {len(clips) - sum(map(len, inside))} of {len(clips)}")
    print(f"Shots that gave a clip: {sum(map(bool, inside))} of {len(shots)}")
    for path, (start, end), own in zip(paths, shots, inside, strict=True):
        if not own:
            crossing = [(round(a - start, 2), round(b - end, 2)) for a, b in clips if a < end and b > start]
            reasons = [
                f"{reason} {min(b, end) - max(a, start):.1f} s" for a, b, reason in dropped if a < end and b > start
            ]
            print(f"  {path.name}: {', '.join(reasons)}", *crossing)


if __name__ == "__main__":
    main()
