"""A survey in words."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator

from stair.analysis.check.survey import Survey

TITLES = {"stair": "STAIR Actions layout", "ucf101": "UCF101 layout", "hmdb51": "HMDB51 layout"}
ROW = "{:<12}{:>9}{:>9}{:>12}{:>10}   {}"


def describe(survey: Survey) -> Iterator[str]:
    """The long lists come first, so that the summary stays on the screen."""
    dataset = survey.dataset
    yield from (f"missing: {dataset.root / video}" for video in survey.missing)
    yield from (f"unreadable: {cause}" for cause in survey.unreadable.values())
    yield from (f"leak: {video} {how}" for video, how in survey.leaks.items())
    if survey.missing or survey.unreadable or survey.leaks:
        yield ""
    layout = "your own lists" if dataset.name == "lists" else "class folders"
    if dataset.name in TITLES:
        layout = f"{TITLES[dataset.name]}, {dataset.version} lists, split {dataset.split}"
    yield f"{dataset.root}: {layout}, {len(dataset.classes)} classes"
    if dataset.note:
        yield dataset.note
    yield ""
    yield from _counts(survey)
    yield ""
    yield from _formats(survey)
    if not survey.trainable:
        yield "Fewer than two classes have usable training videos, so nothing can be trained."
    if survey.leaks:
        yield f"Leaks: {len(survey.leaks):,} validation videos are tied to training ones, so scores will be too high."
    else:
        yield "Leaks: none found by name, known recording or person, or identical content."
    if dataset.name == "stair" and dataset.version != "custom":
        yield "The lists do not show it, but most validation clips from YouTube share a source with a training clip."
    if survey.quick:
        yield "Only first frames were decoded. Without --quick, videos that are cut off are found too."


def _counts(survey: Survey) -> Iterator[str]:
    parts = {"training": survey.dataset.train, "validation": survey.dataset.val}
    yield ROW.format("", "listed", "missing", "unreadable", "usable", "per class")
    for name, videos in parts.items():
        counts = survey.per_class(videos)
        unreadable = sum(video.id in survey.unreadable for video in videos)
        numbers = (len(videos), len(videos) - unreadable - sum(counts), unreadable, sum(counts))
        yield ROW.format(name, *(f"{number:,}" for number in numbers), f"{min(counts):,} to {max(counts):,}")
    for name, videos in parts.items():
        if empty := survey.empty_classes(videos):
            yield f"Classes with no usable {name} video ({len(empty)}): {', '.join(empty)}"


def _formats(survey: Survey) -> Iterator[str]:
    infos = survey.readable.values()
    if seconds := [info.seconds for info in infos if info.seconds]:
        spread = f"{min(seconds):.1f} to {max(seconds):.1f} s, median {statistics.median(seconds):.1f} s"
        yield f"Durations: {spread}; {duration(sum(seconds))} in all"
    if infos:
        yield f"Sizes: {_commonest(f'{info.width}x{info.height}' for info in infos)}"
        yield f"Frames/s: {_commonest(f'{info.fps:.4g}' for info in infos)}"


def _commonest(values: Iterable[str], shown: int = 4) -> str:
    counts = Counter(values)
    text = ", ".join(f"{value} ({count:,})" for value, count in counts.most_common(shown))
    return text + (f" and {len(counts) - shown:,} more" if len(counts) > shown else "")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"
