"""Taking the census of some datasets, and writing its files."""

import functools
from collections.abc import Sequence
from pathlib import Path

from stair.analysis.census.figures import figure3, figure4, figure5
from stair.analysis.census.findings import CAUTION, PAPER, PUBLISHED, SHOWS, Census, Subject
from stair.analysis.census.looking import Weights, look_at
from stair.figures.style import render
from stair.models.siglip import Features
from stair.tables.table import Column, Row, Table
from stair_core.console import say
from stair_core.content import content_id
from stair_core.datasets import locate, open_dataset
from stair_core.datasets.dataset import digest, refuse_inside
from stair_core.errors import StairError
from stair_core.files import Outputs
from stair_core.parallel.devices import Resources
from stair_core.parallel.pool import run_jobs
from stair_core.video import find_videos

FILES = ("videos.csv", "shares.csv", "figure3.png", "figure4.png", "figure5.png")


def take_census(
    folders: Sequence[Path], out: Path, sample: int | None, weights: Weights, resources: Resources
) -> tuple[Table, int]:
    """Write FILES into `out`. Returns the shares, and the number of videos that could not be read."""
    outputs = Outputs(out)
    outputs.check(*(out / name for name in FILES))
    for folder in folders:
        refuse_inside(folder.resolve(), out)
    datasets = {folder: _sampled(_subjects(folder), sample) for folder in folders}
    waiting = [subject for subjects in datasets.values() for subject in subjects if not subject.finding()]
    failures = waiting and run_jobs(functools.partial(_look, weights, weights.prompts()), waiting, resources, "Census")

    names = [folder.resolve().name for folder in datasets]
    censuses = []
    for name, (folder, subjects) in zip(names, datasets.items(), strict=True):
        if not (findings := {subject: finding for subject in subjects if (finding := subject.finding())}):
            raise StairError(f"{folder} has no video that can be read. Name a dataset, or a folder of videos.")
        censuses.append(Census(name if names.count(name) == 1 else str(folder), findings))
    shares = _shares(censuses)
    pictures = [render(draw(censuses), "png") for draw in (figure3, figure4, figure5)]
    for name, content in zip(FILES, [_videos(censuses).csv_bytes(), shares.csv_bytes(), *pictures], strict=True):
        outputs.write(out / name, content)
    return shares, len(failures)


def _subjects(folder: Path) -> list[Subject]:
    try:
        dataset = open_dataset(folder, whole=True)
    except StairError:
        videos = find_videos(folder)
        if not any(video.parent == folder for video in videos):  # or they are just videos, with no classes
            raise
        return [Subject(video.relative_to(folder).as_posix(), video, None, content_id(video)) for video in videos]
    present = [video for video in dataset.videos if video.file in dataset.contents]
    if missing := len(dataset.videos) - len(present):
        say(f"{missing:,} of the {len(dataset.videos):,} videos listed in {folder} are missing, and are not counted.")
    return [Subject(video.id, *locate(dataset.root, video.id), dataset.contents[video.file]) for video in present]


def _sampled(subjects: list[Subject], count: int | None) -> list[Subject]:
    """By a hash of the names, so that a larger sample holds a smaller one."""
    chosen = set(sorted(subjects, key=lambda subject: digest([subject.id]))[:count])
    return [subject for subject in subjects if subject in chosen]


def _look(weights: Weights, prompts: Features, subject: Subject, gpu: int | None) -> None:
    subject.keep(look_at(subject.path, subject.span, weights, prompts, gpu))


def _videos(censuses: Sequence[Census]) -> Table:
    rows = [Row([subject.id, found.shows, c.name]) for c in censuses for subject, found in c.findings.items()]
    return Table("videos", "What each video shows", [Column("video"), Column("shows"), Column("dataset")], rows)


def _shares(censuses: Sequence[Census]) -> Table:
    columns = [Column("Data"), Column("Videos", ",d"), *(Column(shows, ".1f") for shows in SHOWS)]
    rows = [Row([census.name, len(census.findings), *census.percents()], [CAUTION]) for census in censuses]
    published = Row([PAPER, None, *(PUBLISHED.get(shows, "not available") for shows in SHOWS)])
    return Table("shares", "What the videos show of people (%)", columns, [*rows, published])
