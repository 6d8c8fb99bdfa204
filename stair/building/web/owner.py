"""What only the owner can ask for."""

from sqlite3 import Connection, Row
from typing import Annotated

import msgspec
from flask import Blueprint, Response, abort, g, request
from msgspec import Meta, Struct

from stair.building import progress
from stair.building.clips import SHORTEST_RESTORED, dropped_stretch, source_path
from stair.building.labelling import exam, filming, people, votes
from stair.building.labelling.classes import describe_class
from stair.building.labelling.settings import Settings
from stair.building.web.context import Id, body, project, send_video
from stair.results.class_names import MAX_NAME_LENGTH
from stair_core.text import printable

api = Blueprint("owner", __name__, url_prefix="/api/owner")

PAGE = 24
FILTERS = {
    "all": "1",
    "disputed": "disputed",
    "test": "in_test",
    "open": "state IN ('new', 'open')",
    **{state: f"state = '{state}'" for state in ("checking", "accepted", "rejected", "none")},
}
Name = Annotated[str, Meta(max_length=MAX_NAME_LENGTH, pattern=r"\S")]


class Class(Struct):
    name: Name
    description: Annotated[str, Meta(max_length=2000)]


class Request(Struct):
    label: Id
    person: Id | None
    wanted: Annotated[int, Meta(ge=1, le=100_000)]


@api.before_request
def only_the_owner() -> None:
    if g.person["id"] != people.OWNER:
        abort(403, "Only the project's owner can do that.")


@api.get("/progress")
def overview() -> dict:
    with project().snapshot() as db:
        done = progress.progress(db)
        return vars(done) | {"workers": people.active_workers(db), "checks_needed": Settings.read(db).checks}


@api.get("/settings")
def settings() -> dict:
    with project().transaction() as db:
        return msgspec.to_builtins(Settings.read(db))


@api.post("/settings")
def change_settings() -> dict:
    changed = body(Settings)
    with project().transaction() as db:
        votes.change_settings(db, changed)
    return {}


@api.post("/classes/<int:number>")
def change_class(number: int) -> dict:
    changed = body(Class)
    with project().transaction() as db:
        describe_class(db, number, changed.name.strip(), changed.description)
    return {}


@api.get("/people")
def team() -> dict:
    with project().snapshot() as db:
        requests = list(map(dict, filming.all_requests(db)))
        return {"people": progress.people(db), "requests": requests, "attempts": Settings.read(db).attempts}


@api.post("/people")
def invite() -> dict:
    name = body(Name)
    with project().transaction() as db:
        return {"id": people.invite(db, name.strip())}


@api.post("/people/<int:person>/<any(remove, renew, retry):action>")
def change_person(person: int, action: str) -> dict:
    with project().transaction() as db:
        {"remove": people.remove, "renew": people.renew_link, "retry": people.allow_retry}[action](db, person)
        return dict(db.execute("SELECT secret FROM people WHERE id = ?", (person,)).fetchone() or abort(404))


@api.post("/requests")
def ask_for_films() -> dict:
    asked = body(Request)
    with project().transaction() as db:
        db.execute("INSERT INTO requests VALUES (NULL, ?, ?, ?)", (asked.label, asked.person, asked.wanted))
    return {}


@api.post("/requests/<int:number>/withdraw")
def withdraw(number: int) -> dict:
    with project().transaction() as db:
        db.execute("DELETE FROM requests WHERE id = ?", (number,))
    return {}


@api.get("/clips/<choice>/after/<int:last>")
def clips(choice: str, last: int) -> dict:
    """The next page of the clips that pass a filter, and have the label of `?label=` if there is one."""
    condition = f"{FILTERS.get(choice) or abort(404)} AND (:label IS NULL OR CAST(label AS TEXT) = :label)"
    values = {"label": request.args.get("label") or None, "last": last}
    with project().snapshot() as db:
        page = db.execute(f"SELECT id FROM clips WHERE {condition} AND id > :last ORDER BY id LIMIT {PAGE}", values)
        (total,) = db.execute(f"SELECT count(*) FROM clips WHERE {condition}", values).fetchone()
        return {"items": [_clip(db, clip) for (clip,) in page], "total": total}


@api.post("/clips/<int:clip>/settle")
def settle(clip: int) -> dict:
    label = body(Id | None)  # type: ignore[arg-type]
    with project().transaction() as db:
        votes.settle(db, clip, label)
        return _clip(db, clip)


@api.post("/clips/<int:clip>/test")
def use_in_test(clip: int) -> dict:
    used = body(bool)
    with project().transaction() as db:
        exam.use_clip(db, clip, used)
        return _clip(db, clip)


def _clip(db: Connection, clip: int) -> dict:
    query = """SELECT clips.id, path, start, end, copy_of, in_test, state, label, disputed
               FROM clips LEFT JOIN sources ON sources.id = source WHERE clips.id = ?"""
    row = _with_source_name(db.execute(query, (clip,)).fetchone())
    query = "SELECT name, kind, label FROM votes JOIN people ON people.id = person WHERE clip = ? ORDER BY votes.id"
    return row | {"votes": list(map(dict, db.execute(query, (clip,))))}


def _with_source_name(row: Row) -> dict:
    fields = dict(row)
    path = fields.pop("path")
    return fields | {"source": path and printable(source_path(path).name)}


@api.get("/dropped/after/<int:last>")
def dropped(last: int) -> dict:
    """The next page of the dropped stretches, of the reason `?reason=` if there is one."""
    rest = "FROM dropped JOIN sources ON sources.id = source WHERE (:reason IS NULL OR reason = :reason)"
    values = {"reason": request.args.get("reason") or None, "last": last}
    with project().snapshot() as db:
        page = db.execute(
            f"SELECT dropped.id, path, start, end, reason {rest} AND dropped.id > :last ORDER BY 1 LIMIT {PAGE}", values
        )
        (total,) = db.execute(f"SELECT count(*) {rest}", values).fetchone()
        items = [
            _with_source_name(row) | {"restorable": row["end"] - row["start"] >= SHORTEST_RESTORED} for row in page
        ]
        return {"items": items, "total": total}


@api.get("/dropped/<int:number>")
def preview_dropped(number: int) -> Response:
    from stair.building.cutting.dropped import preview

    source, stretch = dropped_stretch(project(), number)
    path = project().root / "previews" / f"{number}-{round(stretch.end * 1000)}.mp4"  # a stretch grows while it is cut
    if not path.exists():
        preview(source, stretch, path)
    return send_video(path)


@api.get("/dropped/<int:number>/still")
def still_of_dropped(number: int) -> Response:
    from stair.building.cutting.dropped import still

    return Response(still(*dropped_stretch(project(), number)), mimetype="image/jpeg")


@api.post("/dropped/<int:number>")
def take_back(number: int) -> dict:
    from stair.building.cutting.dropped import restore

    return {"clips": len(restore(project(), number))}
