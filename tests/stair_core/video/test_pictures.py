"""HDR, rare colour matrices and black bars."""

import numpy as np
import pytest

from stair_core.streams import FrameSpec, adapted, plain, stream_key
from stair_core.video import VideoError, needs_adapting, probe, read_frames, reads_as_before, scale_frames
from tests.support.videos import AS_STORED, COLOURS, LUMA, corners, encode, quadrants

TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])  # BT.2087
CROPPING = FrameSpec(None, crop_bars=True)


def pq(nits):
    power = (nits / 10000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def hlg(nits):
    scene = nits / 1000 * ((nits @ LUMA["2020"]) / 1000)[..., None] ** (1 / 1.2 - 1)
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), 0.17883277 * np.log(abs(12 * scene - 0.28466892)) + 0.55991073)


def hdr_video(path, nits, curve):
    def tag(stream):
        stream.codec_context.color_trc, stream.codec_context.color_primaries = {pq: 16, hlg: 18}[curve], 9

    return encode(path, [255 * curve(nits @ TO_BT2020.T)], pix_fmt="yuv420p10le", matrix="2020", adjust=tag)


@pytest.mark.parametrize("curve", [pq, hlg])
def test_sdr_colours_within_hdr_come_out_as_they_were(tmp_path, curve):
    colours = 0.85 * quadrants()
    path = hdr_video(tmp_path / "a.mp4", 203 * (colours / 255) ** 2.4, curve)
    (frame,) = read_frames(path, AS_STORED)
    assert np.abs(corners(frame) - corners(colours)).max() <= 8
    assert not reads_as_before(path, FrameSpec())


@pytest.mark.parametrize("curve", [pq, hlg])
def test_highlights_stay_apart(tmp_path, curve):
    nits = np.kron([[100, 203], [400, 1000]], np.ones((24, 32)))[..., None].repeat(3, 2)
    (frame,) = read_frames(hdr_video(tmp_path / "a.mp4", nits, curve), AS_STORED)
    levels = corners(frame)[..., 1].ravel()
    assert (np.diff(levels) > 5).all() and levels[1] > 215 and levels[3] > 245


@pytest.mark.parametrize("matrix", range(15))
def test_each_colour_matrix_is_read_or_named(tmp_path, matrix):
    path = tmp_path / "a.mkv"
    encode(path, [quadrants()], codec="ffv1", adjust=lambda s: setattr(s.codec_context, "colorspace", matrix))
    if matrix in (8, 10, 11, 12, 13, 14):
        with pytest.raises(VideoError, match=r"a\.mkv has the colour matrix"):
            probe(path)
    else:
        assert np.abs(corners(next(read_frames(path, AS_STORED))) - COLOURS).max() < 30


def scene(count=10, gain=1.0):
    noise = np.random.default_rng(0).normal(0, 6, (count, 72, 96, 1))
    return (gain * (quadrants(72, 96) + noise)).clip(0, 255).astype(np.uint8)


def padded(frames, rows=(0, 0), columns=(0, 0)):
    return np.pad(frames, ((0, 0), rows, columns, (0, 0)))


PAIRS = [((18, 18), (0, 0)), ((0, 0), (106, 106)), ((12, 12), (16, 16))]


@pytest.mark.parametrize(
    ("rows", "columns", "gain"), [*((*bars, gain) for bars in PAIRS for gain in (1, 0.08)), ((0, 30), (0, 0), 1)]
)
def test_bars_are_cropped_from_files_and_arrays(tmp_path, rows, columns, gain):
    frames = padded(scene(gain=gain), rows, columns)
    path = encode(tmp_path / "a.mp4", frames, options={"crf": "26"})
    spec = FrameSpec(36, crop_bars=True)
    for frame in (next(read_frames(path, spec)), next(scale_frames(frames, spec))):
        assert frame.shape == (36, 48, 3)
        assert np.abs(frame - gain * quadrants(36, 48).astype(int)).mean() < 2 + 5 * gain
    assert needs_adapting(path, spec)
    assert next(read_frames(path, AS_STORED)).shape == frames[0].shape


def test_bars_of_a_turned_video_that_fades_in_and_has_subtitles(tmp_path):
    frames = padded(scene(), (24, 24))
    frames[0], frames[5:, 104:112, 30:60] = 0, 255
    path = encode(tmp_path / "a.mp4", frames, adjust=lambda stream: stream.set_display_rotation(90))
    assert np.abs(list(read_frames(path, CROPPING))[-1] - np.rot90(quadrants(72, 96)).astype(int)).mean() < 8


def lamp():
    y, x = np.ogrid[-36:36, -48:48]
    return np.tile((200 * np.exp(-(x**2 + y**2) / 200)).astype(np.uint8)[..., None], (10, 1, 1, 3))


NO_BARS = {
    "black": np.zeros((10, 72, 96, 3), np.uint8),
    "dark": scene(gain=0.04),
    "a lamp in the dark": lamp(),
    "a thing on black": padded(scene()[:, :24, :24], (24, 24), (36, 36)),
    "a title, and then the picture": np.concatenate([padded(scene(3)[:, :36], (18, 18)), scene()]),
}


@pytest.mark.parametrize("kind", NO_BARS)
def test_a_dark_scene_is_no_bar(tmp_path, kind):
    path = encode(tmp_path / "a.mp4", NO_BARS[kind])
    assert not needs_adapting(path, CROPPING)
    np.testing.assert_array_equal(list(read_frames(path, CROPPING)), list(read_frames(path, FrameSpec(None))))


def test_a_reused_buffer_gives_the_same_as_fresh_arrays():
    frames, buffer = scene(), np.empty((72, 96, 3), np.uint8)
    reused = (np.positive(frame, out=buffer) for frame in frames)
    np.testing.assert_array_equal(list(scale_frames(reused, CROPPING)), frames)


def test_a_plain_spec_has_the_key_of_format_1():
    assert (
        stream_key(plain(adapted(FrameSpec(), 25))) == "frames-b4b84871ee9eefa2" != stream_key(adapted(FrameSpec(), 25))
    )
