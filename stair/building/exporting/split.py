"""A split that keeps a recording, a filmer's clips and near-copies on one side. The paper's own split did not."""

from sqlite3 import Connection

from scipy.cluster.hierarchy import DisjointSet

from stair_core.datasets.dataset import Video
from stair_core.datasets.splitting import choose_groups
from stair_core.errors import StairError


def find_groups(db: Connection, mix_recordings: bool) -> dict[int, int]:
    """Each clip's group, named by its first clip. Clips that are not exported still tie others together."""
    filmers = dict(map(tuple, db.execute("SELECT clip, person FROM votes WHERE kind = 'film'")))
    clips = db.execute("SELECT id, source, copy_of FROM clips ORDER BY id").fetchall()
    sets, first_of = DisjointSet(clip for clip, _, _ in clips), dict[object, int]()
    for clip, source, copy_of in clips:
        sets.merge(clip, copy_of or clip)
        if not mix_recordings:
            sets.merge(clip, first_of.setdefault((source, filmers.get(clip)), clip))
    return {clip: min_clip for subset in sets.subsets() for min_clip in [min(subset)] for clip in subset}


def choose_validation(
    labels: dict[int, int], groups: dict[int, int], earlier: dict[int, bool], share: float
) -> set[int]:
    """The clips to validate on, among those of `labels`. `earlier` tells of exported clips whether they were such."""
    fixed: dict[str, bool] = {}
    for clip, validated in earlier.items():
        if clip in groups:
            # If a new copy has joined two groups, a model may have been trained on one of them.
            fixed[str(groups[clip])] = validated and fixed.get(str(groups[clip]), True)
    videos = [Video(str(clip), label, str(groups[clip])) for clip, label in labels.items()]
    chosen = choose_groups(videos, share, fixed)
    if not chosen:
        raise StairError(
            "the clips cannot be split: no class has accepted clips from two recordings or filmers that can be parted. "
            "Label more recordings, or pass --mix-recordings, which will make the validation accuracy too high."
        )
    return {int(video.id) for video in videos if video.group in chosen}
