"""The Flask application: who is asking, and what every answer carries."""

import sqlite3

from flask import Blueprint, Flask, Response, abort, current_app, g, request
from werkzeug.exceptions import HTTPException
from werkzeug.routing import IntegerConverter

from stair.building.project import Project
from stair.building.web import owner, worker
from stair.building.web.context import project
from stair_core.errors import StairError
from stair_core.text import printable

MAX_JSON_BYTES = 1 << 20
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; media-src 'self' blob:; img-src 'self' data:; base-uri 'none';"
        " form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",  # the address is the secret
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
UNKNOWN = "This link is not valid. Ask the project's owner for yours; `stair dataset annotate` prints the owner's."

personal = Blueprint("personal", __name__, url_prefix="/<secret>")
personal.register_blueprint(worker.api)
personal.register_blueprint(owner.api)


class IdConverter(IntegerConverter):
    regex = r"[0-9]{1,15}"  # SQLite's integers have 64 bits


@personal.url_value_preprocessor
def identify(endpoint: str | None, values: dict | None) -> None:
    assert values is not None
    people = project().rows("SELECT * FROM people WHERE secret = ?", values.pop("secret"))
    if not people:
        abort(404)
    if request.method != "GET" and _from_another_site():
        abort(403, "Requests from other sites are refused.")
    g.person = people[0]


def _from_another_site() -> bool:
    """Without a preflight, which is never granted, another site can send only the types that a form can."""
    return request.mimetype not in ("application/json", "application/octet-stream")


@personal.get("/")
def page() -> Response:
    return current_app.send_static_file("index.html")


def make_app(opened: Project) -> Flask:
    app = Flask(__name__)
    app.extensions["project"] = opened
    app.config["MAX_CONTENT_LENGTH"] = MAX_JSON_BYTES
    app.url_map.converters["int"] = IdConverter
    app.register_blueprint(personal)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> Response:
        return _message(UNKNOWN if error.code == 404 and "person" not in g else error.description, error.code)

    @app.errorhandler(StairError)
    def impossible(error: StairError) -> Response:
        return _message(error, 409)

    @app.errorhandler(sqlite3.IntegrityError)
    def outdated(error: sqlite3.IntegrityError) -> Response:
        return _message("That clip, class or person is not in the project. Reload the page.", 409)

    @app.errorhandler(OSError)
    def unavailable(error: Exception) -> Response:
        app.logger.error("%s", error)
        return _message("The server cannot store this now. Its disk may be full.", 503)

    return app


def _message(text: object, status: int | None) -> Response:
    return Response(printable(str(text)), status, mimetype="text/plain")
