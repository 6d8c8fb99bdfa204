"""Scoring videos by a model's test protocol, and writing the result into a run folder."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec.structs import asdict

from stair_core.console import progress_bar
from stair_core.datasets import Dataset, Video
from stair_core.errors import StairError
from stair_core.loading.loader import Loader, Request
from stair_core.loading.prepared import PreparedDataset
from stair_core.models.classifier import Classifier, Probabilities
from stair_core.models.network import Network
from stair_core.parallel.world import World
from stair_core.runs.data_record import DatasetId
from stair_core.runs.folder import Run
from stair_core.runs.records import Accuracy, Metrics, Scored
from stair_core.runs.scores import Scores


def check_classes(classifier: Classifier, dataset: Dataset) -> None:
    if unknown := sorted({dataset.classes[video.label] for video in dataset.val} - set(classifier.classes)):
        raise StairError(
            f"{dataset.root} has classes that the model does not know: {', '.join(unknown)}. "
            f"It knows: {', '.join(classifier.classes)}."
        )


def score_videos(network: Network, prepared: PreparedDataset, videos: Sequence[Video], world: World) -> Scores:
    """Score each video once, each rank taking a share. Labels are matched to the network's classes by name."""
    recipe, index = network.recipe, {name: i for i, name in enumerate(network.classes)}
    labels = np.array([index[prepared.dataset.classes[video.label]] for video in videos], np.int64)
    own = world.share(range(len(videos)))

    def plan() -> Iterator[tuple[int, list[Request]]]:
        for i in own:
            with prepared.open_source(videos[i].id) as source:
                batches = network.test_batches(source)
            yield from ((i, [Request(videos[i].id, view) for view in views]) for views in batches)

    rows, right, views = {}, 0, 0
    with (
        Loader(network.sampling, prepared.open_source, recipe.test_size, recipe.test_batch, world) as loader,
        progress_bar(f"testing {recipe.name}", len(own), "video") as bar,
    ):
        for i, batches in itertools.groupby(loader.load(plan()), lambda tagged: tagged[0]):
            scores = np.concatenate([network.probabilities(batch) for _, batch in batches])
            if not np.isfinite(scores).all():
                raise StairError(f"the model's scores for {videos[i].id} are not finite: its weights have diverged.")
            rows[i] = scores.mean(axis=0)
            right, views = right + int((scores.argmax(axis=1) == labels[i]).sum()), views + len(scores)
            bar.update()
    parts, rights, counts = zip(*world.gather((rows, right, views)), strict=True)
    probabilities = np.stack([parts[i % world.size][i] for i in range(len(videos))])
    ids = tuple(video.id for video in videos)
    numbers: dict[str, int] = {}
    groups = np.array([numbers.setdefault(video.group, len(numbers)) for video in videos], np.int64)
    return Scores(
        network.classes, ids, labels, probabilities, sum(rights) / sum(counts), groups, prepared.identities(videos)
    )


def evaluate(classifier: Classifier, prepared: PreparedDataset, out: Run, world: World) -> None:
    """Score the validation videos, and write the scores and metrics.json."""
    classifier.use(world.gpu)
    videos = prepared.usable(prepared.dataset.val)
    scores = [score_videos(network, prepared, videos, world) for network in classifier.networks]
    if world.is_root:
        data, seen = prepared.record(), prepared.count_seen(videos, classifier.trained_on)
        counts = Scored(**asdict(data.val), scored=len(videos), seen_in_training=seen)
        write_results(classifier, scores, counts, data.id, out)


def write_results(classifier: Classifier, scores: Sequence[Scores], videos: Scored, data: DatasetId, out: Run) -> None:
    """`scores` are those of the classifier's networks, for the same videos."""
    first, probabilities = scores[0], [part.probabilities for part in scores]

    def store(part: str, combined: Probabilities) -> Accuracy:
        result = replace(first, probabilities=combined, clip_top1=first.clip_top1 if len(scores) == 1 else None)
        result.save(out.scores_path(part))
        return result.accuracy()

    accuracy = store("validation", classifier.combine(probabilities))
    others = {name: store(f"validation-{name}", own) for name, own in classifier.alternatives(probabilities).items()}
    out.write_metrics(Metrics(**asdict(accuracy), dataset=data, videos=videos, alternatives=others))
