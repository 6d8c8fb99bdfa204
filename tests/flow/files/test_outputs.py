"""`stair flow` replaces only what it wrote, and takes up what format 1 left."""

import dataclasses
import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

import flow
from flow.files import export
from stair_core.errors import StairError
from tests.flow.files.pans import assert_motion, contents, pan, stair_flow


@pytest.mark.parametrize("name", ["a/notes.txt", "a/flow_x_00001.jpg", "a/flow_x_00004.jpg", "a/kept/mine.jpg"])
def test_a_users_file_in_an_output_survives_a_change_of_the_video(tmp_path, name):
    video, out = pan(tmp_path / "a.mp4"), tmp_path / "out"
    stair_flow(video, "--out", out, "--format", "denseflow")
    (out / name).parent.mkdir(exist_ok=True)
    (out / name).write_text("mine")
    before = contents(out)
    video.touch()
    assert "0 computed, 1 already" in stair_flow(video, "--out", out, "--format", "denseflow")
    with pytest.raises(StairError, match="cannot be replaced"):
        stair_flow(pan(video, frames=3), "--out", out, "--format", "denseflow")
    assert contents(out) == before


def test_only_its_own_previews_are_replaced(tmp_path):
    video, out = pan(tmp_path / "a.mp4"), tmp_path / "out"
    stair_flow(video, "--out", out, "--preview", "video")
    (out / "a.flow.png").write_text("mine")
    assert "1 computed" in stair_flow(pan(video, frames=3), "--out", out)
    with pytest.raises(StairError, match=r"a\.flow\.png is in the way"):
        stair_flow(video, "--out", out, "--preview", "image")
    assert set(contents(out)) == {"a.pack", "a.flow.png"} and (out / "a.flow.png").read_text() == "mine"


def test_a_file_that_appears_during_the_work_survives(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "content_id", lambda video: str((tmp_path / "out/a.pack").write_text("mine")))
    with pytest.raises(StairError, match="1 of 1 videos failed"):
        stair_flow(pan(tmp_path / "a.mp4"), "--out", tmp_path / "out")
    assert contents(tmp_path / "out") == {"a.pack": b"mine"}


def test_videos_are_known_by_content_and_leave_no_hidden_file_each(tmp_path):
    for name in "abc":
        pan(tmp_path / f"in/{name}.mp4", frames=2)
    stair_flow(tmp_path / "in", "--out", tmp_path / "out")
    assert {path.name for path in (tmp_path / "out/.stair-flow").iterdir()} <= {"notes.jsonl", "notes.lock"}
    copy = shutil.copytree(tmp_path / "in", tmp_path / "copy", copy_function=shutil.copyfile)
    assert "0 computed, 3 already" in stair_flow(copy, "--out", tmp_path / "out")


def test_a_video_that_is_gone_since_stops_no_other(tmp_path):
    video = pan(tmp_path / "in/a.mp4", frames=2)
    stair_flow(tmp_path / "in", "--out", tmp_path / "out")
    video.rename(tmp_path / "in/b.mp4")
    video.symlink_to("nowhere")
    with pytest.raises(StairError, match="1 of 2 videos failed"):
        stair_flow(tmp_path / "in", "--out", tmp_path / "out")
    assert set(contents(tmp_path / "out")) == {"a.pack", "b.pack"}


def test_a_note_that_a_full_disk_cut_off_spoils_no_other(tmp_path):
    out = tmp_path / "out"
    stair_flow(pan(tmp_path / "in/a.mp4", frames=2), "--out", out)
    with (out / ".stair-flow/notes.jsonl").open("a") as file:
        file.write('{"video": "/')
    pan(tmp_path / "in" / os.fsdecode(b"caf\xe9.mp4"), frames=2)
    assert "1 computed, 1 already" in stair_flow(tmp_path / "in", "--out", out)
    assert "0 computed, 2 already" in stair_flow(tmp_path / "in", "--out", out)


@pytest.mark.parametrize("kind", ["denseflow", "flo"])
def test_a_folder_is_flushed_before_it_gets_its_name(tmp_path, monkeypatch, kind):
    flushed, folder = set(), tmp_path / "out/a"
    monkeypatch.setattr(os, "fsync", lambda file: folder.exists() or flushed.add(os.fstat(file).st_ino))
    stair_flow(pan(tmp_path / "a.mp4"), "--out", tmp_path / "out", "--format", kind)
    assert {path.stat().st_ino for path in (folder, *folder.iterdir())} <= flushed


def test_an_unwritable_folder_is_found_before_any_work(tmp_path):
    for name in ("a/1.mp4", "b/1.mp4"):
        pan(tmp_path / "in" / name, frames=2)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/b").write_text("mine")
    with pytest.raises(StairError, match="out/b cannot be written to"):
        stair_flow(tmp_path / "in", "--out", tmp_path / "out")
    assert contents(tmp_path / "out") == {"b": b"mine"}


def as_format_1(video: Path, out: Path, bound):
    """denseflow's images without their comment, a preview with no record, and a note of its own."""
    stair_flow(video, "--out", out, "--format", "denseflow", "--method", "tvl1", "--bound", bound, "--preview", "image")
    for image in (out / "a").iterdir():
        data = image.read_bytes()
        image.write_bytes(data[:20] + data[22 + data[23] :])
    (out / ".stair-flow/notes.jsonl").unlink()
    (out / ".stair-outputs").unlink()
    made = {"version": 1, "format": "denseflow", "frames": {"short_side": None, "max_fps": None, "quality": 90}}
    made |= {"bound": bound, "quality": 95, "settings": dataclasses.asdict(flow.TVL1())}
    note = {"video": str(video), "state": [video.stat().st_size, video.stat().st_mtime_ns], "made": made}
    (out / f".stair-flow/{hashlib.blake2b(b'a', digest_size=16).hexdigest()}.json").write_text(json.dumps(note))


@pytest.mark.parametrize(("bound", "options"), [(20.0, ()), (8.0, ("--bound", 8))])
def test_a_folder_of_format_1_is_read_and_resumed_with_its_defaults(tmp_path, bound, options):
    video, out = pan(tmp_path / "in/a.mp4"), tmp_path / "out"
    as_format_1(video, out, bound)
    assert_motion(list(flow.read(out / "a")), 4)
    pan(tmp_path / "in/b.mp4")
    arguments = (tmp_path / "in", "--out", out, "--format", "denseflow", *options)
    assert "1 computed, 1 already" in stair_flow(*arguments, "--preview", "image")
    assert all((a == b).all() for a, b in zip(flow.read(out / "a"), flow.read(out / "b"), strict=True))
    pan(video, frames=3)
    assert "1 computed, 1 already" in stair_flow(*arguments)
    assert_motion(list(flow.read(out / "a")), 2)
