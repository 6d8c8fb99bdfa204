"""Knowing a video by its content."""

import os
import shutil

import numpy as np

from stair_core.cache.index import Index
from stair_core.content import content_id


def test_a_large_file_is_known_from_a_small_part(tmp_path, monkeypatch):
    (tmp_path / "a.mp4").write_bytes(np.random.default_rng(0).bytes(4_000_000))
    lengths, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda file, length, offset: lengths.append(length) or pread(file, length, offset))
    content = content_id(tmp_path / "a.mp4")
    assert 0 < sum(lengths) < 100_000
    assert content_id(shutil.copy(tmp_path / "a.mp4", tmp_path / "b.avi")) == content


def test_uncompressed_videos_of_one_scene_differ(tmp_path):
    contents = set()
    for column in range(30):
        frames = np.zeros((24, 240, 320), np.uint8)
        frames[:, 110:130, 10 * column : 10 * column + 20] = 255
        (tmp_path / "a.y4m").write_bytes(frames.tobytes())
        contents.add(content_id(tmp_path / "a.y4m"))
    assert len(contents) == 30


def test_a_frame_folder_is_known_by_its_frames_and_not_their_names(tmp_path):
    for folder, name in ("a", "img_{:05}.jpg"), ("b", "frame{}.jpg"):
        (tmp_path / folder).mkdir()
        for n in range(12):
            (tmp_path / folder / name.format(n)).write_text(f"frame {n}")
    index = Index(tmp_path / "index")
    assert index.content(f"{tmp_path}/a") == index.content(f"{tmp_path}/b")
    (tmp_path / "b/frame4.jpg").write_text("another frame")
    assert index.content(f"{tmp_path}/a") != index.content(f"{tmp_path}/b")


def test_writers_of_one_index_keep_each_others_entries_and_damage_is_survived(tmp_path):
    paths = [f"{tmp_path}/{n}-" + os.fsdecode(b"caf\xe9.mp4") for n in range(3)]
    writers = [Index(tmp_path / "index") for _ in paths]
    for writer, path in zip(writers, paths, strict=True):
        shutil.copy(__file__, path)
        writer.content(path)
    for writer in writers:
        writer.save()
    assert dict(Index(tmp_path / "index").known()) == dict.fromkeys(paths, content_id(__file__))
    (file,) = tmp_path.glob("index/*/*")
    file.write_text('{"cut')
    assert Index(tmp_path / "index").content(paths[0]) == content_id(__file__)
