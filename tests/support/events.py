"""Reading a run's events back with TensorBoard itself."""

import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

TAGS = "lr main/loss main/accuracy validation/main/loss validation/main/accuracy train_seconds data_wait_seconds"


def assert_events_are_the_log(run):
    """The loader drops nothing, so a point that is there twice, or was left by a lost epoch, shows."""
    paths = sorted(run.folder.glob("*tfevents*.stair"))
    events = [event for path in paths for event in LegacyEventFileLoader(str(path)).Load()]
    points = [(event.step, value.tag, value.simple_value) for event in events for value in event.summary.value]
    log = [(entry["epoch"], tag, pytest.approx(entry[tag], rel=1e-6)) for entry in run.log() for tag in TAGS.split()]
    assert log and points == log
