"""The SVM of `stair fuse` beside LIBLINEAR, on made-up scores for as many videos as a tenth of STAIR's training set."""

import argparse
import time

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from two_stream.svm import crammer_singer

VIDEOS = 9261


def stream_scores(classes: int, rng: np.random.Generator):
    """Two streams that are each right about two times in three, and their labels."""
    labels = np.arange(VIDEOS) % classes
    logits = rng.normal(size=(2, VIDEOS, classes))
    logits[:, np.arange(VIDEOS), labels] += np.sqrt(2 * np.log(classes))
    return np.hstack([normalize(np.exp(3 * own)) for own in logits]), labels


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, default=100, help="with 1000, LIBLINEAR takes minutes")
    classes, rng = parser.parse_args(argv).classes, np.random.default_rng(0)
    (features, labels), (unseen, truth) = stream_scores(classes, rng), stream_scores(classes, rng)

    def liblinear(features, labels):
        # At the tolerance that ours has for this many videos.
        svm = LinearSVC(multi_class="crammer_singer", tol=0.01, max_iter=10**5, random_state=0).fit(features, labels)
        return svm.coef_, svm.intercept_

    crammer_singer(np.eye(2), np.arange(2))  # compiles
    print(f"| {classes} classes | Seconds | Accuracy on other videos |\n|---|--:|--:|")
    for name, fit in (("ours", crammer_singer), ("LIBLINEAR", liblinear)):
        start = time.perf_counter()
        weights, biases = fit(features, labels)
        seconds = time.perf_counter() - start
        print(f"| {name} | {seconds:.2f} | {((unseen @ weights.T + biases).argmax(axis=1) == truth).mean():.2%} |")


if __name__ == "__main__":
    main()
