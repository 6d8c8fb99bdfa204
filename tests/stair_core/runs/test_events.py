import shutil

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator as ServersAccumulator

from stair_core.runs.events import Events
from stair_core.runs.folder import Run
from tests.support.commands import stair, training
from tests.support.events import assert_events_are_the_log


def entries(*losses, first=1):
    return [{"epoch": n, "elapsed_time": 10.0 * n, "main/loss": loss} for n, loss in enumerate(losses, first)]


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1), st.integers(1, 10**6), st.integers(0, 5))
def test_tensorboard_reads_what_was_written_or_added(tmp_path_factory, losses, first, resumed):
    folder, log = tmp_path_factory.mktemp("run"), entries(*losses, first=first)
    events = Events(folder, log[:resumed])
    for entry in log[resumed:]:
        events.add(entry)
    points = EventAccumulator(str(folder)).Reload().Scalars("main/loss")
    assert [(point.step, point.value) for point in points] == list(enumerate(losses, first))
    assert np.allclose(np.diff([point.wall_time for point in points]), 10)


def test_a_tensorboard_that_is_watching_forgets_the_epochs_that_a_kill_lost(tmp_path):
    watching = ServersAccumulator(str(tmp_path))

    def seen():
        return [(point.step, *point.tensor_proto.float_val) for point in watching.Reload().Tensors("main/loss")]

    events = Events(tmp_path, entries(5))
    assert seen() == [(1, 5)]
    for entry in entries(4, 3, 2, first=2):
        events.add(entry)
    events.path.write_bytes(events.path.read_bytes()[:-9])  # killed while it wrote
    assert seen() == [(1, 5), (2, 4), (3, 3)]
    events = Events(tmp_path, entries(5))
    assert seen() == [(1, 5)]
    events.add(*entries(4.5, first=2))
    assert seen() == [(1, 5), (2, 4.5)]


def test_events_follow_the_log_when_a_run_is_extended_or_goes_back_to_its_snapshot(runs, data, tmp_path):
    run = Run(shutil.copytree(runs / "resnet3d", tmp_path / "run"))
    assert_events_are_the_log(run)
    (theirs := run.folder / "events.out.tfevents.1.my-host").write_text("another program's")
    second_epoch = run.snapshot_path.read_bytes()
    for epochs in (3, 4):
        run.snapshot_path.write_bytes(second_epoch)
        stair(*training("resnet3d-small", data, run.folder, epochs=epochs))
        assert len(run.log()) == epochs
        assert_events_are_the_log(run)
    assert theirs.exists()
