import itertools
import json
import os
import subprocess
import sys
import threading
import time
import tracemalloc
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
import pytest

import stair
from stair.prediction.watching import alerts, watch
from stair_core.streams import FrameSpec
from stair_core.video import read_frames, write_video
from stair_core.video.cameras import Camera
from tests.stair.prediction.conftest import MOTIONS
from tests.support import commands
from tests.support.cameras import PASSWORD, Film, Server

FRAMES = [frame for motion in MOTIONS.values() for frame in commands.moving_square(motion, seed=1)]
EACH_ACTION = {"window": 0.6, "stride": 0.6}  # six frames at 10 a second


@pytest.fixture
def model(runs):
    return stair.load(runs / "temporal")


def until(events, kind):
    return next(event for event in events if event["event"] == kind)


def windows(events, count=None):
    return list(itertools.islice((event for event in events if event["event"] == "window"), count))


def true_label(window):
    return list(MOTIONS)[round(window["start"] / 0.6) % 3]


@contextmanager
def pipe(path, *films, between=lambda: None):
    def write():
        with suppress(OSError, av.FFmpegError), path.open("wb", buffering=0) as file:
            for film in films:
                film.write_ts(file)
                between()

    os.mkfifo(path)
    threading.Thread(target=write, daemon=True).start()
    yield str(path)
    for film in films:
        film.stopped.set()


@pytest.mark.parametrize("kind", ["ts", "rtsp"])
def test_a_stream_is_recognised_and_outlives_its_server(model, kind):
    with Server(Film(FRAMES, 10)) as server:
        events = watch(model, Camera(server.address(kind), timeout=20), **EACH_ACTION)
        assert next(events)["event"] == "connected"
        before = windows(events, 3)
    assert [window["label"] for window in before] == list(map(true_label, before))
    for window in before:  # when its last frame came
        sent = server.film.sent[round(10 * window["end"]) - 1]
        assert sent - 0.01 < datetime.fromisoformat(window["time"]).timestamp() < time.time()
    with closing(events):
        lost = until(events, "lost")
        time.sleep(0.7)  # so that one try is refused
        with Server(Film(FRAMES[:6], 10), server.port):
            assert next(events)["event"] == "connected"
            (after,) = windows(events, 1)
    assert after["start"] > before[-1]["end"] + 0.5 and after["label"] == next(iter(MOTIONS))
    assert PASSWORD not in str(lost)


def test_motion_jpeg_is_timed_by_its_arrival(model):
    with Server(Film(FRAMES, 5)) as server, closing(watch(model, Camera(server.address("jpeg"), 20))) as events:
        (first,) = windows(events, 1)
        assert len(server.film.sent) < 40  # at the 25 frames/s that FFmpeg states, 2 s would be 50
    assert first["end"] == pytest.approx(2, abs=0.6)


def test_a_camera_that_falls_silent_is_lost(model):
    with Server(Film(FRAMES, 10)) as server, closing(watch(model, Camera(server.address("ts"), 2))) as events:
        until(events, "connected")
        server.film.speed = 1e-6  # the connection stays open
        until(events, "lost")
        silent, server.film = server.film, Film(FRAMES, 10)
        assert until(events, "connected")
        silent.stopped.set()


def test_a_recording_on_a_web_server_is_watched_once(model, tmp_path):
    with (tmp_path / "a.ts").open("wb") as file:
        Film(FRAMES, 10, count=18, speed=1e9).write_ts(file)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        camera = Camera(f"http://127.0.0.1:{server.server_port}/a.ts", 20)
        events = list(itertools.islice(watch(model, camera, **EACH_ACTION), 6))
        server.shutdown()
    assert "lost" not in [event["event"] for event in events] and events[-1]["end"] == 1.8


def test_a_recording_gets_the_windows_of_its_timeline(runs, tmp_path):
    model, path = stair.load(runs / "two-stream"), tmp_path / "a.mp4"
    write_video(path, FRAMES * 2, 10)
    expected = list(model.windows(path, window=0.6, stride=0.3))
    watched = windows(watch(model, Camera(str(path), 20), window=0.6, stride=0.3))
    assert [(w["start"], w["end"]) for w in watched] == [pytest.approx(window[:2]) for window in expected]
    for ours, window in zip(watched, expected, strict=True):
        assert ours["probabilities"] == pytest.approx(dict(zip(model.classes, window.probabilities, strict=True)))


@pytest.mark.parametrize("kind", ["resnet3d", "spatial"])
def test_views_that_are_scored_before_their_window_ends_are_the_right_ones(runs, tmp_path, kind):
    model, film = stair.load(runs / kind), Film(FRAMES, 10, count=36, speed=3)
    with (tmp_path / "a.ts").open("wb") as file:
        Film(FRAMES, 10, count=36, speed=1e9).write_ts(file)
    frames = list(read_frames(tmp_path / "a.ts", FrameSpec(None)))
    with pipe(tmp_path / "pipe", film) as source:
        watched = windows(watch(model, Camera(source, 20), window=0.8, stride=0.4))
    assert watched[-1]["end"] == 3.6
    for window in watched:
        alone = model.predict(frames[round(10 * window["start"]) : round(10 * window["end"])], fps=10)
        assert list(window["probabilities"].values()) == pytest.approx(alone.probabilities, abs=1e-6)


def test_a_slow_model_skips_windows_and_scores_the_rest_rightly(model, monkeypatch):
    monkeypatch.setattr(model.classifier, "combine", lambda scores: time.sleep(1.5) or scores[0])
    with Server(Film(FRAMES, 10)) as server:
        scored = windows(watch(model, Camera(server.address("ts"), 20), **EACH_ACTION), 3)
    assert [window["label"] for window in scored] == list(map(true_label, scored))
    for earlier, later in itertools.pairwise(scored):
        assert later["skipped"] == round((later["start"] - earlier["end"]) / 0.6)
    assert scored[-1]["start"] > 2.3  # without skipping, 1.2


def test_a_pipe_that_stalls_is_lost_and_comes_back(model, tmp_path):
    go_on = threading.Event()
    with pipe(tmp_path / "pipe", *(Film(FRAMES, 10, 18, speed=1e9) for _ in "ab"), between=go_on.wait) as source:
        events = watch(model, Camera(source, timeout=0.5), **EACH_ACTION)
        until(events, "window")
        assert "no frame" in until(events, "lost")["cause"]
        go_on.set()
        rest = list(events)
    assert rest[0]["event"] == "connected" and windows(rest)[-1]["label"] == list(MOTIONS)[-1]


def test_memory_does_not_grow_with_a_pipe_that_is_faster_than_life(runs, tmp_path):
    model, noise = stair.load(runs / "resnet3d"), np.random.default_rng(0).integers(256, size=(5, 32, 256, 3))
    film = Film(list(noise.astype(np.uint8)), 5, count=1500, speed=1e9)
    used = {}
    with pipe(tmp_path / "pipe", film) as source:
        tracemalloc.start()
        for event in watch(model, Camera(source, 60), window=4, stride=4):
            used[event.get("end")] = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert len(used) > 60 and max(used.values()) < used[4] + 3e6  # the records take 10 MB, the frames 37


def test_the_command_prints_alerts_from_standard_input(runs, tmp_path):
    with (tmp_path / "a.ts").open("wb") as file:
        Film(FRAMES, 10, count=36, speed=1e9).write_ts(file)
    label = list(MOTIONS)[1]
    command = [sys.executable, "-m", "stair", "watch", runs / "temporal", "-", "--gpus=none", "--only", label]
    with (tmp_path / "a.ts").open("rb") as file:
        lines = subprocess.check_output([*command, "--window=.6", "--stride=.6"], stdin=file).splitlines()
    events = [(event["event"], event.get("label"), event.get("end")) for event in map(json.loads, lines)]
    alternating = zip(["alert", "clear"] * 2, [label] * 4, [1.2, 1.8, 3.0, 3.6], strict=True)
    assert events == [("connected", None, None), *alternating]


def test_an_mp4_file_in_a_pipe_is_named_as_the_cause(runs, tmp_path):
    write_video(tmp_path / "a.mp4", np.random.default_rng(0).integers(256, size=(40, 96, 128, 3), dtype=np.uint8), 10)
    command = [sys.executable, "-m", "stair", "watch", runs / "temporal", "-", "--gpus=none"]
    result = subprocess.run(command, input=(tmp_path / "a.mp4").read_bytes(), capture_output=True)
    assert result.returncode == 1 and b"cannot be piped" in result.stderr


def test_no_error_shows_the_password(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, wrong = runs / "temporal", "hunter2"
    with Server(Film(FRAMES, 10)) as server:
        address = server.address("ts", wrong)
        results = [commands.stair("watch", model, server.address(k, wrong), status=1) for k in ("ts", "rtsp")]
        assert all("401" in result.err for result in results)
        results += [commands.stair("watch", *each, status=2) for each in ([address, model], [model, address, address])]
        results.append(commands.stair("watch", model, address.removeprefix("http://"), status=1))
    assert not any(wrong in result.out + result.err for result in results)


def test_what_is_no_video_or_no_class_is_refused(runs, video, tmp_path):
    (tmp_path / "page").write_text("<html>")
    assert "cannot be opened" in commands.stair("watch", runs / "temporal", tmp_path / "page", status=1).err
    assert "no class 'fall'" in commands.stair("watch", runs / "temporal", video, "--only=fall", status=2).err
    assert "gaps" in commands.stair("watch", runs / "temporal", video, "--window=1", "--stride=2", status=2).err


@pytest.mark.parametrize(
    ("chances", "expected"),
    [
        ([0.9, 0.9, 0.1, 0.9, 0.9], []),
        ([0.1, 0.9, 0.9, 0.9, 0.9, 0.7, 0.7], [("alert", 1, 5), ("clear", 5, 7)]),
        ([0.9, 0.9, None, 0.9, 0.9], []),
        ([0.9, 0.9, 0.9, None, 0.9, 0.9, 0.9], [("alert", 0, 4)]),
    ],
)
def test_an_alert_needs_the_class_to_last(chances, expected):
    events = [
        {"event": "window", "time": "", "start": i, "end": i + 2, "skipped": 0, "probabilities": {"fall": chance}}
        if chance
        else {"event": "lost"}
        for i, chance in enumerate(chances)
    ]
    raised = [event for event in alerts(events, ["fall"], above=0.8, lasting=2) if event["event"] != "lost"]
    assert [(event["event"], event["start"], event["end"]) for event in raised] == expected
