"""Finding the videos or images in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

VIDEO_SUFFIXES = (
    *(".3g2", ".3gp", ".asf", ".avi", ".divx", ".dv", ".flv", ".m2ts", ".m2v", ".m4v", ".mkv", ".mov", ".mp4"),
    *(".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".qt", ".ts", ".vob", ".webm", ".wmv", ".y4m"),
)
IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp")

# What archivers, Windows, file servers and fsck leave among a user's files.
_JUNK = frozenset({"__MACOSX", "__pycache__", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "lost+found"})


def visible_entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """A folder's entries by name, without hidden files and other junk."""
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith(".") and entry.name not in _JUNK]
    return sorted(visible, key=lambda entry: entry.name)


def walk(folder: str | Path, suffixes: tuple[str, ...], _above: tuple[str, ...] = ()) -> Iterator[str]:
    """Sorted POSIX paths, relative to `folder`, of the files with these suffixes. Links are followed, but no loop."""
    real = os.path.realpath(folder)
    if real in _above:
        return
    for entry in visible_entries(folder):
        if entry.is_dir():
            yield from (f"{entry.name}/{below}" for below in walk(entry.path, suffixes, (*_above, real)))
        elif entry.name.lower().endswith(suffixes):
            yield entry.name


def find_videos(folder: Path) -> list[Path]:
    return [folder / name for name in walk(folder, VIDEO_SUFFIXES)]
