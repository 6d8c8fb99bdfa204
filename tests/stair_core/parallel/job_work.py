"""Work that a spawned process can import."""

import os

from stair_core.errors import StairError


def note(video, gpu):
    if video.name == "bad":
        raise StairError(f"{video} is bad")
    if video.name == "fatal":
        os._exit(1)
    with video.open("a") as file:
        print(gpu, os.getpid(), file=file)
