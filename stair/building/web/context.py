"""What the handlers of a request share."""

from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from flask import Response, abort, current_app, request, send_file

from stair.building.project import Project

T = TypeVar("T")
Id = Annotated[int, msgspec.Meta(ge=1, le=1 << 53)]


def project() -> Project:
    return current_app.extensions["project"]


def body(form: type[T]) -> T:
    try:
        return msgspec.json.decode(request.get_data(), type=form)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        abort(400, f"That is not valid: {error}")


def send_video(path: Path) -> Response:
    if not path.resolve().is_relative_to(project().root.resolve()) or not path.is_file():
        abort(404, "This clip's file is missing from the project's folder.")
    return send_file(path, "video/mp4", download_name="clip.mp4", etag=False)  # a file's name tells its source
