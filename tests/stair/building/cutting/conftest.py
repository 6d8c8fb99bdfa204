import numpy as np
import pytest

from stair.building.cutting import videos


class SquareJudge:
    """In place of the networks: a magenta square is a person, and a green picture an animation."""

    def __init__(self):
        self.looks, self.fails_after = 0, np.inf

    def sees_person(self, picture, expected):
        self.looks += 1
        if self.looks > self.fails_after:
            raise MemoryError
        return bool((picture[..., 0].astype(int) - picture[..., 1] > 150).any())

    def features(self, pictures):
        return np.resize(np.mean(pictures, axis=(0, 1, 2)), 768)

    def reason(self, features):
        return "animation" if features[1] > 2 * features[0] else None


@pytest.fixture
def judge(monkeypatch):
    judge = SquareJudge()
    monkeypatch.setattr(videos, "load_judge", lambda *_: judge)
    monkeypatch.setattr(videos.Weights, "fetch", lambda _: None)
    return judge
