"""What everyone can ask for. No reply holds another person's vote, or the model's guess."""

from sqlite3 import Connection

from flask import Blueprint, Response, abort, g, request
from msgspec import Struct

from stair.building.labelling import exam, filming, tasks, votes
from stair.building.labelling.people import OWNER
from stair.building.labelling.settings import Settings
from stair.building.web.context import Id, body, project, send_video
from stair_core.text import printable

api = Blueprint("worker", __name__, url_prefix="/api")


class Answer(Struct):
    task: Id
    label: Id | None = None


def admitted() -> int:
    """The person who asks, if they may work."""
    if not g.person["admitted"]:
        abort(403, "Please read the guidelines and pass the test first.")
    return g.person["id"]


@api.get("/me")
def me() -> dict:
    with project().transaction() as db:
        settings = Settings.read(db)
        return {
            "project": printable(project().root.resolve().name),
            "name": g.person["name"],
            "owner": g.person["id"] == OWNER,
            "admitted": bool(g.person["admitted"]),
            "score": g.person["score"],
            "attempts_left": settings.attempts - g.person["attempts"],
            "pass_percent": settings.pass_percent,
            "test_length": db.execute("SELECT count(*) FROM clips WHERE in_test").fetchone()[0],
            "guidelines": settings.guidelines,
            "classes": list(map(dict, db.execute("SELECT id, name, description FROM classes ORDER BY position"))),
        }


@api.get("/test")
def test() -> list[dict]:
    with project().transaction() as db:
        return [task._asdict() for task in exam.questions(db)]


@api.post("/test")
def hand_in() -> dict:
    answers = body(dict[Id, Id | None])
    with project().transaction() as db:
        exam.mark(db, g.person["id"], answers)
    return {}


def _held(db: Connection, kind: tasks.Kind) -> list[dict]:
    return [task._asdict() for task in tasks.hand_out(db, admitted(), kind)]


@api.post("/<any(label, check):kind>/tasks")
def fetch_tasks(kind: tasks.Kind) -> list[dict]:
    with project().transaction() as db:
        return _held(db, kind)


@api.post("/<any(label, check):kind>/answer")
def answer(kind: tasks.Kind) -> list[dict]:
    given = body(Answer)
    with project().transaction() as db:
        votes.answer(db, admitted(), given.task, given.label)
        return _held(db, kind)


@api.post("/<any(label, check):kind>/undo")
def undo(kind: tasks.Kind) -> list[dict]:
    given = body(Answer)
    with project().transaction() as db:
        votes.undo(db, admitted(), given.task)
        return _held(db, kind)


@api.post("/leave")
def leave() -> dict:
    with project().transaction() as db:
        tasks.release(db, g.person["id"])
    return {}


@api.get("/clips/<int:clip>")
def video(clip: int) -> Response:
    """A worker can fetch only the clips that they are being asked about."""
    query = """SELECT file FROM clips WHERE id = ?1
               AND (?2 = ?3 OR in_test OR EXISTS (SELECT 1 FROM tasks WHERE clip = ?1 AND person = ?2))"""
    for (file,) in project().rows(query, clip, g.person["id"], OWNER):
        return send_video(project().root / file)
    abort(404, "This clip has gone to someone else.")


@api.get("/requests")
def requests() -> dict:
    with project().transaction() as db:
        rows = filming.open_requests(db, admitted())
    wanted = [{"id": row["id"], "label": row["label"], "missing": row["wanted"] - row["filmed"]} for row in rows]
    return {"requests": wanted, "seconds": filming.SECONDS, "max_bytes": filming.MAX_UPLOAD_BYTES}


@api.post("/requests/<int:number>")
def upload(number: int) -> dict:
    request.max_content_length = filming.MAX_UPLOAD_BYTES
    filming.receive(project(), admitted(), number, request.stream)
    return {}
