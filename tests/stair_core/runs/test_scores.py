import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, top_k_accuracy_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from stair_core.runs.scores import Scores, wilson_interval
from two_stream.fusion import fit_svm, stacked
from two_stream.svm import crammer_singer


@given(st.integers(1, 20_000), st.floats(0, 1))
def test_the_interval_is_scipys(total, share):
    right = round(total * share)
    assert wilson_interval(right, total) == pytest.approx(
        binomtest(right, total).proportion_ci(0.95, "wilson"), abs=1e-6
    )


@given(st.integers(0, 1000), st.integers(6, 12), st.integers(1, 50))
def test_accuracies_are_scikit_learns(seed, n_classes, n_videos):
    rng = np.random.default_rng(seed)
    labels, probabilities = rng.integers(n_classes, size=n_videos), rng.dirichlet(np.ones(n_classes), n_videos)
    scores = Scores(tuple(map(str, range(n_classes))), tuple(map(str, range(n_videos))), labels, probabilities)
    summary, every = scores.accuracy(), range(n_classes)
    for k in (1, 5):
        assert getattr(summary, f"video_top{k}") == pytest.approx(
            top_k_accuracy_score(labels, probabilities, k=k, labels=every)
        )
    expected = confusion_matrix(labels, probabilities.argmax(axis=1), labels=every)
    assert (scores.confusion() == expected).all()
    assert [entry.videos for entry in summary.per_class.values()] == expected.sum(axis=1).tolist()


def test_top5_of_two_classes_is_whole():
    assert Scores(("a", "b"), ("x",), np.array([1]), np.array([[0.9, 0.1]])).accuracy().video_top5 == 1


@pytest.mark.parametrize("present", [[0, 1, 2, 3], [0, 2, 3], [1, 3]])
def test_the_stored_svm_decides_as_scikit_learns(present):
    rng = np.random.default_rng(0)
    labels = rng.choice(present, 200)
    streams = [np.stack([rng.dirichlet(1 + 2 * np.eye(4)[label]) for label in labels]) for _ in range(2)]
    weights, biases = fit_svm([scores[:100] for scores in streams], labels[:100])
    features = np.hstack([normalize(scores) for scores in streams])
    svm = LinearSVC(multi_class="crammer_singer", random_state=0).fit(features[:100], labels[:100])
    assert ((stacked(streams).array @ weights.T + biases).argmax(axis=1) == svm.predict(features)).all()


@pytest.mark.parametrize(("n_classes", "sharpness"), [(3, 0.2), (30, 1), (30, 4)])
def test_the_svm_finds_liblinears_optimum(n_classes, sharpness):
    rng = np.random.default_rng(0)
    labels = np.arange(600) % n_classes
    logits = rng.normal(size=(2, 600, n_classes)) + 2 * np.eye(n_classes)[labels]
    features = np.hstack([normalize(np.exp(sharpness * own)) for own in logits])
    exact = LinearSVC(multi_class="crammer_singer", tol=1e-7, max_iter=10**6, random_state=0).fit(features, labels)
    weights, biases = crammer_singer(features, labels)
    np.testing.assert_allclose(features @ weights.T + biases, exact.decision_function(features), atol=0.01)


@pytest.mark.parametrize("alikeness", [0, 0.5, 1])
def test_the_interval_covers_the_true_accuracy_when_a_recordings_clips_are_alike(alikeness):
    rng, groups, labels = np.random.default_rng(0), np.arange(240) // 20, np.zeros(240, int)
    covered = []
    for _ in range(300):
        shared, own = rng.random(12)[groups] < 0.7, rng.random(240) < 0.7
        right = np.where(rng.random(240) < alikeness, shared, own)
        scores = Scores(("a", "b"), ("",) * 240, labels, np.stack([right, ~right], axis=1).astype("f"), groups=groups)
        low, high = scores.accuracy().interval
        covered.append(low <= 0.7 <= high)
    assert 0.92 < np.mean(covered) < 0.995


def test_videos_that_share_no_group_keep_wilsons_interval():
    scores = Scores(("a", "b"), tuple("xyz"), np.array([0, 0, 1]), np.eye(2)[[0, 0, 0]], groups=np.arange(3))
    assert scores.accuracy().interval == pytest.approx(binomtest(2, 3).proportion_ci(0.95, "wilson"), abs=1e-6)
