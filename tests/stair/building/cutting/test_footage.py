"""Real footage, through the real networks. What it shows is model-labelled."""

import itertools

import pytest

from stair.building.cutting.copies import ALIKE, likeness, signature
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


def test_edited_copies_are_alike_and_other_seconds_are_not(real_data, tmp_path):
    def signed(name, start):
        source = real_data / f"footage/duplicates/chair-{name}-bar.mp4"
        return signature(excerpt(source, (start, start + 5), tmp_path / "a.mp4"))

    original = [signed("orig-22-sd", start) for start in (5, 10, 15)]
    for name in ("22-sd-grey", "22-sd-sepia", "22-with-small-logo", "22-with-large-logo"):
        assert likeness(signed(name, 11.3), original[1]) > ALIKE, name
    assert all(likeness(*pair) < ALIKE for pair in itertools.combinations(original, 2))
