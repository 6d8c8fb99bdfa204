"""Looking at a dropped stretch, and taking it back."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import simplejpeg

from stair.building.clips import SHORTEST_RESTORED, Clip, Dropped, SourceVideo, dropped_stretch, store, take_back
from stair.building.cutting.choosing import FADE, LONGEST, SHORTEST, TOO_SHORT
from stair.building.cutting.copies import Originals
from stair.building.cutting.reel import EPSILON, Reel, clip_spec
from stair.building.cutting.shots import Stretch, find_shots
from stair.building.cutting.storing import Kept, written
from stair.building.project import Project
from stair_core.content import content_id
from stair_core.errors import StairError
from stair_core.video import VideoInfo, decoded_frames, probe, read_frames, write_video

EXCERPTS, EXCERPT_SECONDS = 5, 2


def preview(source: SourceVideo, stretch: Dropped, out: Path) -> None:
    """Write the stretch as a small video; of a long one, excerpts from its start to its end."""
    info = _open(source)
    spans, spec = [(stretch.start, stretch.end)], clip_spec(info)
    if stretch.end - stretch.start > EXCERPTS * EXCERPT_SECONDS:
        starts = np.linspace(stretch.start, stretch.end - EXCERPT_SECONDS, EXCERPTS).tolist()
        spans = [(start, start + EXCERPT_SECONDS) for start in starts]
    frames = (each for span in spans for each in decoded_frames(source.path, spec, span))
    pictures = [convert.for_writing(frame) for _, frame, convert in frames]
    write_video(out, pictures, spec.rate(info.fps), len(pictures))


def still(source: SourceVideo, stretch: Dropped) -> bytes:
    """The stretch's middle frame, as a JPEG."""
    middle = (stretch.start + stretch.end) / 2
    return simplejpeg.encode_jpeg(next(read_frames(source.path, clip_spec(_open(source)), (middle, middle))))


def restore(project: Project, number: int) -> list[int]:
    """Make clips of a dropped stretch, whatever they show. They still end at its cuts. Returns their ids."""
    source, stretch = dropped_stretch(project, number)
    span = stretch.start, stretch.end
    reel = Reel(source.path, _open(source), span)
    pieces = list(written(project, source, reel.rate, _chop(find_shots(source.path, span), reel, stretch)))
    clips = [piece for piece in pieces if isinstance(piece, Clip)]
    if not clips:
        raise StairError(f"No shot in this stretch lasts {SHORTEST_RESTORED} s, so it gives no clip.")
    clips = list(map(Originals(project).marked, clips))
    with project.transaction():
        source, now = dropped_stretch(project, number)  # a running `cut` may have lengthened it
        left = [piece for piece in pieces if isinstance(piece, Dropped)]
        left += [Dropped(stretch.end, now.end, now.reason)] if now.end > stretch.end else []
        numbers = take_back(project, number, clips)
        store(project, source, left, source.position, source.finished)
    return numbers


def _chop(shots: Iterable[Stretch], reel: Reel, stretch: Dropped) -> Iterator[Kept | Dropped]:
    start = stretch.start
    for shot in shots:
        wanted = not shot.is_fade or stretch.reason == FADE
        needed = SHORTEST_RESTORED - EPSILON if shot.is_whole else LONGEST + SHORTEST
        while wanted and shot.end - start >= needed:
            end = shot.end if shot.end - start < LONGEST + SHORTEST else start + reel.whole(LONGEST)
            yield Kept(start, end, reel.pictures(start, end))
            start = end
        if shot.is_whole and shot.end > start + EPSILON:
            yield Dropped(start, shot.end, FADE if shot.is_fade else TOO_SHORT)
            start = shot.end


def _open(source: SourceVideo) -> VideoInfo:
    if not source.path.exists() or content_id(source.path) != source.identity:
        raise StairError(f"{source.path} has been moved or changed. Run `stair dataset cut` on it where it is now.")
    return probe(source.path)
