"""Whether frames that the first format of the cache holds are those that its video gives today."""

import itertools
from pathlib import Path

from stair_core.streams import FrameSpec
from stair_core.video import timing
from stair_core.video.decoding import ALWAYS, Decoder, open_file
from stair_core.video.errors import VideoError
from stair_core.video.hdr import HLG, PQ


def reads_as_before(path: Path, spec: FrameSpec) -> bool:
    """That reader took some rates wrongly, skipped long pauses, kept HDR's signal and missed holes.

    Nothing is decoded. Of MP4, MOV and AVI files only the header and the index are read.
    """
    try:
        with open_file(path) as video:
            packets = video.packets
            if packets.stream.codec_context.color_trc in (PQ, HLG):
                return False
            if spec.max_fps is None:  # each frame once, at whatever time
                return packets.is_indexed or not _is_damaged(video)
            if _earlier_rate(video) != video.fps or (not packets.is_indexed and _is_damaged(video)) or packets.shift:
                return False
            if video.seconds and video.seconds < timing.NEW_CLOCK:
                return True
            return all((b - a) * packets.tick <= timing.NEW_CLOCK for a, b in itertools.pairwise(packets.stamps()))
    except VideoError:
        return False


def _is_damaged(video: Decoder) -> bool:
    video.lasts_over(ALWAYS[1])  # reads every packet
    return video.packets.damage.lost(video.fps, ALWAYS) > 0 or video.packets.stop_early()


def _earlier_rate(video: Decoder) -> float:
    guessed, average = video.stated_rates
    if len(video.opening) < 3 or not video.packets.tick:
        return average or guessed or 25.0
    measured = timing.median_rate(video.opening, video.packets.tick)
    return timing.borne_out(video.stated_rates, measured) or max(measured, average)
