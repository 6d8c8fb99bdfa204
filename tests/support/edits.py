"""Videos edited together from others, so that every cut and fade is known."""

import itertools

import cv2
import numpy as np

from stair_core.streams import FrameSpec
from stair_core.video import read_frames

FPS = 25
KINDS = ("cut", "dissolve", "black", "white")  # the last two fade out to that colour, and in again


def there_and_back(frames, count):
    """`count` frames of one shot, which runs forwards and backwards so that it has no cut."""
    return itertools.islice(itertools.cycle([*frames, *frames[-2:0:-1]]), count)


def shot_of(path, seconds, short_side=None):
    return list(there_and_back(list(read_frames(path, FrameSpec(short_side, FPS))), round(seconds * FPS)))


def _mix(a, b, share):
    return (np.float32(1 - share) * a + np.float32(share) * b + 0.5).astype(np.uint8)


def _wipe(a, b, share):
    edge = round(share * a.shape[1])
    return np.hstack([b[:, :edge], a[:, edge:]])


def _iris(a, b, share):
    distances = np.hypot(*np.meshgrid(*(np.linspace(-1, 1, side) for side in a.shape[1::-1])))
    return np.where((distances < share * 2**0.5)[..., None], b, a)


BLENDS = {"dissolve": _mix, "wipe": _wipe, "iris": _iris}


def edit(shots, joints, truth):
    """Yield the frames of `shots`, joined by (kind, frames) each. Append each shot's untouched span to `truth`."""
    at, held, touched = 0, [], 0
    for shot, before, after in zip(shots, [("cut", 0), *joints], [*joints, ("cut", 0)], strict=True):
        (kind, count), frames = before, list(shot)
        touched, leaving = (0 if kind == "cut" else count), (0 if after[0] == "cut" else after[1])
        shares = [(i + 1) / (touched + 1) for i in range(touched)]
        if kind in BLENDS:
            frames[:touched] = map(BLENDS[kind], held, frames, shares)
        elif kind != "cut":
            blank = np.full_like(frames[0], 255 * (kind == "white"))
            yield from [*(_mix(frame, blank, share) for frame, share in zip(held, shares, strict=True)), blank]
            at += touched + 1
            frames[:touched] = [_mix(blank, frame, share) for frame, share in zip(frames, shares, strict=False)]
        stop = len(frames) - leaving
        truth.append(((at + touched) / FPS, (at + stop) / FPS))
        yield from frames[:stop]
        at, held = at + stop, frames[stop:]


def random_edit(paths, rng, truth, short_side=None):
    """The frames of `paths` as shots of 5 to 8 untouched seconds. Half the joints are cuts; the rest take up to 2 s."""
    kinds = rng.choice(KINDS, len(paths) - 1, p=(0.5, 0.3, 0.15, 0.05))
    joints = [(kind, 0 if kind == "cut" else int(rng.integers(5, 51))) for kind in kinds]
    counts = [0, *(count for _, count in joints), 0]
    seconds = [rng.uniform(5, 8) + (a + b) / FPS for a, b in itertools.pairwise(counts)]
    return edit((shot_of(*pair, short_side) for pair in zip(paths, seconds, strict=True)), joints, truth), joints


def scene(seed, seconds, people=lambda time: True, speed=1.0, size=(96, 128)):
    """A shot of a random room from a fixed camera, in which a magenta square wanders while `people(time)` holds."""
    rng, (height, width) = np.random.default_rng(seed), size
    coarse, fine = (cv2.resize(rng.random((n, n)), (width, height), interpolation=cv2.INTER_CUBIC) for n in (4, 16))
    room = np.clip(30 + 110 * coarse + 80 * fine, 0, 255).astype(np.uint8)[..., None].repeat(3, axis=2)
    paces, phases = speed * rng.uniform(0.7, 2.5, (2, 2)), rng.uniform(0, 6, (2, 2))
    frames = []
    for time in np.arange(round(seconds * FPS)) / FPS:
        frames.append(room.copy())
        top, left = ((0.4 + 0.17 * np.sin(paces * time + phases).sum(axis=1)) * size).astype(int)
        if people(time):
            frames[-1][top : top + height // 5, left : left + height // 5] = 255, 0, 255
    return frames
