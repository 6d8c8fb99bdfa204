"""The names of an export's files, and the text of its lists and records."""

import csv
import io
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection, Row

from stair.building.clips import source_path
from stair.building.labelling.classes import class_names
from stair_core.text import csv_text

FILES = ("actionlist.csv", "videolist_train.txt", "videolist_val.txt", "groups.txt", "clips.csv", "votes.csv")
# What a file system, a list or a spreadsheet would take for something other than a name.
UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f/\\:*?"<>|,;]|[^\S ]|^[.=+@ -]|[. ]$')
MAX_FOLDER_LENGTH = 60  # characters, of up to four bytes each


def folder_names(names: Iterable[str]) -> list[str]:
    """The classes' own names where they can be folders. They differ on a disk that ignores case, too."""
    folders, taken = [], set(FILES)
    for name in names:
        folder = stem = UNSAFE.sub("_", unicodedata.normalize("NFC", name)[:MAX_FOLDER_LENGTH])
        number = 1
        while folder.casefold() in taken:
            number += 1
            folder = f"{stem}_{number}"
        taken.add(folder.casefold())
        folders.append(folder)
    return folders


class Tables:
    """Of the accepted `clips`. Classes that have none are left out, so that the rest can be trained on."""

    def __init__(self, db: Connection, clips: list[Row], groups: dict[int, int], val: set[int]) -> None:
        self.db, self.clips, self.groups, self.val = db, clips, groups, val
        self.names = class_names(db)
        self.folders = dict(zip(self.names, folder_names(self.names.values()), strict=True))
        self.action_ids = {label: f"a{number:03d}" for number, label in enumerate(self.names, 1)}
        used = {clip["label"] for clip in clips}
        self.rows = {label: row for row, label in enumerate(filter(used.__contains__, self.names), 1)}
        self.videos = {clip["id"]: self._video(clip) for clip in clips}

    def _video(self, clip: Row) -> str:
        letter = "X" if clip["source"] else "C"  # in STAIR's names, C is for the crowd's own footage
        return f"{self.folders[clip['label']]}/{self.action_ids[clip['label']]}-{clip['id']:04d}{letter}.mp4"

    def contents(self) -> dict[str, bytes]:
        actions = ((self.action_ids[label], self.folders[label], self.names[label]) for label in self.rows)
        train, val = (
            _list((self.videos[c["id"]], self.rows[c["label"]]) for c in self.clips if (c["id"] in self.val) == side)
            for side in (False, True)
        )
        groups = _list((video, self.groups[clip]) for clip, video in self.videos.items())
        texts = (_csv(("Action ID", "Category", "Name"), actions), train, val, groups, self._origins(), self._votes())
        return dict(zip(FILES, texts, strict=True))

    def _origins(self) -> bytes:
        """Sources are named from the folder that holds them all, and people by number: an export may be published."""
        paths = {clip["path"]: source_path(clip["path"]) for clip in self.clips if clip["path"]}
        home = Path(os.path.commonpath([path.parent for path in paths.values()] or [Path()]))
        sources = {stored: path.relative_to(home).as_posix() for stored, path in paths.items()}
        rows = (
            (
                self.videos[clip["id"]],
                self.names[clip["label"]],
                "val" if clip["id"] in self.val else "train",
                sources.get(clip["path"]),
                round(clip["start"], 3),
                round(clip["end"], 3),
                clip["filmed_by"],
            )
            for clip in self.clips
        )
        return _csv(("video", "label", "part", "source", "start", "end", "filmed_by"), rows)

    def _votes(self) -> bytes:
        rows = (
            (
                self.videos[vote["clip"]],
                vote["person"],
                vote["kind"],
                self.names.get(json.loads(vote["offered"])[0]) if vote["kind"] == "check" else None,
                self.names.get(vote["label"]),
                datetime.fromtimestamp(vote["time"], UTC).isoformat(timespec="seconds"),
            )
            for vote in self.db.execute("SELECT * FROM votes ORDER BY clip, id")
            if vote["clip"] in self.videos
        )
        return _csv(("video", "person", "task", "checked", "chose", "time"), rows)


def _list(entries: Iterable[tuple[str, int]]) -> bytes:
    return "".join(f"{video} {number}\n" for video, number in entries).encode()


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([csv_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")  # for Excel
