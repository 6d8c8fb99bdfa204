"""Named weights, fetched from a server that the test runs."""

import hashlib
import http.server
import threading

import huggingface_hub
import pytest

from stair_core.errors import StairError, UsageError
from stair_core.weights import OnHub, Published, locate

CONTENT = b"weights" * 1000
CHECKSUM = f"sha1:{hashlib.sha1(CONTENT).hexdigest()}"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("STAIR_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body = 0, 200, CONTENT
        server.url = f"http://127.0.0.1:{server.server_port}/net.caffemodel"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("checksum", [CHECKSUM, None])
def test_downloads_once_with_progress(server, checksum, tmp_path, capsys):
    names = {"net": Published(server.url, checksum)}
    assert locate("net", names) == locate("net", names) == tmp_path / "weights/net.caffemodel"
    assert (tmp_path / "weights/net.caffemodel").read_bytes() == CONTENT
    assert server.requests == 1
    (tmp_path / "usual").touch()
    assert (tmp_path / "weights/net.caffemodel").stat().st_mode == (tmp_path / "usual").stat().st_mode
    printed = capsys.readouterr()
    assert "100%" in printed.err
    assert not printed.out


@pytest.mark.parametrize(
    ("status", "body", "checksum", "cause"),
    [
        (404, CONTENT, CHECKSUM, "404"),
        (200, CONTENT[::-1], CHECKSUM, "does not match"),
        (200, CONTENT[:100], None, "100 bytes read"),
    ],
    ids=["missing", "altered", "cut off"],
)
def test_a_failed_download_leaves_nothing_and_can_be_repeated(server, status, body, checksum, cause, tmp_path):
    names = {"net": Published(server.url, checksum)}
    server.status, server.body = status, body
    with pytest.raises(StairError, match=cause):
        locate("net", names)
    assert not list((tmp_path / "weights").iterdir())
    server.status, server.body = 200, CONTENT
    assert locate("net", names).read_bytes() == CONTENT


def test_with_no_network_the_advice_works(server, tmp_path):
    server.shutdown()
    server.socket.close()
    names = {"net": Published(server.url, CHECKSUM), "other": Published(server.url + "2", None)}
    path = tmp_path / "weights/net.caffemodel"
    with pytest.raises(StairError) as caught:
        locate("net", names)
    for part in ("refused", server.url, f"save it as {path}", "--init other", "--init random"):
        assert part in str(caught.value)
    path.write_bytes(CONTENT[:-1])
    with pytest.raises(StairError, match="has the wrong checksum"):
        locate("net", names)
    path.write_bytes(CONTENT)
    assert locate("net", names) == path


def test_the_hub_without_a_network(tmp_path, monkeypatch):
    def offline(*args, **options):
        raise ConnectionError("no route")

    monkeypatch.setenv("STAIR_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    names = {"lab/net": OnHub("lab/net", "0a1b")}
    with pytest.raises(StairError, match=r"no route\nFetch https://huggingface.co/lab/net/resolve/0a1b/model"):
        locate("lab/net", names)
    (tmp_path / "weights/lab/net").mkdir(parents=True)
    (tmp_path / "weights/lab/net/model.safetensors").write_bytes(CONTENT)
    assert locate("lab/net", names).read_bytes() == CONTENT


def test_the_hub_is_asked_for_the_pinned_revision_and_its_file_is_not_copied(tmp_path, monkeypatch):
    monkeypatch.setenv("STAIR_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda repo, name, revision: f"/{repo}/{revision}/{name}")
    assert str(OnHub("lab/net", "0a1b").fetch("config.json")) == "/lab/net/0a1b/config.json"
    assert not list(tmp_path.iterdir())


def test_a_users_copy_of_a_repository(tmp_path):
    (tmp_path / "config.json").touch()
    assert OnHub("lab/net", "0a1b").fetch("config.json", tmp_path) == tmp_path / "config.json"
    with pytest.raises(UsageError, match=r"model.safetensors does not exist. Fetch https://.*/0a1b/model"):
        OnHub("lab/net", "0a1b").fetch(folder=tmp_path)


def test_an_unknown_name_lists_the_known_ones(server):
    with pytest.raises(UsageError, match=r"nett is neither a file nor .* The names are net; or pass --init random"):
        locate("nett", {"net": Published(server.url, None)})
