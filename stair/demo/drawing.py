"""Draws an action: a random room, and a figure in random clothes."""

import colorsys
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from stair.demo.actions import Action, Pose

FRAMES, HEIGHT, WIDTH = 24, 96, 128
SUBPIXEL_BITS = 4  # whole-pixel steps would give jerky flow
DOORWAY_SCALE, DOORWAY_RISE = 0.4, 0.24j  # how much smaller the figure is there, and how much higher its feet
ARM, LEG = 0.17, 0.255  # each of a limb's two bones

Colour = tuple[float, ...]
Image = NDArray[np.uint8]
MUG, PHONE, WHITE, BLACK = (255, 200, 0), (0, 110, 255), (250, 250, 250), (20, 20, 20)


@dataclass(frozen=True)
class Pen:
    """Draws in body heights (see `actions`) around a spot on the floor."""

    image: Image
    origin: complex  # in pixels
    size: float  # pixels in a body height
    facing: int  # 1 right, -1 left

    def pixel(self, point: complex) -> complex:
        return self.origin + self.size * complex(self.facing * point.real, -point.imag)

    def polygon(self, points: Sequence[complex], colour: Colour) -> None:
        corners = np.array([self._fixed(point) for point in points], np.int32)
        cv2.fillConvexPoly(self.image, corners, colour, cv2.LINE_AA, SUBPIXEL_BITS)

    def disc(self, centre: complex, radius: float, colour: Colour) -> None:
        fixed = round(radius * self.size * 2**SUBPIXEL_BITS)
        cv2.circle(self.image, self._fixed(centre), fixed, colour, cv2.FILLED, cv2.LINE_AA, SUBPIXEL_BITS)

    def bar(self, start: complex, end: complex, width: float, colour: Colour) -> None:
        across = 1j * (end - start) / abs(end - start) * width / 2
        self.polygon((start - across, start + across, end + across, end - across), colour)

    def striped(self, start: complex, end: complex, width: float, colour: Colour) -> None:
        """A bar with light stripes, which give optical flow something to follow."""
        self.bar(start, end, width, colour)
        step = (end - start) / 6
        for stripe in (1, 4):
            self.bar(start + stripe * step, start + (stripe + 1) * step, width, tuple(c + 60 for c in colour))

    def _fixed(self, point: complex) -> tuple[int, int]:
        pixel = self.pixel(point) * 2**SUBPIXEL_BITS
        return round(pixel.real), round(pixel.imag)


@dataclass(frozen=True)
class Look:
    shirt: Colour
    trousers: Colour
    skin: Colour
    hair: Colour


def draw_video(action: Action, rng: np.random.Generator) -> Image:
    """RGB frames (T, H, W, 3) of one performance."""
    origin = complex(WIDTH / 2 + rng.uniform(-9, 9), HEIGHT - rng.uniform(4, 10))
    room = Pen(np.empty((HEIGHT, WIDTH, 3), np.uint8), origin, rng.uniform(68, 80), int(rng.choice((-1, 1))))
    _draw_room(room, action.prop, rng)
    look = Look(
        shirt=_colour(rng, (0, 1), (0.4, 0.9), (0.2, 0.45)),
        trousers=_colour(rng, (0, 1), (0.2, 0.7), (0.1, 0.3)),
        skin=_colour(rng, (0.04, 0.08), (0.35, 0.55), (0.4, 0.75)),
        hair=_colour(rng, (0.03, 0.1), (0.2, 0.8), (0.05, 0.3)),
    )
    progress = np.linspace(rng.uniform(0, 0.12), rng.uniform(0.88, 1), FRAMES)
    phase = 2 * math.pi * (rng.random() + np.arange(FRAMES) / rng.uniform(13, 19))
    frames = np.repeat(room.image[None], FRAMES, axis=0)
    for frame, *moment in zip(frames, progress.tolist(), phase.tolist(), strict=True):
        pose = action.motion(*moment)
        far = 1 - pose.nearness
        pen = Pen(frame, room.pixel(far * DOORWAY_RISE), room.size * (1 - far * (1 - DOORWAY_SCALE)), room.facing)
        _draw_figure(pen, pose, look, action.prop)
    return frames[::-1] if action.backwards else frames


def _colour(rng: np.random.Generator, *hsv_ranges: tuple[float, float]) -> Colour:
    return tuple(255 * c for c in colorsys.hsv_to_rgb(*(rng.uniform(*limits) for limits in hsv_ranges)))


def _draw_room(pen: Pen, prop: str | None, rng: np.random.Generator) -> None:
    def muted(darkest: float, lightest: float) -> Colour:
        return _colour(rng, (0, 1), (0.02, 0.16), (darkest, lightest))

    skirting = DOORWAY_RISE
    pen.image[:] = muted(0.75, 0.9)
    pen.bar(-0.5j, skirting, 4, muted(0.62, 0.75))
    for board in np.arange(-1.5, 1.5, rng.uniform(0.15, 0.3)).tolist():
        pen.bar(board + skirting, 1.6 * board - 0.2j, 0.002, (150, 150, 150))
    for side in (-1, 1):
        cabinet, picture = side * rng.uniform(0.55, 0.9), complex(side * rng.uniform(0.4, 0.8), rng.uniform(0.7, 0.9))
        pen.bar(cabinet + 0.2j, cabinet + 1j * rng.uniform(0.35, 0.6), rng.uniform(0.15, 0.35), muted(0.55, 0.75))
        half = rng.uniform(0.07, 0.13)
        pen.bar(picture - half, picture + half, 0.22, muted(0.55, 0.7))
        pen.bar(picture - half + 0.03, picture + half - 0.03, 0.16, muted(0.7, 0.95))
    if prop == "door":
        pen.bar(skirting, 0.84j, 0.42, _colour(rng, (0.03, 0.1), (0.4, 0.6), (0.5, 0.65)))
        pen.bar(skirting, 0.8j, 0.33, muted(0.95, 1))
    if prop == "stool":
        wood = _colour(rng, (0.03, 0.1), (0.4, 0.6), (0.5, 0.65))
        for start, end in itertools.pairwise((-0.24, -0.24 + 0.09j, 0.09j, 0)):
            pen.bar(start, end, 0.05, wood)
    # A still grain, so that flow finds the walls at rest.
    grain = cv2.resize(rng.normal(0, 4, (HEIGHT // 4, WIDTH // 4)), (WIDTH, HEIGHT))
    pen.image[:] = np.clip(pen.image + grain[..., None], 0, 255)


def _draw_figure(pen: Pen, pose: Pose, look: Look, prop: str | None) -> None:
    up = (pose.neck - pose.hip) / abs(pose.neck - pose.hip)
    sides = (1, 1) if pose.profile else (-1, 1)
    across = 0 if pose.profile else -1j * up
    for side, foot in zip(sides, pose.feet, strict=True):
        _draw_limb(pen, pose.hip + 0.05 * side * across, foot, LEG, side, 0.09, look.trousers)
        pen.disc(foot + 0.02 * side, 0.045, BLACK)
    pen.striped(pose.hip - 0.02 * up, pose.neck, 0.17 if pose.profile else 0.22, look.shirt)
    head = pose.neck + 0.095 * up
    pen.disc(head, 0.095, look.hair)
    pen.disc(head - 0.025 * up + 0.02 * pose.profile, 0.07, look.skin)
    for eye in (0.06,) if pose.profile else (-0.03, 0.03):
        pen.disc(head - 0.01 * up + eye, 0.003, BLACK)
    for side, hand, elbow in zip(sides, pose.hands, pose.elbows, strict=True):
        shoulder = pose.neck - 0.03 * up + 0.09 * side * across
        _draw_limb(pen, shoulder, pose.neck + hand, ARM, elbow, 0.065, look.shirt)
        pen.disc(pose.neck + hand, 0.04, look.skin)
    _draw_held(replace(pen, origin=pen.pixel(pose.neck + pose.hands[1])), prop)


def _draw_limb(pen: Pen, root: complex, tip: complex, bone: float, bend: int, width: float, colour: Colour) -> None:
    """Two equal bones from `root` to `tip`; the joint sticks out anticlockwise for `bend` 1, clockwise for -1."""
    half = (tip - root) / 2
    joint = root + half + bend * 1j * half / abs(half) * math.sqrt(max(bone**2 - abs(half) ** 2, 0))
    for cap in (root, joint):
        pen.disc(cap, width / 2, colour)
    pen.striped(root, joint, width, colour)
    pen.striped(joint, tip, width, colour)


def _draw_held(hand: Pen, prop: str | None) -> None:
    if prop == "mug":
        hand.polygon((-0.07 - 0.12j, 0.1 - 0.12j, 0.13 + 0.13j, -0.1 + 0.13j), MUG)
        for start, end in itertools.pairwise((0.1 + 0.08j, 0.21 + 0.07j, 0.19 - 0.05j, 0.1 - 0.07j)):
            hand.bar(start, end, 0.025, MUG)
        hand.bar(-0.09 + 0.13j, 0.12 + 0.13j, 0.025, WHITE)
    if prop == "phone":
        hand.bar(0.02 - 0.15j, 0.02 + 0.17j, 0.17, PHONE)
        hand.bar(0.02 + 0.16j, 0.02 + 0.25j, 0.02, PHONE)
        hand.bar(0.02 + 0.07j, 0.02 + 0.12j, 0.09, WHITE)
