"""Writes the demo's videos and lists in the layout of STAIR Actions."""

import functools
from pathlib import Path

import numpy as np

from stair.demo.actions import ACTIONS
from stair.demo.drawing import draw_video
from stair.training.data import GENERATED
from stair_core.errors import StairError
from stair_core.files import write_file
from stair_core.parallel.devices import Resources
from stair_core.parallel.pool import run_jobs
from stair_core.video import write_video

FPS = 12
FIRST_VALIDATION_NUMBER = 5001  # so that a video is the same however many others are drawn
README = (
    GENERATED
    + """: `stair demo` drew them (drawing version 1, seed {seed}).
They are not STAIR Actions. They borrow its layout, and its class names (STAIR Lab, CC BY 4.0).
A score on them says nothing about accuracy on real video.
"""
)


def generate(folder: Path, seed: int = 0, train_per_class: int = 40, val_per_class: int = 12) -> None:
    """Draw the videos that `folder` does not hold yet, then write its lists."""
    _claim(folder, README.format(seed=seed))
    lists = {
        "videolist_train.txt": _entries(1, train_per_class),
        "videolist_val.txt": _entries(FIRST_VALIDATION_NUMBER, val_per_class),
    }
    missing = [folder / video for entries in lists.values() for video, _ in entries if not (folder / video).exists()]
    if missing and run_jobs(functools.partial(_draw, seed), missing, Resources(), "Drawing videos"):
        raise StairError(f"some videos could not be written to {folder}. Run the command again to retry them.")
    for name, entries in lists.items():
        _write(folder / name, "".join(f"{video} {row}\n" for video, row in entries))
    actions = "".join(f"{action.id},{action.name},{action.japanese}\n" for action in ACTIONS)
    _write(folder / "actionlist.csv", "Action ID,English category,Japanese category\n" + actions)


def _claim(folder: Path, readme: str) -> None:
    """Mark the folder as generated, unless it holds something else whose lists would be overwritten."""
    marker = folder / "README.txt"
    ours = marker.is_file() and marker.read_bytes() == readme.encode()
    if not ours and any(folder.glob("[!.]*")):
        raise StairError(f"{folder} holds files that are not this demo's videos. Remove it, or choose another folder.")
    _write(marker, readme)


def _entries(first: int, count: int) -> list[tuple[str, int]]:
    """Each video's path, with its action's 1-based row in actionlist.csv."""
    return [
        (f"{action.name}/{action.id}-{number:04d}C.mp4", row)
        for row, action in enumerate(ACTIONS, 1)
        for number in range(first, first + count)
    ]


def _draw(seed: int, video: Path, gpu: int | None) -> None:
    action = next(action for action in ACTIONS if action.name == video.parent.name)
    rng = np.random.default_rng([seed, *video.stem.encode()])
    write_video(video, draw_video(action, rng), FPS)


def _write(path: Path, text: str) -> None:
    write_file(path, text.encode())
