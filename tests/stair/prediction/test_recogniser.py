import itertools
import subprocess
import sys

import numpy as np
import pytest

import stair
from stair_core.errors import StairError, UsageError
from stair_core.runs.folder import Run
from stair_core.streams import FrameSpec
from stair_core.video import read_frames
from tests.stair.prediction.conftest import MOTIONS
from tests.support.commands import moving_square
from tests.support.copies import COPIES
from tests.support.videos import encode


@pytest.mark.parametrize("kind", ["resnet3d", "lrcn", "spatial", "temporal", "two-stream"])
def test_a_raw_video_gets_the_scores_that_evaluate_stored(runs, data, kind):
    recogniser, stored = stair.load(runs / kind / "model.npz"), Run(runs / kind).scores()
    assert recogniser.classes == stored.classes
    assert len(np.unique(stored.probabilities, axis=0)) == 6
    ours = [recogniser.predict(str(data / video)).probabilities for video in stored.ids]
    np.testing.assert_allclose(ours, stored.probabilities, rtol=1e-6)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["resnet3d", "lrcn", "two-stream"])
def test_the_gpu_agrees_with_the_cpu(runs, video, kind):
    on_cpu, on_gpu = stair.load(runs / kind), stair.load(runs / kind, gpu=0)
    expected = on_cpu.predict(video)
    np.testing.assert_allclose(next(on_gpu.predict_each([video])).probabilities, expected.probabilities, atol=0.03)
    assert on_gpu.timeline(video)[0].probability == pytest.approx(expected.probability, abs=0.03)


def test_frames_score_as_their_file_does(runs, video):
    recogniser, frames = stair.load(runs / "two-stream"), np.stack(list(read_frames(video, FrameSpec(None))))
    expected = recogniser.predict(video).probabilities
    for same in (frames, list(frames), iter(frames), frames[..., ::-1].copy()[..., ::-1]):
        np.testing.assert_array_equal(recogniser.predict(same).probabilities, expected)
    np.testing.assert_array_equal(recogniser.predict(frames.repeat(6, 0), fps=60).probabilities, expected)
    assert not np.array_equal(recogniser.predict(frames.repeat(2, 0)).probabilities, expected)
    assert recogniser.predict(frames[:1]).probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "frames",
    [np.zeros((4, 32, 32, 3)), np.zeros((32, 32, 3), np.uint8), np.zeros((4, 3, 32, 32), np.uint8), [], None, 5],
    ids=["floats", "one image", "channels first", "empty", "None", "a number"],
)
def test_what_is_not_a_video_is_refused(runs, frames):
    recogniser = stair.load(runs / "two-stream")
    for method in (recogniser.predict, recogniser.timeline):
        with pytest.raises(StairError, match="frame"):
            method(frames)


@pytest.mark.parametrize("fps", [5, 30, 60])
def test_frames_in_one_reused_buffer_score_as_fresh_ones(runs, fps):
    recogniser, frames = stair.load(runs / "two-stream"), list(moving_square((2, 0), seed=1))

    def refilled(buffer):
        for frame in frames:
            buffer[...] = frame
            yield buffer

    expected = recogniser.predict(frames, fps=fps).probabilities
    np.testing.assert_array_equal(recogniser.predict(refilled(frames[0].copy()), fps=fps).probabilities, expected)
    assert recogniser.timeline(refilled(frames[0].copy()), fps=fps) == recogniser.timeline(frames, fps=fps)


def test_frames_over_five_minutes_get_no_single_label(runs):
    recogniser, frame = stair.load(runs / "resnet3d"), np.zeros((8, 8, 3), np.uint8)
    recogniser.predict(itertools.repeat(frame, 300), fps=1)
    for frames in (itertools.repeat(frame), [frame] * 301):
        with pytest.raises(StairError, match="timeline"):
            recogniser.predict(frames, fps=1)


def test_an_unlikely_label_is_unknown(runs, video):
    recogniser = stair.load(runs / "resnet3d")
    sure = recogniser.predict(video)
    assert recogniser.predict(video, min_probability=sure.probability).label == sure.label
    unsure = recogniser.predict(video, min_probability=sure.probability + 1e-6)
    assert (unsure.label, unsure.top()) == ("unknown", sure.top())
    assert [segment.label for segment in recogniser.timeline(video, min_probability=1)] == ["unknown"]
    with pytest.raises(UsageError, match="min_probability"):
        recogniser.predict(video, min_probability=80)


def test_predicting_leaves_the_start_method_open(runs, video):
    code = "import multiprocessing as m, sys, stair; stair.load(sys.argv[1]).timeline(sys.argv[2])"
    subprocess.run([sys.executable, "-c", f"{code}; m.set_start_method('spawn')", runs / "resnet3d", video], check=True)


def test_one_path_is_not_taken_for_several(runs):
    with pytest.raises(UsageError, match="call predict"):
        next(stair.load(runs / "resnet3d").predict_each("clip.mp4"))


@pytest.mark.parametrize("fps", [0, -1, float("nan"), float("inf"), "30", None])
def test_an_impossible_rate_is_refused(runs, fps):
    with pytest.raises(UsageError, match="fps"):
        stair.load(runs / "resnet3d").predict(np.zeros((4, 32, 32, 3), np.uint8), fps=fps)


@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_gets_the_same_label(runs, tmp_path, copy):
    recogniser = stair.load(runs / "temporal")
    for label, motion in MOTIONS.items():
        frames = list(moving_square(motion, seed=1))
        original = recogniser.predict(encode(tmp_path / "original.mp4", frames, fps=10))  # the rate of training
        copied = recogniser.predict(COPIES[copy](tmp_path / "copy", frames, 10))
        assert original.label == copied.label == label
        np.testing.assert_allclose(copied.probabilities, original.probabilities, atol=0.1)


def test_diverged_weights_give_no_label(runs, video):
    recogniser = stair.load(runs / "resnet3d")
    recogniser.classifier.networks[0].link.fc.b.array[0] = np.nan
    with pytest.raises(StairError, match="not finite"):
        recogniser.predict(video)


def test_importing_the_package_is_light():
    code = "import sys, stair.cli, stair.commands.predict; print(*{'numpy', 'chainer', 'av'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()
