"""Choosing a shot's clips, and giving a reason for all that is left out."""

import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from stair.building.clips import Dropped
from stair.building.cutting.judge import SLIDES, Judge, is_photograph, is_same
from stair.building.cutting.reel import EPSILON, Picture, Reel, as_rgb
from stair.building.cutting.shots import Stretch
from stair.building.cutting.storing import Kept
from stair_core.streams import Pixels

LONGEST = 5  # seconds: paper
SHORTEST = 2.95  # STAIR's clips last 3 s or more; a frame less is let pass
NO_PEOPLE, TOO_SHORT, FADE = "no people", "too short", "fade"


def choose(stretches: Iterable[Stretch], reel: Reel, judge: Judge, start: float) -> Iterator[Kept | Dropped]:
    """Pieces that cover the video from `start` on, with no gap."""
    shot = _Shot(judge, reel.rate)
    for stretch in stretches:
        needed = SHORTEST if stretch.is_whole else LONGEST + 1
        while not stretch.is_fade and stretch.end - start >= needed:
            piece = shot.next_piece(start, reel.pictures(start, min(start + reel.whole(LONGEST), stretch.end)))
            start = piece.end
            yield piece
        if stretch.is_whole:
            if stretch.end > start + EPSILON:
                yield Dropped(start, stretch.end, FADE if stretch.is_fade else shot.reason or TOO_SHORT)
                start = stretch.end
            shot = _Shot(judge, reel.rate)


class _Shot:
    """The models are asked as seldom as will do: they take most of the time."""

    def __init__(self, judge: Judge, rate: float) -> None:
        self.judge, self.rate = judge, rate
        self.reason: str | None = None  # why the last piece was dropped
        self._goes_on = False  # whether somebody was seen at the end of the last piece
        self._has_moved = False
        self._last_look: tuple[Pixels, bool] | None = None

    def next_piece(self, start: float, pictures: list[Picture]) -> Kept | Dropped:
        """`pictures` are those of the next 3 to 5 seconds."""
        seconds = np.array_split(np.arange(len(pictures)), min(round(len(pictures) / self.rate), len(pictures)))
        samples = [as_rgb(pictures[second[len(second) // 2]]) for second in seconds]
        seen = functools.cache(lambda second: self._sees_person(samples[second]))
        with_people = self._seconds_with_people(seen, len(samples))
        self._goes_on = with_people == len(samples) and seen(with_people - 1)
        count = int(seconds[max(with_people, 1) - 1][-1]) + 1
        if not with_people:
            self.reason = self.reason or self._describe(samples)[1] or NO_PEOPLE
            return Dropped(start, start + count / self.rate, self.reason)
        end = start + (count := min(max(count, round(3 * self.rate)), len(pictures))) / self.rate
        features, self.reason = self._describe(samples[:with_people])
        # A slide is a photograph from its start. Somebody who has moved in this shot is only keeping still.
        self._has_moved = self._has_moved or not is_photograph(samples)
        self.reason = self.reason or (None if self._has_moved else SLIDES)
        return Dropped(start, end, self.reason) if self.reason else Kept(start, end, pictures[:count], features)

    def _describe(self, samples: list[Pixels]) -> tuple[np.ndarray, str | None]:
        """SigLIP's features, and its reason to drop. One frame may mislead, so two others must bear a reason out."""
        features = self.judge.features([samples[len(samples) // 2]])
        if self.judge.reason(features):
            features = self.judge.features([samples[0], samples[-1]])
        return features, self.judge.reason(features)

    def _seconds_with_people(self, seen: Callable[[int], bool], count: int) -> int:
        """How many of the next `count` seconds make a clip; 0 if none begins here.

        DETR misses a person in a few frames of a hundred, and sees one in as few empty ones. So one second decides
        nothing: a clip needs people in two, and ends where two in a row have none.
        """
        can_wait = count == LONGEST  # in a shorter rest, a later start would leave too little
        if not (self._goes_on or seen(0)) and can_wait:
            return 0
        if seen(count // 2) and seen(count - 1):
            return count
        end = next((i for i in range(1, count - 1) if not seen(i) and not seen(i + 1)), count)
        return end if sum(map(seen, range(end))) >= 2 else 0

    def _sees_person(self, picture: Pixels) -> bool:
        if not (self._last_look and is_same(self._last_look[0], picture)):
            expected = not self._last_look or self._last_look[1]
            self._last_look = picture, self.judge.sees_person(picture, expected)
        return self._last_look[1]
