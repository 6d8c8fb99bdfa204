"""Setting a share of each class aside, in whole groups.

Groups are taken in the order of a hash of their names. So no seed is involved, and a new video moves few others.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from stair_core.datasets.dataset import Video, digest

VALIDATION_SHARE = 0.2


def choose_groups(videos: Sequence[Video], share: float) -> set[str]:
    """Groups with about `share` of each class: some of it where its groups allow that, and never all."""
    totals = Counter(video.label for video in videos)
    groups: dict[str, dict[int, int]] = defaultdict(dict)  # each one's number of videos by label
    for video in videos:
        counts = groups[video.group]
        counts[video.label] = counts.get(video.label, 0) + 1
    taken = dict.fromkeys(totals, 0)
    chosen: set[str] = set()

    def cost(group: str) -> float:
        """By how much the group would raise the sum of squared distances of the classes' shares from `share`."""
        change = 0.0
        for label, count in groups[group].items():
            if taken[label] + count == totals[label]:
                return float("inf")
            step = count / totals[label]
            change += step * (step + 2 * (taken[label] / totals[label] - share))
        return change

    def take(group: str) -> None:
        chosen.add(group)
        for label, count in groups[group].items():
            taken[label] += count

    order = sorted(groups, key=lambda group: digest([group]))
    for group in order:
        if cost(group) < 0:
            take(group)
    for label in sorted(totals):
        if not taken[label]:
            best = min((group for group in order if label in groups[group]), key=cost)
            if cost(best) < float("inf"):
                take(best)
    return chosen


def hold_out(videos: Sequence[Video], share: float) -> frozenset[str]:
    if not share:
        return frozenset()
    groups = choose_groups(videos, share)
    held = [video for video in videos if video.group in groups]
    # The SVM must see every class, even one that has a single group.
    covered = {video.label for video in held}
    singly = [Video(video.id, video.label, video.id) for video in videos if video.label not in covered]
    return frozenset(video.id for video in held) | choose_groups(singly, share)
