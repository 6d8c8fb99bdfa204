"""The demo's actions, as the figure's pose over time.

A point is a complex number in body heights: 0 is the floor under the figure, 1 is ahead of it and 1j is up.
"""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass

TORSO = 0.3


@dataclass(frozen=True)
class Pose:
    hip: complex = 0.5j
    lean: float = 0.0  # of the torso, in radians forwards
    hands: tuple[complex, complex] = (-0.15 - 0.3j, 0.15 - 0.3j)  # from the neck, far hand first
    feet: tuple[complex, complex] = (-0.08, 0.08)
    elbows: tuple[int, int] = (-1, 1)  # which way each sticks out from its arm: 1 anticlockwise, -1 clockwise
    profile: bool = False  # seen from the side, so that both knees bend forwards
    nearness: float = 1.0  # 0 in the doorway, 1 in the middle of the room

    @property
    def neck(self) -> complex:
        return self.hip + TORSO * 1j * cmath.exp(-1j * self.lean)


# A motion takes how far a one-way action has got, from 0 to 1, and the phase of a repeated one, in radians.
Motion = Callable[[float, float], Pose]


def sit(progress: float, phase: float) -> Pose:
    hip = complex(0.1 - 0.2 * progress, 0.5 - 0.33 * progress)
    hands = (0.02 - 0.3j) + progress * (0.26 + 0.2j)
    return Pose(hip, 0.45 * progress, (hands + 0.03, hands), (0.16, 0.1), (-1, -1), profile=True)


def approach(progress: float, phase: float) -> Pose:
    step = math.sin(2 * phase)
    feet = (complex(-0.08, 0.05 * max(step, 0)), complex(0.08, 0.05 * max(-step, 0)))
    return Pose(feet=feet, nearness=progress)


def raise_hand(progress: float, phase: float) -> Pose:
    lift = (1 - math.cos(phase)) / 2
    return Pose(hands=(-0.15 - 0.3j, (0.24 - 0.17j) + lift * (-0.04 + 0.27j)), elbows=(-1, -1))


def jumping_jack(progress: float, phase: float) -> Pose:
    spread = (1 - math.cos(phase)) / 2
    hand = 0.09 + 0.33 * cmath.exp(1j * (1.7 * spread - 0.7))
    foot = 0.12 + 0.16 * spread
    return Pose(0.49j - 0.06j * spread, hands=(-hand.conjugate(), hand), feet=(-foot, foot), elbows=(1, -1))


def sway(progress: float, phase: float) -> Pose:
    side = math.sin(phase)
    return Pose(0.41j + 0.13 * side, 0.3 * side, (-0.13 + 0.27j, 0.13 + 0.27j), (-0.15, 0.15), (1, -1))


@dataclass(frozen=True)
class Action:
    id: str  # STAIR's, like the name
    name: str
    japanese: str
    motion: Motion
    prop: str | None = None
    backwards: bool = False


ACTIONS = (
    Action("a001", "drinking", "飲んでいる", raise_hand, "mug"),
    Action("a032", "telephoning", "電話をしている", raise_hand, "phone"),
    Action("a103", "exercising", "エクササイズをしている", jumping_jack),
    Action("a104", "dancing", "踊っている", sway),
    Action("a109", "sitting_down", "座る", sit, "stool"),
    Action("a110", "standing_up", "立ち上がる", sit, "stool", backwards=True),
    Action("a115", "going_out_of_room", "部屋から出る", approach, "door", backwards=True),
    Action("a116", "entering_room", "部屋に入る", approach, "door"),
)

# The same scenes played forwards and backwards, so that no single frame tells the two classes apart.
TIME_REVERSED_PAIRS = (("sitting_down", "standing_up"), ("entering_room", "going_out_of_room"))
