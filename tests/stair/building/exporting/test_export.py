import csv
import errno
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stair.building.clips import Clip, add_clip
from stair.building.exporting.tables import folder_names
from stair.building.labelling.votes import add_vote, settle
from stair_core.datasets import open_dataset
from tests.support.commands import contents, stair
from tests.support.projects import add_recording, add_workers, clip_files, make_project

CLASSES = ["sit down", "../=a,b", "お辞儀", "unused"]


def label_all(project):
    """Clip n shows class n % 3, counted from 0, and its file holds n."""
    with project.transaction() as db:
        for clip, file in clip_files(project).items():
            if not file.exists():
                file.write_text(str(clip))
                if not db.execute("SELECT 1 FROM votes WHERE clip = ?", (clip,)).fetchone():
                    settle(db, clip, clip % 3 + 1)


@pytest.fixture
def project(tmp_path):
    with make_project(tmp_path / "project", CLASSES, sources=10, clips=6, checks=0) as project:
        label_all(project)
        yield project


def export(project, out, *options, status=0):
    return stair("dataset", "export", project.root, "--out", out, *options, status=status)


def sides(out):
    """The clips of each part, as `stair train` finds them, with their labels."""
    dataset = open_dataset(out)
    return [
        {int(dataset.path(video).read_text()): video.label for video in part} for part in (dataset.train, dataset.val)
    ]


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_export_opens_as_stair_actions_with_whole_recordings_on_each_side(project, tmp_path):
    printed = export(project, tmp_path / "data")
    assert "48 training and 12 validation clips of 3 classes" in printed.out and "unused" in printed.err
    dataset = open_dataset(tmp_path / "data")
    assert (dataset.name, dataset.classes) == ("stair", ("sit down", "_._=a_b", "お辞儀"))
    assert len({video.group for video in dataset.videos}) == 10
    train, val = sides(tmp_path / "data")
    assert train | val == {clip: clip % 3 for clip in range(1, 61)}
    assert not {(clip - 1) // 6 for clip in train} & {(clip - 1) // 6 for clip in val}
    assert table(tmp_path / "data/clips.csv")[7] == {
        "video": "お辞儀/a003-0008X.mp4",
        "label": "お辞儀",
        "part": "val" if 8 in val else "train",
        "source": "recording1.mp4",
        "start": "5.0",
        "end": "10.0",
        "filmed_by": "",
    }


def test_a_filmers_clips_and_copies_stay_together(project, tmp_path):
    together = [[1 + 6 * n, *add_recording(project, f"copy{n}", 3, copy_of=1 + 6 * n)] for n in range(10)]
    with project.transaction() as db:
        for person in add_workers(project, 10):
            together.append(
                [add_clip(project, None, Clip(0, 5, project.root / f"filmed/{person}-{n}")) for n in range(3)]
            )
            for clip in together[-1]:
                add_vote(db, clip, person, "film", clip % 3 + 1)
    label_all(project)
    export(project, tmp_path / "data", "--val-share=0.5")
    _, val = sides(tmp_path / "data")
    for groups in (together[:10], together[10:]):
        assert {sum(clip in val for clip in group) / len(group) for group in groups} == {0, 1}
    last = table(tmp_path / "data/votes.csv")[-1]
    assert [last[key] for key in ("video", "person", "task", "chose")] == [
        "sit down/a001-0120C.mp4",
        "11",
        "film",
        "sit down",
    ]
    assert not any(b"worker" in content for content in contents(tmp_path / "data").values())


def test_a_repeated_export_follows_the_labels_and_moves_no_clip_across(project, tmp_path):
    out = tmp_path / "data"
    export(project, out)
    (out / "sit down/mine.mp4").write_text("mine")
    for step in range(4):
        before = sides(out)
        for number in range(5):
            add_recording(project, f"more{step}{number}", 3)
        label_all(project)
        export(project, out)
        assert all(old.items() <= new.items() for old, new in zip(before, sides(out), strict=True))
    with project.transaction() as db:
        settle(db, 1, None)
        settle(db, 2, 4)
    export(project, out)
    train, val = sides(out)
    assert 1 not in train | val and (train | val)[2] == 3 and 0.15 < len(val) / 119 < 0.25
    assert len(list(out.glob("*/a*.mp4"))) == 119 and (out / "sit down/mine.mp4").exists()


def test_another_disk_gets_copies(project, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    export(project, tmp_path / "data")
    assert sum(map(len, sides(tmp_path / "data"))) == 60


def test_nothing_of_the_users_is_replaced(project, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").touch()
    assert "holds other files" in export(project, tmp_path / "mine", status=1).err
    export(project, tmp_path / "data")
    with make_project(tmp_path / "other", CLASSES) as other:
        assert "another project" in export(other, tmp_path / "data", status=1).err
        assert "no accepted clip" in export(other, tmp_path / "new", status=1).err
    (tmp_path / "data/videolist_val.txt").write_text("edited")
    assert "videolist_val.txt is in the way" in export(project, tmp_path / "data", status=1).err
    assert not (tmp_path / "new").exists()


def test_one_recording_is_split_only_on_request(tmp_path):
    with make_project(tmp_path / "project", CLASSES, clips=30) as project:
        label_all(project)
        assert "--mix-recordings" in export(project, tmp_path / "data", status=1).err
        export(project, tmp_path / "data", "--mix-recordings")
        assert list(map(len, sides(tmp_path / "data"))) == [24, 6]


@given(
    st.lists(
        st.text(min_size=1) | st.sampled_from(["a", "A", ".", "..", "clips.csv", "-a", "a 1", "é" * 99]),
        min_size=1,
        max_size=5,
        unique=True,
    )
)
def test_any_class_names_come_back_from_the_lists(tmp_path_factory, names):
    folder = tmp_path_factory.mktemp("names")
    with make_project(folder / "project", names, sources=2, clips=len(names)) as project:
        with project.transaction() as db:
            for clip, file in clip_files(project).items():
                file.write_text(str(clip))
                settle(db, clip, clip % len(names) + 1)
        export(project, folder / "data")
    assert open_dataset(folder / "data").classes == tuple(folder_names(names))
    train, val = sides(folder / "data")
    assert train | val == {clip: clip % len(names) for clip in range(1, 2 * len(names) + 1)}
    assert sorted(path.name for path in folder.iterdir()) == ["data", "project"]
