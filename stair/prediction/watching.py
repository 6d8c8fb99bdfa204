"""`stair watch`: from live video to events, each a dictionary that is printed as a line of JSON."""

import functools
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from stair.prediction.feed import Backlog, Feed
from stair.prediction.printing import window_fields
from stair.prediction.recogniser import Recogniser
from stair.prediction.scoring import WindowScorer
from stair_core.cache.windowed import PushedRecords, WindowSource
from stair_core.errors import UsageError
from stair_core.video.cameras import Camera

Event = dict[str, Any]


def watch(
    model: Recogniser,
    camera: Camera,
    window: float | None = None,
    stride: float | None = None,
    min_probability: float = 0.0,
) -> Generator[Event, None, None]:
    """A "window" for each that is scored; "connected" and "lost" when the picture comes and goes."""
    model.predict(np.zeros((2, 48, 64, 3), np.uint8))  # the kernels load now, and not while frames wait
    has_picture = False
    with Feed(camera, model.streams, functools.partial(model.in_frames, window, stride)) as feed:
        for news in feed:
            if isinstance(news, Backlog):
                events = _stretch(model, news, camera.timeout, min_probability)
            else:
                events = iter([_event("lost", cause=news)])
            for event in events:
                if event["event"] == "window" or has_picture != (event["event"] == "connected"):
                    has_picture = event["event"] != "lost"
                    yield event


def _stretch(model: Recogniser, backlog: Backlog, timeout: float, min_probability: float) -> Iterator[Event]:
    """Frames are encoded and views scored as they come, so that little is left to do at a window's end."""
    tracks = [PushedRecords(stream, backlog.length, model.gpu) for stream in model.streams]
    score, scored = WindowScorer(model.classifier), backlog.length - backlog.stride
    while (frames := backlog.take(timeout)) is not None:
        if not frames:
            yield _event("lost", cause=f"no frame has come for {timeout:g} s")
            continue
        yield _event("connected", frames[0].came)
        for track in tracks:
            track.extend([frame.pictures[track.stream.frames] for frame in frames])
        last = frames[-1]
        missing = backlog.missing(last)
        source = WindowSource(last.stop + missing - backlog.length, last.stop + missing, tracks, missing)
        if missing:
            score.prepare(source)
            continue
        start, end = (backlog.start + frame / backlog.rate for frame in (source.start, source.stop))
        window = model.window(start, end, score(source), min_probability)
        skipped, scored = (last.stop - scored) // backlog.stride - 1, last.stop
        yield _event("window", last.came, skipped=skipped, **window_fields(window, model.classes))


def _event(kind: str, when: float | None = None, **fields: Any) -> Event:
    moment = datetime.fromtimestamp(when or time.time()).astimezone()
    return {"event": kind, "time": moment.isoformat(timespec="milliseconds"), **fields}


def check_classes(names: Iterable[str], classes: Sequence[str]) -> None:
    if absent := [name for name in names if name not in classes]:
        raise UsageError(f"the model has no class {absent[0]!r}. It has: {', '.join(map(repr, classes))}.")


def alerts(events: Iterable[Event], only: Sequence[str], above: float = 0.5, lasting: float = 0.0) -> Iterator[Event]:
    """In place of windows: "alert" once a class has stayed above a probability for `lasting` seconds, then "clear".

    A gap in the picture starts the count again. It clears no alert, since nobody has seen the action end.
    """
    first: dict[str, Event] = {}  # the window since which a class has been above
    raised: set[str] = set()
    previous: Event | None = None
    for event in events:
        if event["event"] != "window":
            first.clear()
            yield event
            continue
        if previous and not event["skipped"] and event["start"] > previous["end"] + 0.01:
            first.clear()
        previous = event
        for label in dict.fromkeys(only):
            probability = event["probabilities"][label]
            fields = {"time": event["time"], "label": label, "probability": probability}
            if probability <= above:
                first.pop(label, None)
                if label in raised:
                    raised.remove(label)
                    yield {"event": "clear", **fields, "start": event["start"], "end": event["end"]}
            elif event["end"] - first.setdefault(label, event)["end"] >= lasting - 1e-6 and label not in raised:
                raised.add(label)
                yield {"event": "alert", **fields, "start": first[label]["start"], "end": event["end"]}
