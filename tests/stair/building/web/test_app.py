import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stair.building.labelling.people import owner_secret
from stair.building.web.app import make_app
from stair_core.video import read_frames, write_video
from tests.support.projects import add_workers, clip_files, make_project
from tests.support.videos import AS_STORED, numbered


class Person:
    def __init__(self, app, secret):
        self.client, self.prefix = app.test_client(), f"/{secret}/api/"

    def get(self, path, **options):
        return self.client.get(self.prefix + path, buffered=True, **options)

    def post(self, path, content=None):
        return self.client.post(
            self.prefix + path, data=self.client.application.json.dumps(content), mimetype="application/json"
        )

    def upload(self, request, content):
        return self.client.post(f"{self.prefix}requests/{request}", data=content, mimetype="application/octet-stream")


@pytest.fixture
def site(tmp_path):
    with make_project(tmp_path / "project", ["sit", "stand", "walk"], clips=12, labels_per_worker=2) as project:
        for clip, file in clip_files(project).items():
            file.write_bytes(b"video %d" % clip)
        app = make_app(project)
        first, second = (Person(app, secret) for secret in add_workers(project, 2).values())
        with project.transaction() as db:
            owner = Person(app, owner_secret(db))
        yield SimpleNamespace(project=project, app=app, owner=owner, first=first, second=second)


def routes(app, prefix):
    """Every method and path below `prefix`, with something for each variable."""
    for rule in app.url_map.iter_rules():
        if rule.rule.startswith(f"/<secret>/api/{prefix}"):
            path = re.sub(r"<any\((\w+).*?>", r"\1", rule.rule.removeprefix("/<secret>/api/"))
            yield "post" if "POST" in rule.methods else "get", re.sub("<.*?>", "1", path.replace("<choice>", "all"))


def statuses(person, app, prefix=""):
    return {getattr(person, method)(path).status_code for method, path in routes(app, prefix)}


def test_every_route_needs_a_secret_and_the_owners_need_theirs(site):
    assert statuses(Person(site.app, "0" * 32), site.app) == {404}
    assert statuses(site.first, site.app, "owner/") == {403}
    assert 403 not in statuses(site.owner, site.app, "owner/progress")


def test_a_removed_or_renewed_link_stops_working(site):
    site.owner.post("owner/people/2/remove")
    renewed = Person(site.app, site.owner.post("owner/people/3/renew").json["secret"])
    site.owner.post("owner/people/1/remove")
    assert [person.get("me").status_code for person in (site.first, site.second, renewed, site.owner)] == [
        404,
        404,
        200,
        200,
    ]


def test_a_newcomer_cannot_work_or_learn_the_answers_of_the_test(site):
    site.owner.post("owner/clips/3/settle", 2)
    site.owner.post("owner/clips/3/test", True)
    site.owner.post("owner/people", "new")
    newcomer = Person(site.app, site.owner.get("owner/people").json["people"][-1]["secret"])
    assert statuses(newcomer, site.app, "requests") | {newcomer.post("label/tasks").status_code} == {403}
    assert newcomer.get("test").json == [{"id": 3, "clip": 3, "offered": [2, 3]}]
    assert [newcomer.get(f"clips/{clip}").status_code for clip in (3, 4)] == [200, 404]
    newcomer.post("test", {"3": 2})
    assert newcomer.post("label/tasks").json


@pytest.mark.parametrize("mimetype", ["text/plain", "application/x-www-form-urlencoded", "multipart/form-data", None])
def test_what_another_sites_page_can_send_casts_no_vote(site, mimetype):
    task = site.first.post("label/tasks").json[0]
    address, headers = f"{site.first.prefix}label/answer", {"Origin": "https://example.invalid"}
    assert (
        site.first.client.post(
            address, data=f'{{"task": {task["id"]}}}', mimetype=mimetype, headers=headers
        ).status_code
        == 403
    )
    assert "Access-Control-Allow-Origin" not in site.first.client.options(address, headers=headers).headers
    assert not site.project.rows("SELECT * FROM votes")


def test_a_worker_can_answer_and_fetch_only_their_own_tasks(site):
    task = site.first.post("label/tasks").json[0]
    assert site.first.get(f"clips/{task['clip']}").data == b"video %d" % task["clip"]
    assert site.first.get(f"clips/{task['clip']}", headers={"Range": "bytes=1-3"}).data == b"ide"
    assert site.second.get(f"clips/{task['clip']}").status_code == 404
    assert site.second.post("label/answer", {"task": task["id"], "label": None}).status_code == 409
    (other,) = {1, 2} - set(task["offered"])
    assert "not among" in site.first.post("label/answer", {"task": task["id"], "label": other}).text
    assert site.first.post("label/answer", {"task": task["id"], "label": task["offered"][0]}).status_code == 200
    (check,) = site.second.post("check/tasks").json
    assert check == {"id": check["id"], "clip": task["clip"], "offered": task["offered"][:1]}


def test_a_vote_that_a_full_disk_refuses_is_not_acknowledged_and_can_be_sent_again(site):
    task = site.first.post("label/tasks").json[0]
    site.project.rows("PRAGMA query_only = ON")  # writes now fail as on a full disk
    assert site.first.post("label/answer", {"task": task["id"]}).status_code == 503
    site.project.rows("PRAGMA query_only = OFF")
    assert site.first.post("label/answer", {"task": task["id"]}).status_code == 200
    assert len(site.project.rows("SELECT * FROM votes")) == 1


def test_no_file_outside_the_project_is_served(site, tmp_path):
    (tmp_path / "private").write_text("private")
    files = clip_files(site.project)
    files[1].unlink()
    files[1].symlink_to(tmp_path / "private")
    with site.project.transaction() as db:
        db.execute("UPDATE clips SET file = '../private' WHERE id = 2")
    assert [site.owner.get(f"clips/{clip}").status_code for clip in (1, 2, 3)] == [404, 404, 200]
    for path in ("/static/../app.py", "/static/%2e%2e/app.py", f"{site.owner.prefix}clips/../../project.db"):
        assert site.owner.client.get(path).status_code == 404


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.integers() | st.text() | st.just("\ud800"),
    lambda inner: st.dictionaries(st.sampled_from(["task", "label", "person", "wanted", "name", "checks", "1"]), inner),
    max_leaves=4,
)


@given(content=JSON)
def test_no_body_makes_the_server_fail(site, content):
    for method, path in routes(site.app, ""):
        if method == "post":
            assert site.owner.post(path, content).status_code in (200, 400, 404, 409), path
    assert site.owner.get("me").status_code == 200


def test_only_videos_of_the_right_length_are_kept_and_each_once(site, tmp_path):
    def video(seconds, first=0):
        write_video(tmp_path / "film.mp4", map(numbered, range(first, first + 5 * seconds)), 5)
        return (tmp_path / "film.mp4").read_bytes()

    site.owner.post("owner/requests", {"label": 3, "person": 2, "wanted": 2})
    assert site.second.get("requests").json["requests"] == []
    assert "No more" in site.second.upload(1, video(4)).text
    playlist = f"ffconcat version 1.0\nfile '{tmp_path / 'film.mp4'}'\n".encode()
    for refused in (b"", b"<script>alert(1)</script>", playlist, video(1), video(14)):
        reply = site.first.upload(1, refused)
        assert reply.status_code == 409 and str(tmp_path) not in reply.text
    assert site.first.upload(1, video(4)).status_code == 200
    assert "uploaded before" in site.first.upload(1, video(4)).text
    assert site.first.get("requests").json["requests"] == [{"id": 1, "label": 3, "missing": 1}]

    (kept,) = (
        path
        for path in site.project.root.rglob("*")
        if path.is_file() and not path.match("project.db*") and path.parent.name != "00001"
    )
    assert kept.parent.name == "filmed" and len(list(read_frames(kept, AS_STORED))) == 20
    assert site.first.post("check/tasks").json == []
    assert [(task["clip"], task["offered"]) for task in site.second.post("check/tasks").json] == [(13, [3])]
