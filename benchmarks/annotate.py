"""The annotation server: fifty workers on 100,000 clips, and the time from a key press to the next clip playing.

The project has STAIR's 100 classes, random features for the guess, and a past of 30,000 labels and their checks.
Every clip is a hard link to one of a few copies of a 5 s video. The workers share this machine with the server.
"""

import argparse
import random
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from stair.building.clips import FEATURE_TYPE
from stair.building.labelling.votes import add_vote
from stair.building.project import Project
from stair.demo.actions import ACTIONS
from stair.demo.drawing import draw_video
from stair.results.class_names import STAIR_CLASSES
from stair_core.video import write_video
from tests.support.browser import DESKTOP, chromium, playing
from tests.support.projects import Caller, add_workers, clip_files, make_project, serving

LINKS = 60_000  # to one file; ext4 allows 65,000
PER_SOURCE = 50
SIZE = (854, 480)
# From the key's own time stamp until a frame of the next clip, after its first, goes to the screen.
TIME_KEYS = """() => {
    window.delays = [];
    addEventListener("keydown", (key) => {
        const video = document.querySelector("video.current");
        video.requestVideoFrameCallback((_, frame) => delays.push(frame.expectedDisplayTime - key.timeStamp));
    });
}"""


def build(root: Path, clips: int, workers: int) -> list[str]:
    rng = np.random.default_rng(0)
    frames = [cv2.resize(frame, SIZE) for frame in draw_video(ACTIONS[2], rng)]
    write_video(root / "video.mp4", (frames[i % len(frames)] for i in range(150)), 30)
    with make_project(root / "project", STAIR_CLASSES, clips // PER_SOURCE, PER_SOURCE) as project:
        for clip, file in clip_files(project).items():
            if not (original := root / f"{clip // LINKS}.mp4").exists():
                original.write_bytes((root / "video.mp4").read_bytes())
            file.hardlink_to(original)
        secrets = add_workers(project, workers + 1)
        with project.transaction() as db:
            db.create_function("noise", 0, lambda: (rng.standard_normal(768) / 28).astype(FEATURE_TYPE).tobytes())
            db.execute("UPDATE appearances SET features = noise()")
            db.execute("UPDATE classes SET features = noise()")
            for clip in range(1, clips * 3 // 10):
                label = clip % 100 + 1
                labeller, *checkers = rng.choice(list(secrets), 1 + min(clip % 6, 3), replace=False).tolist()
                add_vote(db, clip, labeller, "label", label, [label])
                for checker in checkers:
                    add_vote(db, clip, checker, "check", label, [label])
    return list(secrets.values())


def work(address: str, secret: str, kind: str, pause: float, end: float, times: dict[str, list[float]]) -> None:
    """As the page does: send an answer, then fetch the clip that the reply adds."""
    caller, rng = Caller(address, secret), random.Random(secret)
    time.sleep(rng.uniform(0, pause))
    held = caller.post(f"{kind}/tasks")
    while held and time.monotonic() < end:
        time.sleep(rng.uniform(0.5, 1.5) * pause)
        label = rng.choice([None, rng.choice(held[0]["offered"])])
        start = time.perf_counter()
        held = caller.post(f"{kind}/answer", task=held[0]["id"], label=label)
        answered = time.perf_counter()
        times["answer"].append(answered - start)
        if held:
            caller.request("GET", f"clips/{held[-1]['clip']}")
            times["clip"].append(time.perf_counter() - answered)


def load(address: str, secrets: list[str], pause: float, seconds: float) -> None:
    times: dict[str, list[float]] = defaultdict(list)
    end = time.monotonic() + seconds
    with ThreadPoolExecutor(len(secrets)) as pool:
        kinds = (("label", "check")[number % 2] for number in range(len(secrets)))
        list(pool.map(lambda secret, kind: work(address, secret, kind, pause, end, times), secrets, kinds))
    print(f"{len(secrets)} workers, {pause:g} s a clip: {len(times['answer']) / seconds:.0f} answers a second")
    for name, values in times.items():
        report(name, 1000 * np.array(values))


def keys(link: str, presses: int = 40) -> None:
    with chromium() as browser:
        page = browser.new_page(**DESKTOP)
        page.goto(link)
        clip = playing(page)
        page.evaluate(TIME_KEYS)
        for _ in range(presses):
            page.wait_for_timeout(400)
            page.keyboard.press("1")
            clip = playing(page, other_than=clip)
        page.wait_for_function(f"() => delays.length == {presses}")
        report(f"key press to the next clip playing ({SIZE[1]}p, Chromium)", np.array(page.evaluate("delays")))


def report(name: str, milliseconds: np.ndarray) -> None:
    median, high, most = np.percentile(milliseconds, [50, 95, 100])
    print(f"  {name}: median {median:.1f} ms, 95th percentile {high:.1f} ms, at most {most:.1f} ms", flush=True)


def check_votes(root: Path) -> None:
    with Project(root) as project:
        query = """SELECT max(labels), max(checks), max(votes - people) FROM (
                       SELECT sum(kind = 'label' AND label IS NOT NULL) AS labels, sum(kind = 'check') AS checks,
                              count(*) AS votes, count(DISTINCT person) AS people FROM votes GROUP BY clip)"""
        labels, checks, repeats = project.rows(query)[0]
    print(f"The most on one clip: {labels} label, {checks} checks, {repeats} repeated workers")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.annotate", description=__doc__)
    parser.add_argument("--clips", type=int, default=100_000)
    parser.add_argument("--workers", type=int, default=50)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        in_browser, *secrets = build(Path(scratch), options.clips, options.workers)
        start = time.perf_counter()
        with serving(Path(scratch, "project")) as server:
            print(f"{options.clips:,} clips: first start in {time.perf_counter() - start:.1f} s")
            keys(f"{server.address}/{in_browser}/")
            load(server.address, secrets, pause=1, seconds=20)  # a 5 s clip at the highest speed takes 1.25 s
            load(server.address, secrets, pause=0, seconds=5)  # not people: the server's limit
        check_votes(Path(scratch, "project"))


if __name__ == "__main__":
    main()
