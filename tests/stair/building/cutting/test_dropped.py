"""Previewing a dropped stretch, and taking it back."""

import pytest

from stair.building.clips import dropped_stretch
from stair.building.cutting.dropped import preview, restore
from stair.building.project import Project
from stair_core.errors import StairError
from stair_core.video import verify, write_video
from tests.support.cutting import cut, pieces
from tests.support.edits import FPS, scene


@pytest.fixture
def project(tmp_path, judge):
    """Two empty rooms, which make one stretch; a clip; and half a second."""
    empty = [frame for seed, seconds in ((1, 12), (2, 4)) for frame in scene(seed, seconds, people=lambda _: False)]
    write_video(tmp_path / "a.mp4", empty + scene(3, 5.48), FPS)
    cut(tmp_path / "a.mp4", out=tmp_path / "p")
    assert pieces(tmp_path / "p") == [(0, 16, "no people"), (16, 21, ""), (21, 21.48, "too short")]
    with Project(tmp_path / "p") as project:
        yield project


def test_a_preview_is_the_stretch_or_ten_seconds_of_it(project, tmp_path):
    for number, seconds in ((1, 10), (2, 0.48)):
        preview(*dropped_stretch(project, number), tmp_path / "preview.mp4")
        assert verify(tmp_path / "preview.mp4").seconds == pytest.approx(seconds)


def test_clips_that_are_taken_back_still_end_at_cuts(project):
    assert len(restore(project, 1)) == 3
    assert pieces(project.root)[:4] == [(0, 5, ""), (5, 12, ""), (12, 16, ""), (16, 21, "")]
    for file, seconds in project.rows("SELECT file, end - start FROM clips"):
        assert verify(project.root / file).seconds == pytest.approx(seconds)
    with pytest.raises(StairError, match="taken back already"):
        restore(project, 1)


def test_what_cannot_be_taken_back_stays(project, tmp_path):
    before = pieces(project.root)
    with pytest.raises(StairError, match="gives no clip"):
        restore(project, 2)
    write_video(tmp_path / "a.mp4", scene(9, 1), FPS)
    with pytest.raises(StairError, match=r"a\.mp4 has been moved or changed"):
        restore(project, 1)
    assert pieces(project.root) == before
