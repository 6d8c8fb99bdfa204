from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from stair.results.reading import read_results
from stair.tables import errors
from tests.support.fabricate import make_run, make_scores

CLASSES = ("drinking", "cooking", "sitting_down", "standing_up", "smiling")
LABELS = [0, 0, 1, 1, 2, 2, 3, 3]  # no video is "smiling"
PREDICTIONS = [0, 0, 1, 0, 3, 3, 3, 0]


def cells(table):
    return [row.cells for row in table.rows]


@pytest.fixture
def data(tmp_path):
    make_run(tmp_path / "r", "lrcn", scores=make_scores(CLASSES, LABELS, PREDICTIONS))
    return read_results(tmp_path)[0]


def test_accuracy_by_class_and_by_group(data):
    assert dict(cells(errors.per_class(data))) == dict(zip(CLASSES, (100, 50, 0, 50, None), strict=True))
    assert cells(errors.per_group(data)) == [["kitchen", "2", 75], ["solo", "3", 25]]


def test_a_hard_group_is_also_scored_among_its_own_classes(data):
    # The standing_up video that was taken for drinking has its own class second.
    assert [row[2:] for row in cells(errors.hard_groups(data))] == [["all classes", 25], ["these 2 (chance 50%)", 50]]


def test_confused_pairs_are_mistakes_only_with_the_commonest_first(data):
    assert cells(errors.confused_pairs(data)) == [
        ["sitting_down", "standing_up", 100],
        ["cooking", "drinking", 50],
        ["standing_up", "drinking", 50],
    ]


def test_a_perfect_model_has_no_confused_pairs(tmp_path):
    make_run(tmp_path / "r", "lrcn", 1.0)
    assert cells(errors.confused_pairs(read_results(tmp_path)[0])) == []


def test_seeds_are_pooled(data, tmp_path):
    make_run(tmp_path / "s", "lrcn", scores=make_scores(CLASSES, LABELS, LABELS), seed=1)
    assert [row[1] for row in cells(errors.per_class(read_results(tmp_path)[0]))] == [100, 75, 50, 75, None]


def test_fusions_are_compared_video_by_video_within_each_run(tmp_path):
    labels = np.zeros(20, int)
    svm = make_scores("ab", labels, np.arange(20) < 3)
    average = replace(svm, probabilities=make_scores("ab", labels, np.isin(range(20), range(2, 11))).probabilities)
    make_run(tmp_path / "a", "two-stream", scores=svm, average=average)
    make_run(tmp_path / "b", "two-stream", scores=svm, average=svm, seed=1)
    first, second = cells(errors.fusion_test(read_results(tmp_path)[0]))
    assert first[3:] == [20, 8, 2, 30, pytest.approx(2 * (1 + 10 + 45) / 1024)]
    assert second[3:] == [20, 0, 0, 0, 1]


@given(st.integers(0, 3000), st.integers(1, 3000))
def test_mcnemar_is_the_two_sided_binomial_test(wins, losses):
    assert errors.mcnemar(wins, losses) == pytest.approx(binomtest(wins, wins + losses).pvalue, rel=1e-6, abs=1e-200)
