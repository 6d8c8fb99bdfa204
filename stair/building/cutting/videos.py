"""Cutting videos into a project."""

import functools
import math
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock

from stair.building.clips import Clip, add_source, clip_path, store
from stair.building.cutting.choosing import choose
from stair.building.cutting.copies import Originals
from stair.building.cutting.judge import Weights, load_judge
from stair.building.cutting.reel import Reel
from stair.building.cutting.shots import find_shots
from stair.building.cutting.storing import written
from stair.building.project import Project
from stair_core import nn
from stair_core.content import content_id
from stair_core.errors import StairError
from stair_core.files import PARTIAL_SUFFIX
from stair_core.parallel.devices import Resources
from stair_core.parallel.pool import cores_for_video, report_progress, run_jobs
from stair_core.video import find_videos, probe

LEAD_IN = 5  # seconds that are read again on resuming, to see a fade that was about to begin

_loading = threading.Lock()


@dataclass(frozen=True)
class Outcome:
    cut: int
    known: int  # videos that were cut before, or named twice
    failed: int
    # Of the whole project:
    clips: int
    copies: int
    dropped: dict[str, float]  # seconds for each reason


def cut_videos(inputs: Iterable[Path], root: Path, weights: Weights, resources: Resources) -> Outcome:
    """Cut the files, and those in the folders, from where an earlier call left each. Failures are named and skipped."""
    videos = _list_videos(inputs, root)
    with Project(root, create=True) as project, _alone(project):
        finished = {identity for (identity,) in project.rows("SELECT identity FROM sources WHERE finished")}
        waiting: dict[str, Path] = {}
        for video in videos:
            try:
                identity = content_id(video)
            except OSError:
                identity = str(video)  # the worker names the cause
            if identity in finished:
                add_source(project, video, identity, 0)  # it may have moved
            else:
                waiting.setdefault(identity, video)
        if waiting:
            weights.fetch()
        failures = run_jobs(
            functools.partial(_cut, project.root, weights), list(waiting.values()), resources, "Cutting"
        )
        ((clips, copies),) = project.rows("SELECT count(*), count(copy_of) FROM clips")
        dropped = dict(map(tuple, project.rows("SELECT reason, sum(end - start) FROM dropped GROUP BY reason")))
    return Outcome(len(waiting) - len(failures), len(videos) - len(waiting), len(failures), clips, copies, dropped)


def _list_videos(inputs: Iterable[Path], root: Path) -> list[Path]:
    videos = []
    for path in inputs:
        found = find_videos(path) if path.is_dir() else [path]
        # The project may lie in the folder of recordings.
        found = [video for video in found if not video.resolve().is_relative_to(root.resolve())]
        if not found:
            raise StairError(f"{path} holds no video outside the project {root}. Name your recordings or their folder.")
        videos += found
    return videos


@contextmanager
def _alone(project: Project) -> Iterator[None]:
    try:
        held = filelock.FileLock(project.root / ".cut.lock").acquire(timeout=2)
    except filelock.Timeout:
        raise StairError(f"another `stair dataset cut` is using {project.root}. Wait for it to end.") from None
    with held:
        yield


def _cut(root: Path, weights: Weights, path: Path, gpu: int | None) -> None:
    info = probe(path)
    with Project(root) as project:
        source = add_source(project, path, content_id(path), info.seconds or 0)
        position = max(source.position, info.start)
        span = (position - LEAD_IN, math.inf) if position > LEAD_IN else None
        shots, reel, originals = find_shots(path, span), Reel(path, info, span), Originals(project)
        with _loading:  # while the first frames are decoded
            judge = load_judge(weights, gpu)
        for leftover in clip_path(project, source, 0).parent.glob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        nn.set_threads(cores_for_video())
        for piece in written(project, source, reel.rate, choose(shots, reel, judge, position)):
            position = piece.end
            with filelock.FileLock(root / ".copies.lock"):  # or two copies that are cut at once could miss each other
                store(project, source, [originals.marked(piece) if isinstance(piece, Clip) else piece], position)
            report_progress(position / (info.seconds or math.inf))
            nn.set_threads(cores_for_video())  # the cores of videos that are finished
        store(project, source, [], position, finished=True)
