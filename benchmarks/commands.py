"""Every command and Python entry point, as a whole process, on a small and a large input.

Both inputs are drawn here with the demo's code, under a seed that nothing else uses, and enlarged to 320x240. Kernels
are compiled beforehand. The commands run in the order shown, so `train` finds the cache that `prepare` filled.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from stair.demo.actions import ACTIONS
from stair.demo.drawing import draw_video
from stair_core.video import write_video
from tests.support.fabricate import STAIR_CLASSES, make_paper, make_run

SIZES = {"small": (3, 1), "large": (40, 75)}  # videos of 24 frames a class; such videos end to end in clip.mp4
COMPUTE = "import flow; from stair_core.video import read_frames as r; from stair_core.streams import FrameSpec as S; "
ONE_EPOCH = "--set epochs=1 --cache cache"
COMMANDS = {
    "stair --help": "--help",
    "stair doctor": "doctor",
    "stair check": "check data",
    "stair prepare": "prepare data --cache cache",
    "stair flow, `tvl1`": "flow clip.mp4 --out fields --method tvl1",
    "stair train spatial-small, filling its cache, one epoch": f"train spatial-small data --out runs/s {ONE_EPOCH}",
    "stair train temporal-small, likewise": f"train temporal-small data --out runs/t {ONE_EPOCH}",
    "stair train resnet3d-small, warm cache": f"train resnet3d-small data --out runs/r {ONE_EPOCH}",
    "stair train, a finished run": f"train resnet3d-small data --out runs/r {ONE_EPOCH}",
    "stair fuse": "fuse runs/s runs/t --out runs/f",
    "stair evaluate, fused": "evaluate runs/f --cache cache",
    "stair predict, all of the videos": "predict runs/r data",
    "stair predict --timeline, fused": "predict runs/f clip.mp4 --timeline",
    "stair list": "list finished",
    "stair plot": "plot finished --out curves.png",
    "stair report": "report finished",
    "stair.load(...).predict": "-c \"import stair; stair.load('runs/r').predict('clip.mp4')\"",
    "flow.compute, `accurate`": f"-c \"{COMPUTE} import pathlib; flow.compute(r(pathlib.Path('clip.mp4'), S(None)))\"",
}


def make_input(folder: Path, per_class: int, clips: int) -> None:
    rng = np.random.default_rng(2027)

    def frames(action):
        return (cv2.resize(frame, (320, 240)) for frame in draw_video(action, rng))

    for action in ACTIONS:
        for number in range(per_class):
            write_video(folder / "data" / action.name / f"{action.id}-{number}.mp4", frames(action), 30)
    write_video(folder / "clip.mp4", (frame for i in range(clips) for frame in frames(ACTIONS[i % len(ACTIONS)])), 30)
    if clips == 1:
        make_run(folder / "finished" / "one", "resnet3d", 0.7)
        return
    options = {"classes": STAIR_CLASSES, "videos": 9851}
    make_paper(folder / "finished", **options)
    for seed in (1, 2, 3):
        make_run(folder / "finished" / f"seed{seed}", "lrcn", 0.62, seed=seed, **options)


def seconds(command: str, folder: Path) -> float:
    arguments = shlex.split(command if command.startswith("-c") else f"-m stair {command}")
    start = time.perf_counter()
    result = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stdout}{result.stderr}")
    return time.perf_counter() - start


def main(argv: list[str] | None = None) -> None:
    argparse.ArgumentParser(description=__doc__).parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        for name, size in {"warm-up": SIZES["small"], **SIZES}.items():
            make_input(Path(scratch, name), *size)
        for command in COMMANDS.values():
            seconds(command, Path(scratch, "warm-up"))
        print("| Seconds | Small | Large |\n|---|--:|--:|")
        for title, command in COMMANDS.items():
            print(f"| {title} |", *(f"{seconds(command, Path(scratch, size)):.2f} |" for size in SIZES), flush=True)


if __name__ == "__main__":
    main()
