import http.client
import random
import signal
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from urllib.parse import urlsplit

import psutil

from stair.building.labelling.filming import MAX_UPLOAD_BYTES
from stair.building.progress import progress
from stair.building.project import Project
from tests.support.commands import stair
from tests.support.projects import Caller, add_workers, make_project, serving

CLASSES = [f"class {number}" for number in range(30)]


def work(address, secret, acknowledged, finished):
    """Answer at random, as fast as the server allows. Notes each answer once the server has confirmed it."""
    caller, rng = Caller(address, secret), random.Random(secret)
    with closing(caller.connection):
        while not finished():
            for kind in ("label", "check"):
                held = caller.post(f"{kind}/tasks")
                while held and rng.random() < 0.9:
                    task = held[0]
                    label = rng.choice([None, rng.choice(task["offered"])])
                    held = caller.post(f"{kind}/answer", task=task["id"], label=label)
                    acknowledged.append((task["clip"], secret, kind, label))


def stored(project):
    query = "SELECT clip, secret, kind, label FROM votes JOIN people ON people.id = person"
    return Counter(map(tuple, project.rows(query)))


def test_no_clip_gets_too_many_votes_or_one_worker_twice(tmp_path):
    """Two servers share the project, so the database alone must keep order."""
    with make_project(tmp_path, CLASSES, clips=120) as project, serving(tmp_path) as one, serving(tmp_path) as two:
        secrets, acknowledged = add_workers(project, 20).values(), []

        def finished():
            return not project.rows("SELECT 1 FROM clips WHERE state IN ('new', 'open', 'checking')")

        with ThreadPoolExecutor(20) as pool:
            addresses = [one.address, two.address] * 10
            list(pool.map(lambda address, secret: work(address, secret, acknowledged, finished), addresses, secrets))
        assert stored(project) == Counter(acknowledged)
    assert max(Counter((clip, secret) for clip, secret, _, _ in acknowledged).values()) == 1
    for clip in range(1, 121):
        answers = Counter((kind, label is not None) for voted, _, kind, label in acknowledged if voted == clip)
        labels, checks = answers["label", True], answers["check", True] + answers["check", False]
        assert (labels, checks) == (1, 3) or (labels, checks, answers["label", False]) == (0, 0, 3)


def test_acknowledged_votes_survive_kill_9(tmp_path):
    with make_project(tmp_path, CLASSES, clips=2000) as project:
        secrets, acknowledged, links = add_workers(project, 8).values(), [], set()

    def until_killed(address, secret):
        with suppress(OSError, http.client.HTTPException):
            work(address, secret, acknowledged, lambda: False)

    for wanted in (60, 120, 180):
        with ThreadPoolExecutor(8) as pool, serving(tmp_path) as server:
            jobs = [pool.submit(until_killed, server.address, secret) for secret in secrets]
            while len(acknowledged) < wanted and not any(job.done() for job in jobs):
                time.sleep(0.001)
            server.send_signal(signal.SIGKILL)
        assert [job.result() for job in jobs] and len(acknowledged) >= wanted
        links.add(urlsplit(server.link).path)
        with Project(tmp_path) as project:
            assert stored(project) >= Counter(acknowledged)
            assert project.rows("PRAGMA integrity_check")[0][0] == "ok"
    assert len(links) == 1


def test_a_new_project_listens_on_this_machine_only_and_stops_on_ctrl_c(tmp_path):
    with serving(tmp_path / "new", "--classes=up,down") as server:
        listening = [item.laddr.ip for item in psutil.Process(server.pid).net_connections() if item.status == "LISTEN"]
        assert listening == ["127.0.0.1"]

        link = urlsplit(server.link)
        with closing(http.client.HTTPConnection(link.netloc)) as connection:
            connection.request("POST", f"{link.path}api/requests/1", headers={"Content-Length": MAX_UPLOAD_BYTES + 1})
            assert connection.getresponse().status == 413  # before a byte of it is sent

        server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0
    assert (tmp_path / "new/project.db").stat().st_mode & 0o077 == 0
    with Project(tmp_path / "new") as project, project.snapshot() as db:
        assert [name for name, _ in progress(db).classes] == ["up", "down"]


def test_a_port_that_is_taken_is_named_and_changes_nothing(tmp_path):
    with make_project(tmp_path, CLASSES) as project, socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in stair("dataset", "annotate", tmp_path, "--port", port, "--classes=a,b", status=1).err
        assert len(project.rows("SELECT * FROM classes")) == len(CLASSES)
