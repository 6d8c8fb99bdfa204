"""The job behind `stair flow`: flow for many videos in a folder of the user's, resumable."""

import dataclasses
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from flow.files.formats import FORMATS
from flow.files.notes import Note, Notes
from flow.spec import FlowSpec, usual_bound
from stair_core.content import content_id, file_state
from stair_core.errors import StairError
from stair_core.files import PARTIAL_SUFFIX, Outputs
from stair_core.listing import find_videos, video_stem
from stair_core.parallel.pool import report_progress
from stair_core.streams import Pixels, Size, stream_fields

VERSION = 1
PREVIEWS = {"image": ".flow.png", "video": ".flow.mp4"}
PROGRESS_FRAMES = 256  # a shorter video only counts once it is done
WAY_OUT = "Remove it, or choose another --out."


def name_videos(inputs: Sequence[Path]) -> dict[Path, Path]:
    """Each video with its output's name: its path within the folder given, without the extension.

    Videos that would clash keep their extension, and as much of their path as tells them apart.
    """
    names: dict[Path, Path] = {}
    for given in (Path(os.path.abspath(path)) for path in inputs):  # noqa: PTH100 (links keep their own names)
        if not given.is_dir():
            names.setdefault(given, Path(given.stem))
            continue
        videos = [video for video in find_videos(given) if not video.name.endswith(PREVIEWS["video"])]
        if not videos:
            raise StairError(f"{given} holds no videos. Name video files, or a folder that has some.")
        for video in videos:
            name = video.relative_to(given.parent if video == given else given)
            names.setdefault(video, name.with_name(video_stem(name.name)))
    sharing = defaultdict(list)
    for video, name in names.items():
        sharing[name].append(video)
    folders = {parent for name in sharing for parent in name.parents}
    for name, videos in sharing.items():
        if len(videos) > 1 or name in folders or name.name in ("", ".."):
            root = os.path.commonpath([video.parents[max(len(name.parts), 1) - 1] for video in videos])
            names.update({video: video.relative_to(root) for video in videos})
    return names


def _other_choice(earlier: dict[str, Any], now: dict[str, Any]) -> str:
    """The first of the options in which two outputs differ."""
    options = {"frames": "short-side or --max-fps", "settings": "method or --set"}
    return next((f"another --{options.get(key, key)}" for key in now if earlier.get(key) != now[key]), "other options")


class Export:
    """Called with a video and a GPU, it makes what that video still lacks.

    With `fit_bound`, each video has the usual bound for its size, and not the spec's.
    """

    def __init__(
        self, out: Path, names: dict[Path, Path], spec: FlowSpec, kind: str, previews: Sequence[str], fit_bound: bool
    ) -> None:
        self.out, self.names, self.kind, self.previews = out, names, kind, previews
        self._spec, self._fit_bound = spec, fit_bound
        self.notes, self._outputs = Notes(out), Outputs(out)

    def output(self, video: Path) -> Path:
        return self._path(video, FORMATS[self.kind].suffix)

    def is_done(self, video: Path) -> bool:
        """Raises StairError if something else is where this video's flow or previews would go."""
        if not os.access(video, os.R_OK):
            return False  # its worker names it, and the others go on
        note = self._current_note(video)
        previews = [self._path(video, PREVIEWS[kind]) for kind in self.previews]
        if not (note and note.is_format_1):  # which kept no record of its previews
            self._outputs.check(*previews)
        return bool(note) and all(path.exists() for path in previews)

    def make_folders(self, videos: Sequence[Path]) -> None:
        """Before any work, so that a folder that cannot be written to is found at once."""
        for folder in sorted({place for video in videos for place in (self.notes.folder, self.output(video).parent)}):
            try:
                folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
            except OSError as error:
                raise StairError(f"{folder} cannot be written to: {error.strerror}. Choose another --out.") from None

    def __call__(self, video: Path, gpu: int | None) -> None:
        with self._claim(video) as scratch:
            if not self._current_note(video):
                self._write_flow(video, scratch, gpu)
            for kind in self.previews:
                if not (path := self._path(video, PREVIEWS[kind])).exists():
                    from flow.files.previews import write_movie, write_sheet

                    write = write_sheet if kind == "image" else write_movie
                    with self._outputs.open(path) as file:
                        write(file, video, self.output(video), self._spec.frames)

    @contextmanager
    def _claim(self, video: Path) -> Iterator[Path]:
        """Keep other runs off this video, and give an empty folder to work in."""
        scratch = self.notes.folder / f"{self.notes.key(self.output(video))}{PARTIAL_SUFFIX}"
        with FileLock(lock := scratch.with_suffix(".lock")):
            shutil.rmtree(scratch, ignore_errors=True)  # a killed run's
            try:
                scratch.mkdir()
                yield scratch
            except OSError as error:
                error.filename = error.filename or str(self.output(video))
                raise
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
                lock.unlink(missing_ok=True)

    def _path(self, video: Path, suffix: str) -> Path:
        return self.out / f"{self.names[video]}{suffix}"

    def _spec_for(self, size: Size) -> FlowSpec:
        return dataclasses.replace(self._spec, bound=usual_bound(size)) if self._fit_bound else self._spec

    def _made(self, size: Size) -> dict[str, Any]:
        made = {"version": VERSION, "format": self.kind, **stream_fields(self._spec_for(size))}
        del made["method"]  # a name for the settings
        return made

    def _current_note(self, video: Path) -> Note | None:
        """None if the flow is yet to be made, and whatever has its place may be replaced."""
        output = self.output(video)
        if not os.path.lexists(output):
            return None
        if not (note := self.notes.get(output)) or not output.exists():
            raise StairError(f"{output} exists, and `stair flow` did not make it there. {WAY_OUT}")
        if note.made != (made := self._made(note.size)):
            raise StairError(
                f"{output} was made with {_other_choice(note.made, made)}. Give the options that it was made with, "
                "remove it, or choose another --out."
            )
        with _reading(video):
            if note.is_format_1:
                if note.state == (video.stat().st_size, video.stat().st_mtime_ns):
                    return note
            elif note.state == file_state(video) or note.content == content_id(video):
                return note
        if note.video != str(video):
            raise StairError(f"{output} is the flow of {note.video}, not of {video}. {WAY_OUT}")
        self._check_untouched(output, note)
        return None

    def _check_untouched(self, output: Path, note: Note) -> None:
        files, patterns = _files(output), FORMATS[self.kind].names
        ours = {output, *(output / name.format(index) for name in patterns for index in range(len(files)))}
        theirs = [path for path, status in files.items() if path not in ours or status.st_mtime_ns > note.written]
        if theirs or note.bytes not in (None, sum(status.st_size for status in files.values())):
            raise StairError(
                f"{note.video} has changed, but its flow cannot be replaced: {min(theirs, default=output)} is not as "
                "`stair flow` wrote it. Move it, or choose another --out."
            )

    def _write_flow(self, video: Path, scratch: Path, gpu: int | None) -> None:
        from stair_core.video import peek_size, read_frames

        output, new = self.output(video), scratch / "new"
        with _reading(video):
            state, content = file_state(video), content_id(video)
        with closing(read_frames(video, self._spec.frames)) as decoded:
            size, frames = peek_size(self._reporting(video, decoded))
            clipped = FORMATS[self.kind].write(new, frames, size, self._spec_for(size), gpu)
        statuses = _files(new).values()
        total, written = sum(status.st_size for status in statuses), max(status.st_mtime_ns for status in statuses)
        self._current_note(video)  # again, for what has appeared meanwhile
        if output.exists():  # from before the video changed
            output.rename(scratch / "old")
        for suffix in PREVIEWS.values():
            if self._outputs.wrote(preview := self._path(video, suffix)):
                preview.unlink()
        # The note goes first, so that no moment has an output without one.
        key = self.notes.key(output)
        self.notes.add(Note(str(video), state, self._made(size), key, content, size, clipped, total, written))
        new.rename(output)

    def _reporting(self, video: Path, frames: Iterator[Pixels]) -> Iterator[Pixels]:
        from stair_core.video import probe

        expected = 0.0
        for index, frame in enumerate(frames):
            if index == PROGRESS_FRAMES:
                info = probe(video)
                expected = (info.seconds or 0) * self._spec.frames.rate(info.fps)
            if expected:
                report_progress(index / expected)
            yield frame


def _files(output: Path) -> dict[Path, os.stat_result]:
    return {path: path.lstat() for path in (output.iterdir() if output.is_dir() else [output])}


@contextmanager
def _reading(video: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StairError(f"{video} cannot be read: {error.strerror}.") from None
