"""From videos to flow on disk with OpenCV alone, by DIS's medium preset: `python flow_peer.py VIDEOS OUT`.

Like `stair flow`, it stores each field as one grey JPEG image, in one file a video, and flushes that to disk.
"""

import os
import sys
from pathlib import Path

import cv2
import numpy as np


def write_flow(video: Path, out: Path, dis: cv2.DISOpticalFlow) -> None:
    capture, previous = cv2.VideoCapture(str(video), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]), None
    with out.open("wb") as file:
        while (frame := capture.read()[1]) is not None:
            grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
            if previous is not None:
                field = dis.calc(previous, grey, None)
                levels = cv2.addWeighted(field, 127 / 20, field, 0, 128, dtype=cv2.CV_8U)
                file.write(cv2.imencode(".jpg", np.vstack(cv2.split(levels)), [cv2.IMWRITE_JPEG_QUALITY, 90])[1])
            previous = grey
        file.flush()
        os.fsync(file.fileno())


def main() -> None:
    videos, out = map(Path, sys.argv[1:])
    cv2.setNumThreads(1)
    dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    for video in videos.iterdir():
        write_flow(video, out / video.stem, dis)


if __name__ == "__main__":
    main()
