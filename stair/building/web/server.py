"""Serving a project with waitress."""

import logging
import socket
from typing import Self

import waitress

from stair.building.labelling.filming import MAX_UPLOAD_BYTES
from stair.building.labelling.menus import route_new
from stair.building.labelling.people import owner_secret
from stair.building.project import Project
from stair.building.web.app import make_app
from stair_core.errors import StairError

THREADS = 16  # an upload holds one while it is converted
CONNECTIONS = 900  # a browser keeps up to six, and a process may usually open 1,024 files


class Server:
    """Takes its port at once, so that a busy one is reported before any long work."""

    def __init__(self, project: Project, host: str, port: int) -> None:
        self.project = project
        try:
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            self.socket = socket.create_server(address, family=family)
        except (OSError, UnicodeError) as error:
            raise StairError(f"cannot listen on {host}, port {port}: {error}. Change --host or --port.") from None
        bound, port = self.socket.getsockname()[:2]
        name = socket.gethostname() if bound in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        self.address = f"http://{name}:{port}"

    def owner_link(self) -> str:
        with self.project.transaction() as db:
            return f"{self.address}/{owner_secret(db)}/"

    def queue_clips(self) -> None:
        """All of them, where a request would do one batch: the best come first from the start, and nobody waits."""
        while True:
            with self.project.transaction() as db:
                if not route_new(db):
                    return

    def run(self) -> None:
        """Until Ctrl+C."""
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request has to wait
        waitress.create_server(
            make_app(self.project),
            sockets=[self.socket],
            threads=THREADS,
            connection_limit=CONNECTIONS,
            asyncore_use_poll=True,
            max_request_body_size=MAX_UPLOAD_BYTES + 1,
            ident=None,
        ).run()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()
