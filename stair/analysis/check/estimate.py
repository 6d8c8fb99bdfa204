"""The disk and time that filling the cache will take, measured on the starts of a few videos."""

import itertools
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from stair.analysis.check.survey import Survey
from stair.analysis.check.text import duration
from stair_core.cache.entries import VideoFile
from stair_core.cache.store import Cache
from stair_core.streams import FrameSpec, Stream
from stair_core.video import VideoError, VideoInfo, read_frames

SAMPLED_VIDEOS = 12
SAMPLED_FRAMES = 24


class Cost(NamedTuple):
    bytes: float
    core_seconds: float


def describe_cost(survey: Survey, streams: Sequence[Stream], cache: Cache, cores: int) -> Iterator[str]:
    dataset = survey.dataset
    infos = {dataset.file(video): survey.readable[video.id] for video in dataset.videos if video.id in survey.readable}
    if not infos:
        return
    yield ""
    needed = 0.0
    for stream in streams:
        waiting = [video for video in infos if not cache.stand_in(video, stream)]
        if not waiting:
            yield f"Cache of {stream.name}: complete"
        elif cost := estimate({video: infos[video] for video in waiting}, stream):
            needed += cost.bytes
            how_long = duration(cost.core_seconds / min(cores, len(waiting)))
            yield (
                f"Cache of {stream.name}: {len(waiting):,} videos to go, about {_size(cost.bytes)} "
                f"and {how_long} on {cores} CPU {'cores' if cores > 1 else 'core'}"
            )
    free = shutil.disk_usage(next(folder for folder in (cache.root, *cache.root.parents) if folder.exists())).free
    yield f"{cache.root} has {_size(free)} free" + (", which is too little: pass --cache." if needed > free else "")


def estimate(infos: dict[VideoFile, VideoInfo], stream: Stream) -> Cost | None:
    """None if no sampled video decodes, or none states its length."""
    # Evenly spaced by area, so that a few large videos weigh as they should.
    videos = sorted(infos, key=lambda video: infos[video].width * infos[video].height)
    count = min(SAMPLED_VIDEOS, len(videos))
    sample = [videos[(2 * i + 1) * len(videos) // (2 * count)] for i in range(count)]
    with suppress(VideoError):
        _measure(sample[0], stream, 2)  # loads or compiles the kernels
    costs = []
    for video in sample:
        with suppress(VideoError):
            costs.append(_measure(video, stream, SAMPLED_FRAMES))
    lengths = [_frames(info, stream.frames) for info in infos.values() if info.seconds]
    if not costs or not lengths:
        return None
    frames = sum(lengths) / len(lengths) * len(infos)
    return Cost(*(frames * sum(values) / len(costs) for values in zip(*costs, strict=True)))


def _measure(video: VideoFile, stream: Stream, frames: int) -> Cost:
    """Of one record."""
    start = time.process_time()
    with closing(read_frames(Path(video.path), stream.frames, video.span)) as decoded:
        sizes = [len(record) for record in stream.encode(itertools.islice(decoded, frames))]
    return Cost(sum(sizes) / len(sizes), (time.process_time() - start) / len(sizes))


def _frames(info: VideoInfo, spec: FrameSpec) -> float:
    return (info.seconds or 0) * spec.rate(info.fps)


def _size(count: float) -> str:
    return tqdm.format_sizeof(count, "B")
