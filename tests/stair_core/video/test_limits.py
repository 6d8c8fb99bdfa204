"""Forged sizes and long videos, in a process whose memory is capped."""

import os
import struct
import subprocess
import sys
import zlib

import av
import numpy as np
import pytest

from stair_core.streams import FrameSpec
from tests.support.videos import counting, encode, quadrants

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")

CAPPED = """
import resource, sys
from pathlib import Path
import psutil
from stair_core.datasets import ImageSource, open_dataset
from stair_core.errors import StairError
from stair_core.pack import Pack
from stair_core.streams import FrameSpec
from stair_core.video import read_frames

cap = psutil.Process().memory_info().data + (200 << 20)
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
for expression in sys.argv[1:]:
    try:
        print(eval(expression))
    except (StairError, ValueError) as error:
        print(error)
"""


def capped(folder, *expressions):
    """What each expression gives or is refused with, given 200 MB."""
    return subprocess.check_output([sys.executable, "-c", CAPPED, *expressions], cwd=folder, text=True).splitlines()


def sparse(path, size, head=b"", tail=b""):
    with path.open("wb") as file:
        file.write(head)
        file.truncate(size - len(tail))
        file.seek(0, os.SEEK_END)
        file.write(tail)


def enlarged(data, side):
    """Each JPEG in `data` declares this width and height."""
    return data.replace(b"\x08" + struct.pack(">HH", 48, 64), b"\x08" + struct.pack(">HH", side, side))


def test_forged_sizes_are_refused_before_they_are_allocated(tmp_path):
    header = b"STAIRPAK\1\0\0\0"
    table = struct.pack("<QII", 12, 2**31, 0) + b"{}"
    sparse(tmp_path / "records", 2**32, header, struct.pack("<III", 2**27, 2, 0) + b"STAIRPAK")
    sparse(tmp_path / "meta", 2**32, header, struct.pack("<III", 0, 2**31, 0) + b"STAIRPAK")
    sparse(tmp_path / "record", 2**32, header, table + struct.pack("<III", 1, 2, zlib.crc32(table)) + b"STAIRPAK")
    sparse(tmp_path / "videolist_train.txt", 2**32)
    (tmp_path / "a.jpg").write_bytes(enlarged(*FrameSpec().encode([quadrants()]), 30_000))
    video = counting(tmp_path / "a.avi", 2, codec="mjpeg", pix_fmt="yuvj420p", full=True)
    video.write_bytes(enlarged(video.read_bytes(), 16_000))
    expected = {
        "Pack('records')": "impossible size",
        "Pack('meta')": "impossible size",
        "Pack('record')[0]": "impossible size",
        "open_dataset(Path())": "over the limit",
        "FrameSpec().decode(Path('a.jpg').read_bytes())": "over the limit",
        "ImageSource(Path('a.jpg'), FrameSpec())": "over the limit",
        "next(read_frames(Path('a.avi'), FrameSpec()))": "over the limit",
    }
    for (expression, cause), message in zip(expected.items(), capped(tmp_path, *expected), strict=True):
        assert cause in message, expression


def test_long_video_streams_in_bounded_memory(tmp_path):
    """Decoded, these frames take 900 MB as YUV and 240 MB as scaled RGB."""
    second = encode(tmp_path / "second.mp4", [np.zeros((1080, 1920, 3), np.uint8)], options={"preset": "ultrafast"})
    with av.open(second) as source, av.open(tmp_path / "long.mp4", "w") as container:
        stream, data = container.add_stream_from_template(source.streams.video[0]), bytes(next(source.demux()))
        for index in range(300):
            packet = av.Packet(data)
            packet.stream, packet.time_base = stream, 1 / source.streams.video[0].guessed_rate
            packet.pts = packet.dts = index
            container.mux(packet)
    assert capped(tmp_path, "sum(1 for _ in read_frames(Path('long.mp4'), FrameSpec(400)))") == ["300"]
