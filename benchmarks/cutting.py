"""The speed of `stair dataset cut`, and of its search for cuts beside PySceneDetect's.

A minute of 720p at 30 frames/s is edited together from the videos of people in DATA, enlarged and with grain added.
The long video is that minute, three times over.
Install the peer with `pip install --no-deps scenedetect`, since it would bring another OpenCV.
"""

import argparse
import functools
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np
import scenedetect

from stair.building.cutting.shots import find_shots
from stair_core.video import find_videos, verify, write_video
from tests.support.edits import random_edit

RATE, SECONDS, REPEATS = 30, 60, 3
ROUNDS = 3  # each figure is the median of so many


def make_video(data: Path, path: Path) -> None:
    rng = np.random.default_rng(2027)
    frames, _ = random_edit(list(rng.permutation(find_videos(data))[:16]), rng, [])
    grain = itertools.cycle(rng.integers(6, size=(7, 720, 1280, 1), dtype=np.uint8).repeat(3, axis=3))
    large = (cv2.add(cv2.resize(frame, (1280, 720)), next(grain)) for frame in frames)
    write_video(path, itertools.islice(large, RATE * SECONDS), RATE)


def repeat(path: Path, out: Path) -> None:
    with av.open(out, "w") as target:
        for turn in range(REPEATS):
            with av.open(path) as source:
                if not turn:
                    stream = target.add_stream_from_template(source.streams.video[0])
                for packet in filter(lambda packet: packet.size, source.demux()):
                    shift = round(turn * SECONDS / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    target.mux(packet)


def peer(path: Path, detector: type, backend: str) -> None:
    manager = scenedetect.SceneManager()
    manager.add_detector(detector())
    manager.detect_scenes(scenedetect.open_video(str(path), backend=backend))


def compare_search(path: Path) -> None:
    info = verify(path)
    sides = {"ours": lambda: list(find_shots(path))}
    for detector in (scenedetect.ContentDetector, scenedetect.AdaptiveDetector):
        for backend in ("opencv", "pyav"):
            sides[f"PySceneDetect, {detector.__name__}, {backend}"] = functools.partial(peer, path, detector, backend)
    print(f"\n| Finding cuts in {path.name} | Frames/s | Frames a CPU second |\n|---|--:|--:|")
    times, frames = {name: [] for name in sides}, info.seconds * info.fps
    for name, side in [*sides.items()] * ROUNDS:
        wall, cpu = time.perf_counter(), time.process_time()
        side()
        times[name].append((time.perf_counter() - wall, time.process_time() - cpu))
    for name, rounds in times.items():
        wall, cpu = np.median(rounds, axis=0)
        print(f"| {name} | {frames / wall:,.0f} | {frames / cpu:,.0f} |", flush=True)


def cut(path: Path, seconds: float) -> str:
    """A row of the table."""
    wall, cpu, megabytes = np.median([whole_process(path) for _ in range(ROUNDS)], axis=0)
    return f"| {seconds} s | {wall:.1f} | {wall / seconds:.3f} | {cpu:.1f} | {megabytes:,.0f} |"


def whole_process(path: Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak MB, into a new project."""
    shutil.rmtree(path.with_suffix(""), ignore_errors=True)
    command = [sys.executable, "-m", "stair", "dataset", "cut", path, "--out", path.with_suffix(""), "--gpus=none"]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("videos", type=Path, nargs="*", help="more videos in which to time the search for cuts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        short, long, first = (Path(folder, f"{name}.mp4") for name in ("minute", "long", "first"))
        make_video(arguments.data, short)
        repeat(short, long)
        first.symlink_to(find_videos(arguments.data)[0].absolute())
        whole_process(first)  # downloads and compiles
        print(
            "| `stair dataset cut` on | Seconds | Share of its length | CPU seconds | Peak MB |\n|---|--:|--:|--:|--:|"
        )
        print(cut(short, SECONDS), cut(long, REPEATS * SECONDS), sep="\n", flush=True)
        for path in (short, *arguments.videos):
            compare_search(path)


if __name__ == "__main__":
    main()
