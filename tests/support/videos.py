"""Small videos with known content, as awkward as users' are."""

from fractions import Fraction

import av
import numpy as np

from stair_core.streams import FrameSpec
from stair_core.video import read_frames

AS_STORED = FrameSpec(short_side=None, max_fps=None)
COLOURS = np.array([[(210, 50, 30), (30, 170, 80)], [(50, 40, 190), (200, 190, 60)]], np.uint8)
LUMA = {"601": (0.299, 0.587, 0.114), "709": (0.2126, 0.7152, 0.0722), "2020": (0.2627, 0.678, 0.0593)}
QUALITY = {"libx264": {"qp": "12"}, "libvpx": {"crf": "4", "b": "5M"}, "libvpx-vp9": {"lossless": "1"}}
TAGS = {"601": 6, "709": 1, "2020": 9}


def quadrants(height=48, width=64):
    """A picture that differs from each of its rotations and mirror images."""
    return COLOURS[(2 * np.arange(height) // height)[:, None], 2 * np.arange(width) // width]


def corners(frame):
    """The colours in the middle of each quadrant, (2, 2, 3)."""
    height, width, _ = frame.shape
    return frame[np.ix_([height // 4, 3 * height // 4], [width // 4, 3 * width // 4])].astype(int)


def numbered(number, height=48, width=64):
    """A frame that shows its number in binary, above noise that makes all frames about as large."""
    frame = np.random.default_rng(number).integers(0, 256, (height, width, 1), np.uint8).repeat(3, 2)
    frame[: height * 3 // 4] = (255 * (number >> (8 * np.arange(width) // width) & 1))[:, None]
    return frame


def number_of(frame):
    height, width, _ = frame.shape
    return sum(int(frame[height // 4, (2 * bit + 1) * width // 16, 1] > 128) << bit for bit in range(8))


def numbers(path, spec=AS_STORED):
    return [number_of(frame) for frame in read_frames(path, spec)]


def yuv_frame(rgb, pix_fmt, matrix, full):
    """Converted by the standards' formulas, and so not by the library under test."""
    weights, rgb = LUMA[matrix], rgb / 255
    y = rgb @ weights
    cb, cr = (rgb[..., 2] - y) / (2 * (1 - weights[2])), (rgb[..., 0] - y) / (2 * (1 - weights[0]))
    planes = [255 * y, 128 + 255 * cb, 128 + 255 * cr] if full else [16 + 219 * y, 128 + 224 * cb, 128 + 224 * cr]
    frame = av.VideoFrame(rgb.shape[1], rgb.shape[0], pix_fmt)
    dtype, scale = (np.dtype("<u2"), 4) if "10" in pix_fmt else (np.dtype("u1"), 1)
    for plane, values in zip(frame.planes, planes, strict=False):
        step = 1 if plane.width == frame.width else 2
        rows = np.zeros((plane.height, plane.line_size // dtype.itemsize), dtype)
        rows[:, : plane.width] = np.rint(scale * values[::step, ::step])
        plane.update(rows)
    return frame


def encode(
    path,
    frames,
    *,
    fps=25,
    ticks=None,
    codec="libx264",
    pix_fmt="yuv420p",
    matrix="601",
    full=False,
    tagged=True,
    options=None,
    muxer=None,
    sound=0,
    adjust=lambda stream: None,
):
    """Write RGB `frames` at the times `ticks` / `fps`, beside `sound` seconds of silence."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w", options=muxer) as container:
        stream = container.add_stream(codec, fps, options or dict(QUALITY.get(codec, {})))
        (stream.height, stream.width, _), stream.pix_fmt = frames[0].shape, pix_fmt
        stream.codec_context.thread_count = 1
        if not codec.startswith("lib"):
            stream.codec_context.qmax = 3
        if tagged:
            stream.codec_context.colorspace, stream.codec_context.color_range = TAGS[matrix], 1 + full
        adjust(stream)
        packets = list(silence(container, sound)) if sound else []
        for tick, rgb in zip(ticks or range(len(frames)), frames, strict=True):
            frame = yuv_frame(rgb, pix_fmt, matrix, full)
            frame.pts, frame.time_base = tick, 1 / Fraction(fps)
            packets += stream.encode(frame)
        packets += stream.encode()
        if sound:
            packets.sort(key=lambda packet: packet.dts * packet.time_base)
        container.mux(packets)
    return path


def silence(container, seconds):
    stream = container.add_stream("mp2" if container.format.name == "avi" else "aac", 16000, layout="mono")
    sample_format = stream.codec_context.format.name
    samples = np.zeros((1, 16000 * seconds), np.float32 if sample_format == "fltp" else np.int16)
    frame = av.AudioFrame.from_ndarray(samples, sample_format, "mono")
    frame.sample_rate, frame.pts = 16000, 0
    return stream.encode(frame) + stream.encode()


def counting(path, count=40, first=0, **options):
    """A video whose frames show first, first + 1 and so on."""
    return encode(path, [numbered(first + index) for index in range(count)], **options)
