"""The job behind `stair flow`: flow for many videos in a folder of the user's, resumable.

Beside the outputs, a hidden folder notes for each one the video and the settings that it came from. So a second
run knows what is finished, and never takes other flow, or a file of the user's, for its own.
"""

import hashlib
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from flow.files.formats import FORMATS
from flow.spec import FlowSpec
from stair_core.errors import StairError
from stair_core.files import PARTIAL_SUFFIX, write_file
from stair_core.listing import find_videos
from stair_core.parallel.pool import report_progress
from stair_core.streams import Pixels, stream_fields

NOTES = ".stair-flow"
VERSION = 1
PREVIEWS = {"image": ".flow.png", "video": ".flow.mp4"}
PROGRESS_FRAMES = 256  # a shorter video only counts once it is done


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
            names.setdefault(video, video.relative_to(given).with_suffix(""))
    sharing = defaultdict(list)
    for video, name in names.items():
        sharing[name].append(video)
    folders = {parent for name in sharing for parent in name.parents}
    for name, videos in sharing.items():
        if len(videos) > 1 or name in folders or name.name in ("", ".."):
            root = os.path.commonpath([video.parents[max(len(name.parts), 1) - 1] for video in videos])
            names.update({video: video.relative_to(root) for video in videos})
    return names


@dataclass(frozen=True)
class Export:
    """Called with a video and a GPU, it makes what that video still lacks."""

    out: Path
    names: dict[Path, Path]
    spec: FlowSpec
    format: str = "pack"
    previews: tuple[str, ...] = ()

    def output(self, video: Path) -> Path:
        return self._path(video, FORMATS[self.format].suffix)

    def is_done(self, video: Path) -> bool:
        """Raises StairError if something else is where this video's flow would go."""
        return self._has_flow(video) and not self._missing_previews(video)

    def __call__(self, video: Path, gpu: int | None) -> None:
        (self.out / NOTES).mkdir(parents=True, exist_ok=True)
        with FileLock(self._note(video).with_suffix(".lock")):  # against another run on the same folder
            if not self._has_flow(video):
                self._write_flow(video, gpu)
            for kind in self._missing_previews(video):
                from flow.files.previews import write_movie, write_sheet

                write = write_sheet if kind == "image" else write_movie
                write(self._path(video, PREVIEWS[kind]), video, self.output(video), self.spec)

    def _path(self, video: Path, suffix: str) -> Path:
        return self.out / f"{self.names[video]}{suffix}"

    def _note(self, video: Path) -> Path:
        digest = hashlib.blake2b(os.fsencode(self.output(video).relative_to(self.out)), digest_size=16)
        return self.out / NOTES / f"{digest.hexdigest()}.json"

    def _origin(self, video: Path) -> dict[str, Any]:
        try:
            status = video.stat()
        except OSError as error:
            raise StairError(f"{video} cannot be read: {error.strerror}.") from None
        made = {"version": VERSION, "format": self.format, **stream_fields(self.spec)}
        del made["method"]  # a name for the settings
        return {"video": str(video), "state": [status.st_size, status.st_mtime_ns], "made": made}

    def _has_flow(self, video: Path) -> bool:
        output = self.output(video)
        if not output.exists():
            return False
        way_out = "Remove it, or choose another --out."
        try:
            noted = json.loads(self._note(video).read_bytes())
            source, state, made = noted["video"], noted["state"], noted["made"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise StairError(f"{output} exists, and `stair flow` did not make it there. {way_out}") from None
        origin = self._origin(video)
        if made != origin["made"]:
            raise StairError(f"{output} was made with another method, format or setting. {way_out}")
        if state != origin["state"] and source != origin["video"]:
            raise StairError(f"{output} is the flow of {source}, not of {video}. {way_out}")
        return bool(state == origin["state"])

    def _missing_previews(self, video: Path) -> list[str]:
        return [kind for kind in self.previews if not self._path(video, PREVIEWS[kind]).exists()]

    def _write_flow(self, video: Path, gpu: int | None) -> None:
        from stair_core.video import read_frames

        origin, output = self._origin(video), self.output(video)
        scratch = self._note(video).with_suffix(PARTIAL_SUFFIX)
        shutil.rmtree(scratch, ignore_errors=True)  # a killed run's
        scratch.mkdir()
        try:
            with closing(read_frames(video, self.spec.frames)) as frames:
                FORMATS[self.format].write(scratch / "new", self._reporting(video, frames), self.spec, gpu)
            if output.exists():  # from before the video changed
                output.rename(scratch / "old")
            if self._note(video).exists():
                for suffix in PREVIEWS.values():
                    self._path(video, suffix).unlink(missing_ok=True)
            # The note goes first, so that no moment has an output without one.
            write_file(self._note(video), json.dumps(origin).encode())
            output.parent.mkdir(parents=True, exist_ok=True)
            (scratch / "new").rename(output)
        except OSError as error:
            error.filename = error.filename or str(output)
            raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _reporting(self, video: Path, frames: Iterator[Pixels]) -> Iterator[Pixels]:
        from stair_core.video import probe

        expected = 0.0
        for index, frame in enumerate(frames):
            if index == PROGRESS_FRAMES:
                info = probe(video)
                expected = (info.seconds or 0) * min(info.fps, self.spec.frames.max_fps or info.fps)
            if expected:
                report_progress(index / expected)
            yield frame
