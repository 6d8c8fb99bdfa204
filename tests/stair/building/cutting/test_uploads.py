"""Videos as workers send them."""

import av
import numpy as np
import pytest

from stair.building.cutting.uploads import convert_upload
from stair_core.errors import StairError
from stair_core.video import read_frames
from tests.support.videos import AS_STORED, corners, encode, quadrants


def test_a_phones_video_becomes_upright_and_loses_its_sound_and_notes(tmp_path):
    def as_a_phone(stream):
        stream.set_display_rotation(90)
        stream.container.metadata["title"] = "where I live"

    upload = encode(tmp_path / "a.mov", [quadrants()] * 240, fps=60, sound=4, adjust=as_a_phone)
    assert b"where I live" in upload.read_bytes()
    assert convert_upload(upload.rename(tmp_path / "upload"), tmp_path / "clip.mp4", 3, 10) == pytest.approx(4)
    frames = list(read_frames(tmp_path / "clip.mp4", AS_STORED))
    assert (len(frames), frames[0].shape) == (120, (64, 48, 3))
    np.testing.assert_allclose(corners(frames[0]), corners(np.rot90(quadrants())), atol=6)
    assert b"where I live" not in (tmp_path / "clip.mp4").read_bytes()
    with av.open(tmp_path / "clip.mp4") as container:
        assert not container.streams.audio


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: encode(path, [quadrants()] * 25), "lasts only 1.0 seconds"),
        (lambda path: encode(path, [quadrants()] * 60, fps=5), "lasts over 10 seconds"),
        (lambda path: encode(path, [quadrants(16, 4112)]), "over the limit of 4096"),
        (lambda path: path.write_text("<script>"), "not a video"),
        (lambda path: path.write_text("ffconcat version 1.0\nfile other.mp4\n"), "not a video"),
    ],
)
def test_a_refused_upload_leaves_nothing(tmp_path, make, message):
    encode(tmp_path / "other.mp4", [quadrants()] * 20, fps=5)
    make(tmp_path / "upload.mp4")
    with pytest.raises(StairError, match=message):
        convert_upload(tmp_path / "upload.mp4", tmp_path / "clip.mp4", 3, 10)
    assert {path.name for path in tmp_path.iterdir()} == {"other.mp4", "upload.mp4"}
