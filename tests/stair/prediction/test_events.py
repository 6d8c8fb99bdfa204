import csv

import pytest

from stair.prediction.events import EventScore
from stair.prediction.timeline import Segment
from stair_core.video import write_video
from tests.stair.prediction.conftest import MOTIONS
from tests.support.commands import moving_square, stair

TRUTH = [(10, 12, "fall"), (50, 53, "fall"), (80, 90, "walk")]


def scored(*segments):
    score = EventScore()
    score.add([Segment(*segment, 1.0) for segment in segments], TRUTH)
    return score


def test_events_are_found_and_false_alarms_counted():
    score = scored((0, 9, "unknown"), (9, 13, "fall"), (13, 30, "unknown"), (30, 32, "fall"), (32, 1800, "sit"))
    assert score.events == {"fall": 2, "walk": 1, "sit": 0}
    assert (+score.found, +score.false_alarms) == ({"fall": 1}, {"fall": 1, "sit": 1})
    assert score.text().splitlines()[-2].split() == ["all", "3", "1", "2", "4.0"]


def test_always_raising_the_alarm_finds_nothing():
    score = scored((0, 100, "fall"))
    assert (score.found.total(), score.false_alarms.total()) == (0, 1)


def test_an_event_that_is_found_in_pieces_counts_once():
    score = scored((80, 83, "walk"), (83, 85, "unknown"), (85, 90, "walk"))
    assert (score.found.total(), score.false_alarms.total()) == (1, 0)


@pytest.mark.parametrize("missing", [False, True])
def test_evaluate_scores_a_timeline(runs, tmp_path, missing):
    frames = [frame for motion in MOTIONS.values() for _ in range(4) for frame in moving_square(motion, seed=1)]
    write_video(tmp_path / "room.mp4", frames, 6)
    first, second, _ = MOTIONS
    rows = [("room.mp4", 0, 4, first), ("room.mp4", 4, 8, second.upper()), ("room.mp4", 10, 12, first)]
    with (tmp_path / "room.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("video", "start", "end", "label"), *rows])
        file.write("gone.mp4,0,1,other\n" * missing)
    options = "--segments", tmp_path / "room.csv", "--window=1", "--stride=1"
    result = stair("evaluate", runs / "temporal", *options, status=int(missing))
    assert result.out.splitlines()[-2].split() == ["all", "3", "2", "1", "300.0"]
    assert ("gone.mp4" in result.err) == ("other" in result.err) == missing
