import itertools
import re
import tracemalloc
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stair
from flow.spec import FlowSpec
from stair.prediction.input import VideoInput
from stair.prediction.timeline import Segment, merged
from stair_core.errors import UsageError
from stair_core.streams import FrameSpec
from tests.stair.prediction.conftest import MOTIONS
from tests.support.commands import moving_square


@dataclass(frozen=True)
class Pairs:
    """Stands in for flow: a record names its two frames."""

    name: ClassVar[str] = "flow"
    frames: FrameSpec

    def encode(self, frames, gpu=None):
        return (bytes([a[0, 0, 0], b[0, 0, 0]]) for a, b in itertools.pairwise(frames))

    def decode(self, record, reduce=1):
        return tuple(record)


@given(st.integers(2, 40), st.integers(2, 12), st.sampled_from([8, 16]), st.data())
def test_windows_hold_their_own_records_and_cover_the_video(count, length, flow_side, data):
    stride = data.draw(st.integers(1, length))
    frames = (np.full((8, 8, 3), 5 * i, np.uint8) for i in range(count))
    windows = list(VideoInput(frames, [Pairs(FrameSpec(flow_side)), FrameSpec(8)]).windows(length, stride))
    last = max(count - length, 0)
    assert [window.start for window in windows] == [*range(0, last, stride), last]
    for window in windows:
        values = [5 * i for i in range(window.start, min(window.start + length, count))]
        assert window.stop - window.start == len(values)
        assert [f.mean() for f in window.frames(range(window.count("frames")))] == pytest.approx(values, abs=1)
        assert window.flow(range(window.count("flow"))) == list(itertools.pairwise(values))
        assert (window.size("frames"), window.size("flow")) == ((8, 8), (flow_side, flow_side))


@given(st.lists(st.tuples(st.sampled_from("ab"), st.floats(0, 1)), min_size=1, max_size=12), st.integers(1, 4))
def test_each_moment_takes_the_label_of_the_nearest_window(results, stride):
    windows = [Segment(i * stride, i * stride + 4, *result) for i, result in enumerate(results)]
    segments = list(merged(windows))
    assert (segments[0].start, segments[-1].end) == (0, windows[-1].end)
    assert all(a.end == b.start and a.label != b.label for a, b in itertools.pairwise(segments))
    for segment in segments:
        moments = np.arange(segment.start + 0.25, segment.end, 0.5)
        nearest = {min(windows, key=lambda window: abs(window.start + 2 - moment)) for moment in moments}
        assert {window.label for window in nearest} == {segment.label}
        assert segment.probability == pytest.approx(np.mean([window.probability for window in nearest]))


def runs_of(labels, least):
    segments = merged((Segment(i, i + 1, label, 0.5) for i, label in enumerate(labels)), least)
    return "".join(segment.label * round(segment.end - segment.start) for segment in segments)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("aaabaaa", "aaaaaaa"),
        ("baaabbb", "aaaabbb"),
        ("aaacbbbc", "aaaabbbb"),
        ("aaabcbbcbaaa", "aaabbbbbbaaa"),
        ("ab", "aa"),
    ],
)
def test_brief_runs_join_their_neighbours(labels, expected):
    assert runs_of(labels, 3) == expected


@given(st.text("abc", min_size=1, max_size=30), st.integers(0, 4))
def test_no_segment_is_too_brief_and_no_long_run_is_lost(labels, least):
    steady = runs_of(labels, least)
    assert len(steady) == len(labels)
    assert all(len(list(run)) >= min(least, len(labels)) for _, run in itertools.groupby(steady))
    for run in re.finditer(r"(.)\1*", labels):
        assert len(run[0]) < least or steady[run.start() : run.end()] == run[0]


def test_a_window_scores_as_its_frames_do_alone_and_flow_is_computed_once(runs, monkeypatch):
    recogniser, encode, fields = stair.load(runs / "two-stream"), FlowSpec.encode, []
    frames = np.stack([frame for motion in MOTIONS.values() for frame in moving_square(motion, seed=1)])
    with monkeypatch.context() as patch:
        patch.setattr(FlowSpec, "encode", lambda *args: (fields.append(field) or field for field in encode(*args)))
        windows = list(recogniser.windows(frames, window=0.7, stride=0.3, fps=10))
    assert len(fields) == 17
    assert [round(10 * window.start) for window in windows] == [0, 3, 6, 9, 11]
    for window in windows:
        alone = recogniser.predict(frames[round(10 * window.start) : round(10 * window.end)], fps=10)
        assert (window.label, window.probability) == (alone.label, pytest.approx(alone.probability))
        np.testing.assert_allclose(window.probabilities, alone.probabilities, atol=1e-6)


def test_a_timeline_finds_the_actions_in_their_order(runs):
    frames = [frame for motion in MOTIONS.values() for _ in range(2) for frame in moving_square(motion, seed=1)]
    segments = stair.load(runs / "temporal").timeline(frames, window=1, stride=1, fps=6)
    assert [segment[:3] for segment in segments] == [(2 * i, 2 * i + 2, label) for i, label in enumerate(MOTIONS)]


@pytest.mark.parametrize(("fps", "frames"), [(30, 60), (29.97, 60), (25, 52), (60, 60), (0.05, 4)])
def test_the_default_window_is_whole_clips(runs, fps, frames):
    video, model = np.zeros((200, 8, 8, 3), np.uint8), stair.load(runs / "resnet3d")  # clips of 4 frames
    model.classifier.fps = None  # so that each video keeps its rate
    first, second = itertools.islice(model.windows(video, fps=fps), 2)
    assert (first.end, second.start) == pytest.approx((frames / min(fps, 30), frames / min(fps, 30) / 2))


def test_a_time_lapse_is_brought_to_the_training_rate(runs):
    first, second = itertools.islice(
        stair.load(runs / "resnet3d").windows(np.zeros((9, 8, 8, 3), np.uint8), fps=0.05), 2
    )
    assert (first.end, second.start) == pytest.approx((2, 1))  # five clips of 4 frames, at 10 a second


def test_one_frame_is_one_segment(runs):
    (segment,) = stair.load(runs / "two-stream").timeline(np.zeros((1, 32, 32, 3), np.uint8), fps=10)
    assert segment[:2] == (0, 0.1)


@pytest.mark.parametrize("options", [{"window": 0}, {"window": 1e9}, {"stride": np.nan}, {"window": 1, "stride": 2}])
def test_impossible_windows_are_refused(runs, video, options):
    with pytest.raises(UsageError, match=list(options)[-1]):
        stair.load(runs / "resnet3d").timeline(video, **options)


def test_memory_does_not_grow_with_the_video(runs):
    recogniser, noise = stair.load(runs / "resnet3d"), np.random.default_rng(0).integers(256, size=(32, 256, 3))

    def peak(count):
        tracemalloc.start()
        recogniser.timeline(itertools.repeat(noise.astype(np.uint8), count), window=1, stride=1)
        result = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result

    peak(30)  # loads the kernels
    assert peak(900) < peak(90) + 2e6  # the records of the 810 further frames take 6 MB
