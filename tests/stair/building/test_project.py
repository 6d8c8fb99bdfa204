import csv
import io
import sqlite3
from contextlib import closing

import pytest

from stair.building.clips import Clip, Dropped, add_source, clip_path, dropped_stretch, store, take_back
from stair.building.labelling.votes import settle
from stair.building.project import Project
from stair_core.errors import StairError
from tests.support.commands import stair
from tests.support.projects import make_project


def test_status_has_a_row_for_each_clip_and_stretch_in_the_order_of_time(tmp_path):
    with make_project(tmp_path / "p", ["=sit", "stand"], sources=0) as project:
        source = add_source(project, tmp_path / "居間\udcff.mp4", "content", 30)
        first = Clip(2, 7, clip_path(project, source, 2))
        store(project, source, [Dropped(0, 2, "slides"), first, Dropped(7, 9, "no people")], 9)
        store(
            project, source, [Dropped(9, 12, "no people"), Clip(12, 17, clip_path(project, source, 12), copy_of=1)], 17
        )
        with project.transaction() as db:
            settle(db, 1, 1)
    rows = list(csv.DictReader(io.StringIO(stair("dataset", "status", tmp_path / "p", "--csv").out)))
    assert {row["source"] for row in rows} == {f"{tmp_path}/居間\\udcff.mp4"}
    assert [(float(row["start"]), float(row["end"]), row["dropped"], row["state"], row["label"]) for row in rows] == [
        (0, 2, "slides", "", ""),
        (2, 7, "", "accepted", "'=sit"),
        (7, 12, "no people", "", ""),
        (12, 17, "", "to label", ""),
    ]
    assert rows[3]["copy_of"] == rows[1]["clip"] == "clips/00001/000002000.mp4"
    text = " ".join(stair("dataset", "status", tmp_path / "p").out.split())
    assert (
        "1 not cut to the end Dropped: no people 5.0 s, slides 2.0 s" in text
        and "1 to label 0 to check 1 accepted" in text
    )


def test_a_source_resumes_from_its_last_whole_step_wherever_it_has_moved(tmp_path):
    with Project(tmp_path, create=True) as project:
        source = add_source(project, tmp_path / "old.mp4", "content", 30)
        store(project, source, [Dropped(0, 5, "slides")], 5)
        with pytest.raises(ValueError):
            store(project, source, [Dropped(5, 9, "slides"), Clip(9, 14, tmp_path.parent / "outside.mp4")], 14)
        moved = add_source(project, tmp_path / "new.mp4", "content", 30)
        assert (moved.id, moved.position, moved.path.name) == (source.id, 5, "new.mp4")
        assert dropped_stretch(project, 1) == (moved, Dropped(0, 5, "slides"))
        assert take_back(project, 1, [Clip(0, 5, clip_path(project, source, 0))]) == [1]
        with pytest.raises(StairError, match="taken back already"):
            take_back(project, 1, [])


@pytest.mark.parametrize(
    ("change", "message"), [("PRAGMA user_version = 99", "Upgrade"), ("PRAGMA application_id = 7", "another program")]
)
def test_a_newer_or_foreign_database_is_left_alone(tmp_path, change, message):
    Project(tmp_path, create=True).close()
    with closing(sqlite3.connect(tmp_path / "project.db")) as db:
        db.execute(change)
    before = (tmp_path / "project.db").read_bytes()
    assert message in stair("dataset", "status", tmp_path, status=1).err
    assert (tmp_path / "project.db").read_bytes() == before


def test_a_folder_that_is_no_project_is_named(tmp_path):
    (tmp_path / "video.mp4").touch()
    assert "is not a project" in stair("dataset", "status", tmp_path, status=1).err
    assert "holds other files" in stair("dataset", "annotate", tmp_path, "--classes=a,b", status=1).err
    (tmp_path / "project.db").write_text("not a database, but long enough to have its header read")
    assert "project.db cannot be used" in stair("dataset", "status", tmp_path, status=1).err
