"""Projects that no model has cut, the annotation server in a process of its own, and people to use it."""

import http.client
import json
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

from stair.building.clips import Clip, add_source, clip_path, store
from stair.building.labelling import people
from stair.building.labelling.classes import set_classes
from stair.building.labelling.settings import Settings
from stair.building.project import Project


def make_project(root, classes, sources=1, clips=10, **settings):
    """`clips` of 5 s from each source. Their files are not written."""
    project = Project(root, create=True)
    with project.transaction() as db:
        set_classes(db, classes)
        Settings(**settings).write(db)
        people.owner_secret(db)
        for number in range(sources):
            add_recording(project, f"recording{number}.mp4", clips)
    return project


def add_recording(project, name, clips, **fields):
    source = add_source(project, project.root.parent / name, name, 5 * clips)
    pieces = [Clip(start, start + 5, clip_path(project, source, start), **fields) for start in range(0, 5 * clips, 5)]
    return store(project, source, pieces, source.duration, finished=True)


def clip_files(project):
    """By id, with their folders made."""
    files = {clip: project.root / file for clip, file in project.rows("SELECT id, file FROM clips")}
    for folder in {file.parent for file in files.values()}:
        folder.mkdir(parents=True, exist_ok=True)
    return files


def add_workers(project, count):
    """The secrets, by id, of workers who need take no test."""
    with project.transaction() as db:
        ids = [people.invite(db, f"worker {number}") for number in range(1, count + 1)]
        db.execute("UPDATE people SET admitted = 1")
        return dict(map(tuple, db.execute("SELECT id, secret FROM people WHERE id >= ?", (ids[0],))))


@contextmanager
def serving(root, *options):
    """Yield the server's process, whose `link` is the owner's and whose `address` has no secret."""
    command = [sys.executable, "-m", "stair", "dataset", "annotate", str(root), "--port=0", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.link = process.stdout.readline().strip()
            assert process.link, "the server did not start"
            process.address = process.link.rsplit("/", 2)[0]
            yield process
        finally:
            process.kill()


class Caller:
    """One person's connection to a running server."""

    def __init__(self, address, secret):
        self.connection, self.secret = http.client.HTTPConnection(urlsplit(address).netloc, timeout=120), secret

    def request(self, method, path, body=None):
        self.connection.request(method, f"/{self.secret}/api/{path}", body, {"Content-Type": "application/json"})
        response = self.connection.getresponse()
        content = response.read()
        assert response.status == 200, content
        return content

    def post(self, path, **content):
        return json.loads(self.request("POST", path, json.dumps(content).encode()))
