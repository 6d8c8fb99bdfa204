"""Bringing an export up to date with its project."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
from filelock import FileLock

from stair.building.exporting.split import choose_validation, find_groups
from stair.building.exporting.tables import FILES, Tables
from stair.building.project import Project
from stair_core.errors import StairError
from stair_core.files import Outputs, atomic_write, write_file

MANIFEST = ".stair-export.json"

_ACCEPTED = """
    SELECT clips.*, path, (SELECT person FROM votes WHERE clip = clips.id AND kind = 'film') AS filmed_by
    FROM clips LEFT JOIN sources ON sources.id = source WHERE state = 'accepted' ORDER BY clips.id"""


class Manifest(msgspec.Struct):
    """What the next export into a folder must know."""

    project: str
    mix_recordings: bool
    validated: dict[int, bool] = {}  # of every clip that was ever there
    videos: list[Annotated[str, msgspec.Meta(pattern=r"^[^/.][^/]*/a\d+-\d+[CX]\.mp4$")]] = []

    def write(self, out: Path) -> None:
        write_file(out / MANIFEST, msgspec.json.encode(self))


@dataclass(frozen=True)
class Exported:
    train: int
    val: int
    classes: int
    empty: list[str]  # classes with no accepted clip, which are left out
    unvalidated: list[str]
    renamed: list[str]  # the folders that are not called as their classes are


def export(project: Project, out: Path, share: float, mix_recordings: bool = False) -> Exported:
    """What an earlier export put into `out` stays on its side of the split."""
    with FileLock(project.root / ".export.lock"), project.snapshot() as db:
        manifest = _manifest(out, Manifest(db.execute("SELECT identity FROM project").fetchone()[0], mix_recordings))
        outputs = Outputs(out)
        outputs.check(*(out / name for name in FILES))
        clips = db.execute(_ACCEPTED).fetchall()
        if not clips:
            raise StairError(f"{project.root} has no accepted clip yet. Label some with `stair dataset annotate`.")
        labels, groups = {clip["id"]: clip["label"] for clip in clips}, find_groups(db, mix_recordings)
        val = choose_validation(labels, groups, manifest.validated, share)
        tables = Tables(db, clips, groups, val)

        # The manifest names old and new videos until the old are gone, so that a killed export can be run again.
        stale = set(manifest.videos) - set(tables.videos.values())
        manifest.validated |= {clip: clip in val for clip in labels}
        manifest.videos = [*tables.videos.values(), *stale]
        manifest.write(out)
        for clip in clips:
            _place(project.root / clip["file"], out / tables.videos[clip["id"]])
        for name, content in tables.contents().items():
            outputs.write(out / name, content)
        _remove([out / video for video in stale])
        manifest.videos = list(tables.videos.values())
        manifest.write(out)
    validated = {labels[clip] for clip in val}
    empty = [name for label, name in tables.names.items() if label not in tables.rows]
    unvalidated = [tables.names[label] for label in tables.rows if label not in validated]
    renamed = [tables.folders[label] for label in tables.rows if tables.folders[label] != tables.names[label]]
    return Exported(len(clips) - len(val), len(val), len(tables.rows), empty, unvalidated, renamed)


def _manifest(out: Path, new: Manifest) -> Manifest:
    if not (out / MANIFEST).exists():
        if any(out.glob("[!.]*")):
            raise StairError(f"{out} holds other files, and is not an earlier export. Name a new or empty folder.")
        return new
    try:
        earlier = msgspec.json.decode((out / MANIFEST).read_bytes(), type=Manifest)
    except msgspec.DecodeError as error:
        raise StairError(f"{out / MANIFEST} is damaged: {error}. Export to a new folder.") from None
    if earlier.project != new.project:
        raise StairError(f"{out} is the export of another project. Name a new or empty folder.")
    if earlier.mix_recordings != new.mix_recordings:
        how = "with" if earlier.mix_recordings else "without"
        raise StairError(f"{out} was split {how} --mix-recordings. Export it so again, or name a new folder.")
    return earlier


def _place(clip: Path, video: Path) -> None:
    """A clip never changes, and its id is in the video's name. A hard link takes no space, where it can be made."""
    if video.exists():
        return
    video.parent.mkdir(exist_ok=True)
    try:
        video.hardlink_to(clip)
    except OSError:
        with clip.open("rb") as original, atomic_write(video) as copy:
            shutil.copyfileobj(original, copy)


def _remove(videos: list[Path]) -> None:
    for video in videos:
        video.unlink(missing_ok=True)
    for folder in {video.parent for video in videos}:
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
