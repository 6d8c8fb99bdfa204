"""A folder of numbered frames is a video."""

import numpy as np
import pytest
from PIL import Image

from stair_core.streams import FrameSpec
from stair_core.video import VideoError, VideoInfo, read_frames, verify
from tests.support.videos import AS_STORED, number_of, numbered, numbers, quadrants


def write(folder, pattern, count=12, first=1):
    for index in range(count):
        Image.fromarray(numbered(index)).save(folder / pattern.format(first + index))
    return folder


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("pattern", ["img_{:05d}.jpg", "frame{:06d}.JPG", "image_{:05d}.jpeg", "take 2 ({}).png"])
def test_frames_come_in_natural_order_without_what_lies_beside_them(tmp_path, pattern, first):
    write(tmp_path, pattern, first=first)
    for other in ("flow_x_{:05d}.jpg", "flow_y_{:05d}.jpg", "._img_{}.jpg"):
        write(tmp_path, other, 14)
    write(tmp_path, "cover{}.png", 1)
    (tmp_path / "n_frames").write_text("12")
    assert numbers(tmp_path, FrameSpec()) == list(range(12))
    assert verify(tmp_path) == VideoInfo(64, 48, 30, 0.4)


def test_rates_and_spans(tmp_path):
    write(tmp_path, "{}.png")
    assert numbers(tmp_path, FrameSpec(max_fps=10)) == [0, 3, 6, 9]
    assert [number_of(frame) for frame in read_frames(tmp_path, AS_STORED, (0.1, 0.2))] == [3, 4, 5]


def test_turned_and_16_bit_images(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(np.rot90(quadrants())).save(tmp_path / "1.png", exif=turned)
    Image.fromarray(np.full((48, 64), 100 * 257, np.uint16)).save(tmp_path / "2.png")
    first, second = read_frames(tmp_path, AS_STORED)
    assert (first == quadrants()).all() and (second == 100).all()


def test_a_damaged_frame_and_a_folder_with_none_are_named(tmp_path):
    with pytest.raises(VideoError, match="no series of numbered frames"):
        verify(tmp_path)
    cut = write(tmp_path, "{}.jpg") / "7.jpg"
    cut.write_bytes(cut.read_bytes()[:900])
    with pytest.raises(VideoError, match=r"7\.jpg is not an image, or is cut off"):
        verify(tmp_path)


def test_missing_frames_are_refused_but_every_fifth_is_a_video(tmp_path):
    write(write(tmp_path, "{}.png", 6), "{}.png", 6, first=20)
    with pytest.raises(VideoError, match="13 frames are missing, from number 7"):
        verify(tmp_path)
    for index, path in enumerate(list(tmp_path.iterdir())):
        path.rename(tmp_path / f"frame{5 * index}.png")
    assert verify(tmp_path).seconds == 0.4
