"""Setting a share of each class aside, in whole groups.

Groups are taken in the order of a hash of their names. So no seed is involved, and a new video moves few others.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from stair_core.datasets.dataset import Dataset, Video, digest
from stair_core.errors import StairError
from stair_core.listing import IMAGE_SUFFIXES, video_stem

VALIDATION_SHARE = 0.2


def choose_groups(videos: Sequence[Video], share: float, fixed: Mapping[str, bool] = {}) -> set[str]:
    """Groups with about `share` of each class: some of it where its groups allow that, and never all.

    `fixed` names groups that are known to be chosen, or not.
    """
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

    for group in filter(fixed.get, groups):
        take(group)
    order = sorted(groups.keys() - fixed.keys(), key=lambda group: digest([group]))
    for group in order:
        if cost(group) < 0:
            take(group)
    for label in sorted(totals):
        if not taken[label]:
            best = min((group for group in order if label in groups[group]), key=cost, default=None)
            if best is not None and cost(best) < float("inf"):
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


def split_off(dataset: Dataset) -> Dataset:
    """Set validation videos aside from the training ones, and say how in the note."""
    chosen = choose_groups(dataset.train, VALIDATION_SHARE)
    train = tuple(video for video in dataset.train if video.group not in chosen)
    val = tuple(video for video in dataset.train if video.group in chosen)
    if not val:
        raise StairError(
            f"{dataset.root} cannot be split: no class has two recordings or people that can be parted. Add videos, "
            "make train/ and val/ folders, give --val-list, or pass --group-pattern '.*' to treat every file as a "
            "recording of its own."
        )
    dataset = replace(dataset, train=train, val=val)
    return replace(dataset, note=f"{_describe(dataset)} {dataset.note}".strip())


def _describe(dataset: Dataset) -> str:
    train, val = dataset.train, dataset.val
    total = len(train) + len(val)
    lacking, unit = ("validation list", "clips") if dataset.name == "lists" else ("val/ folder", "files")
    note = f"There is no {lacking}, so {len(val):,} of the {total:,} {unit} were set aside for validation."
    # A file that names no group has its own name for one, or that of a copy.
    stems = {
        v.id.rpartition(".")[0] if v.id.lower().endswith(IMAGE_SUFFIXES) else video_stem(v.id) for v in train + val
    }
    single = sum(video.group in stems for video in train + val)
    if single < total:
        note += " Each recording or person stays on one side."
        if groups := sorted({video.group for video in val} - stems):
            more = f" and {len(groups) - 5:,} more" if groups[5:] else ""
            note += f" Validation has {', '.join(groups[:5])}{more}."
    if single:
        note += (
            f" {single:,} files name no recording or person and were split one by one. If some share one, "
            "the score will be too high: put those in a subfolder, or pass --group-pattern."
        )
    if absent := sorted({video.label for video in train} - {video.label for video in val}):
        note += f" Too few recordings to validate: {', '.join(dataset.classes[label] for label in absent)}."
    return note
