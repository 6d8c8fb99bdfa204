"""Flow that other tools wrote, made here with OpenCV as they make it."""

import cv2
import numpy as np
import pytest

import flow
from flow.codec import dequantise
from flow.files.foreign import FlowDir
from flow.spec import FlowSpec
from stair_core.errors import StairError
from stair_core.streams import FrameSpec
from tests.flow.files.pans import MOTION, pan, stair_flow

MOTIONS = [(n - 4.0, 3.0 - n / 2) for n in range(11)]
LAYOUTS = {
    "denseflow": ("sit/a.1/flow_x_{:05d}.jpg", "sit/a.1/flow_y_{:05d}.jpg"),
    "denseflow without classes": ("a.1/flow_x_{:05d}.jpg", "a.1/flow_y_{:05d}.jpg"),
    "MMAction": ("sit/a.1/x_{:05d}.jpg", "sit/a.1/y_{:05d}.jpg"),
    "Feichtenhofer": ("u/a.1/frame{:06d}.jpg", "v/a.1/frame{:06d}.jpg"),
    "u and v with classes": ("u/sit/a.1/{}.png", "v/sit/a.1/{}.png"),
    "u and v within": ("sit/a.1.avi/u/{}.jpg", "sit/a.1.avi/v/{}.jpg"),
}


def write(root, names, first=1, bound=20):
    for number, motion in enumerate(MOTIONS, first):
        for name, value in zip(names, motion, strict=True):
            path = root / name.format(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), np.full((24, 32), round(255 * (value + bound) / (2 * bound)), np.uint8))


@pytest.mark.parametrize(("first", "bound", "short_side"), [(0, None, 24), (1, 15, 48), (1, 32, 12)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_specs_size_and_levels(tmp_path, layout, first, bound, short_side):
    write(tmp_path, LAYOUTS[layout], first, bound or 20)
    folder = FlowDir(tmp_path, bound)
    folder.check("sit/a.1.avi")
    with folder.source("sit/a.1.avi", FlowSpec(FrameSpec(short_side))) as source:
        fields = dequantise(np.array(source.flow(range(source.count("flow")))), 20)
        assert fields.shape[2:] == source.size("flow") == (short_side, short_side * 4 // 3)
    np.testing.assert_allclose(fields.mean(axis=(2, 3)), np.array(MOTIONS) * short_side / 24, atol=0.2)


@pytest.mark.parametrize("kind", ["pack", "denseflow", "flo"])
def test_our_own_formats_bring_their_bound(tmp_path, kind):
    stair_flow(pan(tmp_path / "a.mp4"), "--out", tmp_path / "out", "--format", kind, "--bound", 6)
    with FlowDir(tmp_path / "out").source("sit/a.mp4", FlowSpec(FrameSpec(48))) as source:
        np.testing.assert_allclose(np.median(dequantise(source.flow([3])[0], 20), axis=(1, 2)), MOTION, atol=0.15)


@pytest.mark.parametrize("first", [0, 1])
def test_read_takes_images_from_0_or_1(tmp_path, first):
    write(tmp_path, LAYOUTS["denseflow"], first, 15)
    np.testing.assert_allclose([field[0, 0] for field in flow.read(tmp_path / "sit/a.1", 15)], MOTIONS, atol=0.07)


def test_what_is_missing_or_damaged_is_named(tmp_path):
    write(tmp_path, LAYOUTS["Feichtenhofer"])
    with pytest.raises(StairError, match=r"no flow of sit/b\.avi"):
        FlowDir(tmp_path).check("sit/b.avi")
    (tmp_path / "u/a.1/frame000011.jpg").write_text("junk")
    with pytest.raises(StairError, match=r"frame000011\.jpg"):
        FlowDir(tmp_path).check("sit/a.1.avi")
    (tmp_path / "v/a.1/frame000004.jpg").unlink()
    with pytest.raises(StairError, match=r"v/a\.1 lacks image 4"):
        FlowDir(tmp_path).check("sit/a.1.avi")
