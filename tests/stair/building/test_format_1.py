"""A project and the manifest of its export, as format 1 stored them. Never regenerate them."""

import csv
import io
import shutil
from pathlib import Path

import pytest

from stair.building.labelling.settings import Settings
from stair.building.project import Project
from stair.building.web.app import make_app
from tests.support.commands import stair
from tests.support.projects import clip_files

STORED = Path(__file__).with_name("format-1")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    shutil.copy(STORED / "project.db", tmp_path / "project")
    with Project(tmp_path / "project") as project:
        for file in clip_files(project).values():
            file.touch()
        yield project


def test_every_clip_and_stretch_is_there(project):
    rows = csv.DictReader(io.StringIO(stair("dataset", "status", project.root, "--csv").out))
    assert [(row["source"], float(row["end"]), row["dropped"] or row["state"], row["label"]) for row in rows] == [
        ("", 5.5, "accepted", "waving"),
        ("/videos/kitchen.mp4", 5, "accepted", "drinking"),
        ("/videos/kitchen.mp4", 10, "accepted", "reading"),
        ("/videos/kitchen.mp4", 15, "rejected", "お辞儀"),
        ("/videos/kitchen.mp4", 20, "to label", ""),
        ("/videos/kitchen.mp4", 31.5, "no people", ""),
        ("/videos/居間.mp4", 5, "accepted", "drinking"),
        ("/videos/居間.mp4", 10, "to check", "reading"),
        ("/videos/居間.mp4", 15, "to label", ""),
        ("/videos/居間.mp4", 20, "to label", ""),
        ("/videos/居間.mp4", 31.5, "no people", ""),
    ]
    with project.snapshot() as db:
        assert Settings.read(db) == Settings(
            "Watch the hands.", labels_per_worker=2, checks=2, pass_percent=50, attempts=4
        )


def test_work_goes_on_with_the_same_links_and_the_export_keeps_its_split(project, tmp_path):
    client = make_app(project).test_client()
    assert client.get("/secret6/api/me").status_code == 404
    failed = client.get("/secret5/api/me").json
    assert (failed["admitted"], failed["attempts_left"], failed["test_length"]) == (False, 3, 1)
    assert failed["classes"][2] == {"id": 3, "name": "お辞儀", "description": "頭を下げる"}
    assert client.get("/secret3/api/requests").json["requests"] == [{"id": 1, "label": 4, "missing": 1}]
    assert [task["clip"] for task in client.post("/secret3/api/label/tasks", json={}).json] == [4, 7, 8]
    assert client.post("/secret4/api/check/answer", json={"task": 1, "label": 2}).status_code == 200

    (tmp_path / "data").mkdir()
    shutil.copy(STORED / "export.json", tmp_path / "data/.stair-export.json")
    stair("dataset", "export", project.root, "--out", tmp_path / "data")
    assert (tmp_path / "data/videolist_val.txt").read_text() == "drinking/a001-0005X.mp4 1\nreading/a002-0006X.mp4 2\n"
