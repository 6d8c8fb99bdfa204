"""`stair fuse`: a spatial and a temporal run become one model, from the scores that they have stored."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stair.models import load_classifier
from stair.training import library_versions
from stair_core.errors import StairError, UsageError
from stair_core.evaluation import write_results
from stair_core.runs import Run
from stair_core.scores import Scores
from two_stream.fusion import TwoStream, fit_svm


def fuse(spatial: Run, temporal: Run, out: Run) -> None:
    streams = spatial, temporal
    record = _record(spatial, temporal)
    counts = [run.metrics()["videos"] for run in streams]
    with out.locked():
        earlier = out.earlier_record()
        if earlier and _identity(earlier) != _identity(record):
            raise StairError(f"{out.folder} holds another run, {earlier['name']}. Choose another --out.")
        if not all(run.scores_path("holdout").exists() for run in streams):
            raise StairError("the streams held out no readable training videos to fit the SVM on. Add more videos.")
        holdout = _shared([run.scores("holdout") for run in streams])
        svm = fit_svm([scores.probabilities for scores in holdout], holdout[0].labels)
        model = TwoStream(
            load_classifier(spatial.folder).networks[0], load_classifier(temporal.folder).networks[0], *svm
        )
        out.metrics_path.unlink(missing_ok=True)
        out.write_record(record)
        model.save(out.model_path)
        validation = _shared([run.scores() for run in streams])
        seen = max(count["seen_in_training"] for count in counts)
        videos = counts[0] | {"scored": len(validation[0].ids), "seen_in_training": seen}
        write_results(model, validation, videos, record, record["dataset"], out)


def _record(spatial: Run, temporal: Run) -> dict[str, Any]:
    records = {"spatial": spatial.record(), "temporal": temporal.record()}
    for run, (kind, record) in zip((spatial, temporal), records.items(), strict=True):
        if record["kind"] != kind:
            raise UsageError(f"{run.folder} is a run of {record['name']}. Give the spatial run, then the temporal one.")
    datasets = [record["dataset"] for record in records.values()]
    if datasets[0]["fingerprint"] != datasets[1]["fingerprint"]:
        raise StairError(f"{spatial.folder} and {temporal.folder} were trained on different datasets or splits.")
    recipes = {kind: record["recipe"] for kind, record in records.items()}
    return {
        "name": TwoStream.kind,
        "kind": TwoStream.kind,
        "recipe": {"seed": recipes["spatial"]["seed"], **recipes},
        "init": records["spatial"]["init"],
        "dataset": min(datasets, key=lambda dataset: dataset["train"]["readable"]),
        "deviations": [f"{kind}: {text}" for kind, record in records.items() for text in record["deviations"]],
        "versions": library_versions(),
    }


def _identity(record: dict[str, Any]) -> tuple[Any, ...]:
    """What must stay the same for a fusion to replace an earlier one: all but how long the streams were trained."""
    streams = [record["recipe"].get(kind, {}) | {"epochs": 0, "micro_batch": 0} for kind in ("spatial", "temporal")]
    return record["kind"], record["dataset"]["fingerprint"], streams


def _shared(streams: Sequence[Scores]) -> list[Scores]:
    """The streams' scores for the videos that both could read. Both keep the dataset's order."""
    shared = set(streams[0].ids) & set(streams[1].ids)
    kept = [np.array([video in shared for video in scores.ids]) for scores in streams]
    ids = tuple(video for video in streams[0].ids if video in shared)
    return [Scores(s.classes, ids, s.labels[k], s.probabilities[k]) for s, k in zip(streams, kept, strict=True)]
