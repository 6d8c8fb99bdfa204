"""Finding the videos or images in a folder."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from stair_core.numbered import numbered_frames

FIRST_VIDEO_SUFFIXES = (  # those that version 0.1.0 knew
    *(".3g2", ".3gp", ".asf", ".avi", ".divx", ".dv", ".flv", ".m2ts", ".m2v", ".m4v", ".mkv", ".mov", ".mp4"),
    *(".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".qt", ".ts", ".vob", ".webm", ".wmv", ".y4m"),
)
VIDEO_SUFFIXES = (
    *FIRST_VIDEO_SUFFIXES,
    *(".264", ".265", ".amv", ".apng", ".dav", ".f4v", ".gif", ".h264", ".h265", ".hevc", ".ivf", ".m1v", ".m2t"),
    *(".mj2", ".mjpeg", ".mjpg", ".mpe", ".mpv", ".nut", ".obu", ".ogm", ".rm", ".rmvb", ".tod", ".wtv"),
)
IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp")

# What archivers, Windows, file servers and fsck leave among a user's files.
_JUNK = frozenset(
    {"__MACOSX", "__pycache__", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "lost+found"}
    | {"Thumbs.db", "desktop.ini"}
)


def list_folder(folder: str | Path) -> dict[str, bool]:
    """A folder's names in order, without hidden files and other junk, and whether each is a folder."""
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith(".") and entry.name not in _JUNK]
    # Unlike DirEntry.is_dir, isdir does not raise for a link that leads to itself.
    return dict(sorted((e.name, os.path.isdir(e) if e.is_symlink() else e.is_dir()) for e in visible))  # noqa: PTH112


def subfolders(folder: str | Path) -> list[str]:
    return [name for name, is_folder in list_folder(folder).items() if is_folder]


def video_stem(name: str) -> str:
    """A name less its extension, if that is a video's. A folder of frames may have a dot in its name."""
    return name.rpartition(".")[0] if name.lower().endswith(VIDEO_SUFFIXES) else name


def walk(folder: str | Path, suffixes: tuple[str, ...], passed_over: Counter[str] | None = None) -> Iterator[str]:
    """Sorted POSIX paths, relative to `folder`, of the files with these suffixes. Links are followed, but no loop.

    Among videos, a folder of numbered frames is one too: "." if it is `folder` itself. Other files are counted in
    `passed_over`, by extension.
    """
    return _walk(os.fspath(folder), "", suffixes, Counter() if passed_over is None else passed_over, ())


def _walk(
    folder: str, prefix: str, suffixes: tuple[str, ...], passed_over: Counter[str], above: tuple[str, ...]
) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above:
        return
    entries = list_folder(folder)
    wanted = {name for name, is_folder in entries.items() if not is_folder and name.lower().endswith(suffixes)}
    if suffixes == VIDEO_SUFFIXES and not wanted and not any(entries.values()) and len(numbered_frames(entries)) > 1:
        yield prefix.removesuffix("/") or "."
        return
    for name, is_folder in entries.items():
        if is_folder:
            yield from _walk(f"{folder}/{name}", f"{prefix}{name}/", suffixes, passed_over, (*above, real))
        elif name in wanted:
            yield prefix + name
        else:
            passed_over[Path(name).suffix.lower()] += 1


def find_videos(folder: Path) -> list[Path]:
    return [folder / name for name in walk(folder, VIDEO_SUFFIXES)]
