"""From chosen frames to clips' files and records."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stair.building.clips import Clip, Dropped, SourceVideo, clip_path
from stair.building.cutting.copies import signature
from stair.building.cutting.reel import Picture
from stair.building.project import Project
from stair_core.parallel.pool import ordered_map
from stair_core.video import write_video

WRITERS = 4  # threads for one video, at most: each holds a clip's frames


class Kept(NamedTuple):
    start: float
    end: float
    pictures: list[Picture]
    features: np.ndarray | None = None


def written(
    project: Project, source: SourceVideo, rate: float, pieces: Iterable[Kept | Dropped]
) -> Iterator[Clip | Dropped]:
    """The pieces in order, each clip once it is on disk. Clips are encoded while the next ones are chosen."""

    def write(piece: Kept | Dropped) -> Clip | Dropped:
        if isinstance(piece, Dropped):
            return piece
        file = clip_path(project, source, piece.start)
        write_video(file, piece.pictures, rate, len(piece.pictures))
        return Clip(piece.start, piece.end, file, signature(piece.pictures, rate), piece.features)

    return ordered_map(write, pieces, WRITERS)
