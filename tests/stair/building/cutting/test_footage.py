"""Real footage, through the real networks. What it shows is model-labelled."""

import itertools

import pytest

from stair.building.cutting.copies import ALIKE, likeness, signature
from stair.building.cutting.judge import Judge, Weights
from stair.models.detr import DETR
from stair_core.streams import FrameSpec
from stair_core.video import read_frames, write_video
from tests.support.cutting import cut, pieces


def excerpt(source, span, path):
    write_video(path, read_frames(source, FrameSpec(240, 10), span), 10)
    return path


@pytest.mark.parametrize(
    ("name", "span", "expected"),
    [
        ("animation/bigbuckbunny.mp4", (0, 5), [(0, 5, "animation")]),
        ("slides/talk_slides.mp4", (10, 16), [(0, 6, "slide show")]),
        ("people/one-by-one-person-detection.mp4", (87, 97), [(0, 5, "no people"), (5, 10, "")]),
    ],
)
def test_what_is_kept(real_data, downloads, tmp_path, name, span, expected):
    cut(excerpt(real_data / "footage" / name, span, tmp_path / "a.mp4"), out=tmp_path / "p")
    assert pieces(tmp_path / "p") == expected


def test_edited_copies_are_alike_and_other_seconds_are_not(real_data):
    def signed(name, start):
        source = real_data / f"footage/duplicates/chair-{name}-bar.mp4"
        return signature(list(read_frames(source, FrameSpec(240, 10), (start, start + 5))), 10)

    original = [signed("orig-22-sd", start) for start in (5, 10, 15)]
    for name in ("22-sd-grey", "22-sd-sepia", "22-with-small-logo", "22-with-large-logo"):
        assert likeness(signed(name, 11.3), original[1]) > ALIKE, name
    assert all(likeness(*pair) < ALIKE for pair in itertools.combinations(original, 2))


def test_a_glance_sees_a_plain_person_and_leaves_an_empty_room_to_the_full_look(real_data, downloads, monkeypatch):
    video, judge, sides = real_data / "footage/people/one-by-one-person-detection.mp4", Judge(Weights(), None), []
    empty, person = (next(read_frames(video, FrameSpec(360), (time, time + 1))) for time in (88, 95))
    people = DETR.people
    monkeypatch.setattr(DETR, "people", lambda *arguments: sides.append(arguments[-1]) or people(*arguments))
    seen = [judge.sees_person(picture, expected) for picture in (person, empty) for expected in (True, False)]
    assert (seen, sides) == ([True, True, False, False], [160, 256, 160, 256, 256])
