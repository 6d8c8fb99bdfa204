"""From a video that a worker filmed to a clip."""

from collections.abc import Iterator
from pathlib import Path

from stair.building.cutting.reel import Picture, clip_spec
from stair_core.errors import StairError
from stair_core.video import decoded_frames, lasts_over, probe, write_video

LARGEST_SIDE = 4096
SLACK = 0.1  # seconds


def convert_upload(upload: Path, out: Path, shortest: float, longest: float) -> float:
    """Write the pictures alone, upright and as a browser plays them, and return their seconds.

    The sound, and metadata such as the place of filming, are left behind.
    """
    info = probe(upload)
    if max(info.width, info.height) > LARGEST_SIDE:
        raise StairError(f"{upload} has frames over the limit of {LARGEST_SIDE} pixels a side. Film in 4K or less.")
    way_out = f"Film for {shortest:g} to {longest:g} seconds."
    too_long = StairError(f"{upload} lasts over {longest:g} seconds. {way_out}")
    if lasts_over(upload, longest + SLACK):
        raise too_long
    spec, count = clip_spec(info), 0
    rate = spec.rate(info.fps)
    most = int((longest + 2 * SLACK) * rate) + 1

    def pictures() -> Iterator[Picture]:
        nonlocal count
        for count, (_, frame, convert) in enumerate(decoded_frames(upload, spec), 1):
            if count > most:
                raise too_long
            yield convert.for_writing(frame)
        if count / rate < shortest - SLACK:
            raise StairError(f"{upload} lasts only {count / rate:.1f} seconds. {way_out}")

    write_video(out, pictures(), rate, most)
    return count / rate
