"""`stair watch` as a whole process: its delay on a stream in real time, and its memory over an hour of video."""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from benchmarks.predict import panning, write_model
from stair.models.recipes import MOTION, SIGLIP
from stair.models.vote import Vote
from stair_core.models.network import Network
from tests.support.cameras import Film, Server

FPS = 30


@contextmanager
def watching(model: Path | str, address: str, *options: str) -> Iterator[tuple[psutil.Popen, Iterator[dict[str, Any]]]]:
    """The process, and its windows as it prints them."""
    command = [sys.executable, "-m", "stair", "watch", "--gpus=none", str(model), address, *options]
    with psutil.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield process, (event for event in map(json.loads, process.stdout) if event["event"] == "window")
        finally:
            process.kill()


def delay(name: str, model: Path | str, kind: str, count: int) -> None:
    """From the moment when a window ends in the room to the moment when its line is read."""
    film = Film([frame.copy() for frame in panning(60, 360, 640)], FPS)
    with Server(film) as server, watching(model, server.address(kind)) as (_, windows):
        seen = [(time.time() - film.sent[0] - w["end"], w["skipped"]) for w in itertools.islice(windows, count)]
    delays, skipped = zip(*seen, strict=True)
    print(f"| {name} | {kind} | {statistics.median(delays):.2f} | {max(delays):.2f} | {sum(skipped)} |", flush=True)


def memory(model: Path, minutes: float) -> None:
    """The stream comes as fast as it is taken."""
    film = Film([frame.copy() for frame in panning(60, 72, 128)], FPS // 3, speed=1e9)
    marks = [minutes / 60, minutes / 6, minutes / 2, minutes]
    with Server(film) as server, watching(model, server.address("ts"), "--stride=2") as (process, windows):
        for mark in marks:
            skipped = sum(w["skipped"] for w in itertools.takewhile(lambda w: w["end"] < 60 * mark, windows))  # noqa: B023
            print(f"| {mark:g} | {process.memory_info().rss / 1e6:.0f} | {skipped} |", flush=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=("delay", "zero-shot", "memory"), default=("delay", "memory"))
    parser.add_argument("--windows", type=int, default=10, help="how many are timed")
    parser.add_argument("--minutes", type=float, default=60, help="of video, for the memory")
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        small, tuned = Path(scratch, "small.npz"), Path(scratch, "tuned.npz")
        write_model("resnet3d-small", small)
        if {"delay", "zero-shot"} & set(args.parts):
            print("| Model, 360p | Stream | Median delay, s | Longest | Skipped windows |\n|---|---|--:|--:|--:|")
        if "delay" in args.parts:
            Vote(*(Network(recipe, "abcde") for recipe in (SIGLIP, MOTION))).save(tuned)
            delay("stair finetune", tuned, "ts", args.windows)
            delay("stair finetune", tuned, "rtsp", args.windows)
            delay("resnet3d-small", small, "ts", args.windows)
        if "zero-shot" in args.parts:
            delay("zero-shot", "zero-shot", "ts", args.windows)
        if "memory" in args.parts:
            print("\n| Minutes of video | Memory, MB | Skipped windows |\n|--:|--:|--:|")
            memory(small, args.minutes)


if __name__ == "__main__":
    main()
