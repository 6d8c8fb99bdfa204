"""`stair evaluate`, as a user meets it."""

import os
import shutil

import pytest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from stair.report.review import review, write_review
from stair_core.runs.folder import Run
from tests.support.commands import contents, stair, training
from tests.support.fabricate import make_run

RESNET = "resnet3d-small"


@pytest.fixture
def resnet(runs, tmp_path):
    return shutil.copytree(runs / "resnet3d", tmp_path / "resnet3d")


@pytest.mark.parametrize("kind", ["resnet3d", "lrcn", "two-stream"])
def test_evaluating_again_with_workers_gives_the_same_bits(runs, tmp_path, kind):
    copy = shutil.copytree(runs / kind, tmp_path / kind)
    stair("evaluate", copy, "--workers=2")
    (results,) = map(Run, (copy / "evaluations").iterdir())
    assert (results.scores().probabilities == Run(copy).scores().probabilities).all()
    assert results.metrics() == Run(copy).metrics()


def test_other_data_is_matched_by_class_name_and_leaks_are_marked(resnet, data, tmp_path):
    own, model = Run(resnet).metrics(), (resnet / "model.npz").read_bytes()
    other = tmp_path / "other"
    shutil.copytree(data / "val/up", other / "up")
    shutil.copytree(data / "train/sideways", other / "sideways")
    assert "trained on 5 of the 7 scored videos" in stair("evaluate", resnet, other).out
    (results,) = (resnet / "evaluations").iterdir()
    scores = Run(results).scores()
    assert scores.labels.tolist() == [1] * 5 + [2] * 2
    assert (scores.probabilities[-2:] == Run(resnet).scores().probabilities[-2:]).all()
    assert (Run(resnet).metrics(), (resnet / "model.npz").read_bytes()) == (own, model)
    (other / "up").rename(other / "dancing")
    assert "does not know: dancing" in stair("evaluate", resnet, other, status=1).err


def test_the_runs_own_results_survive_a_namesake_dataset_and_lost_videos(data, tmp_path):
    root, run = shutil.copytree(data, tmp_path / "data"), tmp_path / "run"
    stair(*training(RESNET, root, run))
    before = contents(run)
    namesake = shutil.copytree(data, tmp_path / "namesake")
    shutil.copy(data / "val/up/val020.mp4", namesake / "val/down/val000.mp4")
    stair("evaluate", run, namesake)
    (root / "val/up/val020.mp4").write_text("damaged")
    assert "5 of 6 validation videos scored" in stair("evaluate", run).out
    assert len(list((run / "evaluations").iterdir())) == 2
    assert contents(run).items() >= before.items()


def test_class_folders_that_have_grown_are_still_split_for_their_own_run(data, tmp_path):
    root = shutil.copytree(data / "train", tmp_path / "data")
    stair(*training(RESNET, root, tmp_path / "run"))
    shutil.copy(data / "val/up/val020.mp4", root / "up")
    assert "3 of 3 validation videos scored" in stair("evaluate", tmp_path / "run").out


def test_validation_files_that_were_replaced_in_place_leave_the_runs_own_scores(data, tmp_path):
    root, run = shutil.copytree(data, tmp_path / "data"), tmp_path / "run"
    stair(*training(RESNET, root, run))
    before = contents(run)
    shutil.copy(data / "train/up/train020.mp4", root / "val/up/val020.mp4")
    stair("evaluate", run)
    (results,) = map(Run, (run / "evaluations").iterdir())
    assert (results.scores().probabilities != Run(run).scores().probabilities).any()
    assert contents(run).items() >= before.items()
    assert "own results are never replaced" in stair("evaluate", run, "--out", run, status=1).err


def test_a_read_only_run_is_scored(resnet, tmp_path, monkeypatch):
    before, access = set(resnet.rglob("*")), os.access  # permissions would not stop a test that runs as root
    monkeypatch.setattr(os, "access", lambda path, mode: (path, mode) != (resnet, os.W_OK) and access(path, mode))
    result = stair("evaluate", resnet)
    assert "only printed" in result.err and "Confusion matrix" in result.out
    stair("evaluate", resnet, "--out", tmp_path / "results")
    assert Run(tmp_path / "results").metrics() == Run(resnet).metrics()
    assert set(resnet.rglob("*")) == before


def test_any_model_is_reviewed_and_the_paper_is_left_out_of_it(runs, tmp_path):
    printed = stair("evaluate", runs / "two-stream", "--out", tmp_path).out
    wrong = (~Run(tmp_path).scores().correct).sum()
    for part in (
        "Average fusion: top-1",
        "SVM fusion: top-1",
        "chance 33.3%",
        f"{6 - wrong} of 6 validation videos are",
    ):
        assert part in printed
    assert "paper" not in printed and "top-5" not in printed
    assert len((tmp_path / "mistakes.csv").read_text().splitlines()) == 1 + wrong
    assert (tmp_path / "confusion.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("n_classes", [6, 10, 30])
def test_the_reviews_figures_are_scikit_learns(tmp_path, n_classes):
    run = make_run(tmp_path / "r", "lrcn", 0.6, classes=[f"class{i}" for i in range(n_classes)], videos=301)
    scores, printed = run.scores(), review(run)
    rows = [line.split()[2:] for line in printed.splitlines() if line.split()[1:2] in [[c] for c in scores.classes]]
    precision, recall, *_ = precision_recall_fscore_support(scores.labels, scores.predictions)
    matrix = confusion_matrix(scores.labels, scores.predictions)[:, : n_classes if n_classes <= 20 else 0]
    expected = [[*map(str, row), f"{p:.1%}", f"{r:.1%}"] for row, p, r in zip(matrix, precision, recall, strict=True)]
    assert rows[:n_classes] == expected
    assert ("top-5" in printed) == (n_classes >= 10)


def test_a_users_file_in_the_reviews_way_is_kept(tmp_path, capsys):
    run = make_run(tmp_path / "r", "lrcn")
    (run.folder / "mistakes.csv").write_text("my notes")
    write_review(run)
    assert (run.folder / "mistakes.csv").read_text() == "my notes"
    assert "mistakes.csv is in the way" in capsys.readouterr().err
    assert "confusion.png" in review(run) and "mistakes.csv" not in review(run)
