"""What the owner of a project decides."""

from sqlite3 import Connection
from typing import Annotated

import msgspec
from msgspec import Meta

GUIDELINES = """Watch the whole clip, then choose the label that says what a person in it is doing.

If several labels fit, choose the action that takes most of the clip. If none fits, or you cannot tell, choose \
"Not applicable". A clip counts even if it shows only part of a body.

When you film, show the one action from start to end. Everyone in view must have agreed to be filmed."""


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    guidelines: Annotated[str, Meta(max_length=20_000)] = GUIDELINES
    labels_per_worker: Annotated[int, Meta(ge=1, le=10)] = 10  # paper
    checks: Annotated[int, Meta(ge=0, le=9)] = 3  # paper
    pass_percent: Annotated[int, Meta(ge=1, le=100)] = 80  # ours
    attempts: Annotated[int, Meta(ge=1, le=100)] = 3  # ours

    @classmethod
    def read(cls, db: Connection) -> "Settings":
        row = db.execute("SELECT json FROM settings").fetchone()
        return msgspec.json.decode(row["json"], type=cls) if row else cls()

    def write(self, db: Connection) -> None:
        db.execute("REPLACE INTO settings VALUES (1, ?)", (msgspec.json.encode(self).decode(),))
