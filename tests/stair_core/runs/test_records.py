"""A run's JSON files are checked when they are read, and its results are replaced whole or not at all."""

import json
import shutil
from pathlib import Path

import pytest

from stair_core.runs.folder import Run, find_runs
from tests.support.commands import contents, stair, training

RESNET = "resnet3d-small"


@pytest.fixture
def run(runs, tmp_path):
    return Run(shutil.copytree(runs / "resnet3d", tmp_path / "run"))


def key_paths(content):
    for key, value in content.items():
        yield [key]
        if key in ("recipe", "dataset", "train", "videos") and isinstance(value, dict):
            yield from ([key, *path] for path in key_paths(value))


@pytest.mark.parametrize("name", ["recipe.json", "metrics.json"])
def test_any_misspelt_key_is_an_error_that_names_the_file(run, name):
    text = (run.folder / name).read_text()
    for *parents, key in key_paths(json.loads(text)):
        content = inner = json.loads(text)
        for parent in parents:
            inner = inner[parent]
        inner[key + "x"] = inner.pop(key)
        (run.folder / name).write_text(json.dumps(content))
        error = stair("report", run.folder, "--only=table5", status=1).err
        assert name in error and (key in error or key == "format")


def results(run):
    return {path: content for path, content in contents(run.folder).items() if ".draft" not in path.parts}


def test_a_run_stays_finished_when_its_snapshot_is_damaged(run, data):
    run.snapshot_path.write_bytes(b"damaged")
    before = results(run)
    assert "snapshot.npz" in stair(*training(RESNET, data, run.folder, epochs=3), status=1).err
    assert results(run) == before
    assert "is finished" in stair(*training(RESNET, data, run.folder)).err


def test_a_run_stays_finished_until_the_longer_one_is(run, data, monkeypatch):
    kept = run.record_path, run.model_path, run.scores_path(), run.metrics_path
    before = [path.read_bytes() for path in kept]

    def full(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Run, "write_metrics", full)  # the very last write
        stair(*training(RESNET, data, run.folder, epochs=3), status=1)
    assert [path.read_bytes() for path in kept] == before
    assert find_runs(run.folder) == [run]
    stair(*training(RESNET, data, run.folder, epochs=3))
    assert run.record().recipe["epochs"] == 3 and run.model_path.read_bytes() != before[1]
    assert not (run.folder / ".draft").exists()


def test_new_results_that_were_half_moved_into_place_are_completed(run, data, monkeypatch):
    rename = Path.replace

    def killed_at_the_record(path, target):
        if target == run.record_path:
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", killed_at_the_record)
        stair(*training(RESNET, data, run.folder, epochs=3), status=1)
    assert not run.finished  # the new model does not pass under the old results
    assert "is finished" in stair(*training(RESNET, data, run.folder, epochs=3)).err
