"""`stair fuse`: a spatial and a temporal run become one model, from the scores that they have stored."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stair.catalogue import load_classifier, recorded_fields
from stair.training.train import MAY_CHANGE, library_versions
from stair_core.datasets.dataset import refuse_inside
from stair_core.errors import StairError, UsageError
from stair_core.models.fusion import Fusion
from stair_core.models.network import Network
from stair_core.runs.folder import Run
from stair_core.runs.scores import Scores
from stair_core.training.evaluation import write_results
from two_stream.fusion import TwoStream, fit_svm


def fuse(spatial: Run, temporal: Run, out: Run) -> None:
    streams = spatial, temporal
    for run, wanted in zip(streams, TwoStream.recipe_types, strict=True):
        if (own := run.record())["kind"] != wanted.kind:
            raise UsageError(f"{run.folder} is a run of {own['name']}. Give the spatial run, then the temporal one.")
    record = fused_record(TwoStream.kind, streams)
    for run in streams:
        run.metrics()  # raises unless it is finished
    refuse_inside(Path(record["dataset"]["root"]), out.folder)
    with out.locked():
        refuse_other_run(out, record)
        if not all(run.scores_path("holdout").exists() for run in streams):
            raise StairError("the streams held out no readable training videos to fit the SVM on. Add more videos.")
        holdout = _shared([run.scores("holdout") for run in streams])
        svm = fit_svm([scores.probabilities for scores in holdout], holdout[0].labels)
        write_fusion(TwoStream(load_network(spatial), load_network(temporal), *svm), streams, record, out)


def load_network(stream: Run) -> Network:
    return load_classifier(stream.folder).networks[0]


def fused_record(kind: str, streams: Sequence[Run]) -> dict[str, Any]:
    """The recipe.json of a fusion of these runs."""
    records = [run.record() for run in streams]
    datasets = [record["dataset"] for record in records]
    if len({dataset["fingerprint"] for dataset in datasets}) > 1:
        folders = " and ".join(str(run.folder) for run in streams)
        raise StairError(f"{folders} were trained on different datasets or splits.")
    return {
        "name": kind,
        "kind": kind,
        "recipe": {"seed": records[0]["recipe"]["seed"], **{record["kind"]: record["recipe"] for record in records}},
        "init": records[0]["init"],
        "dataset": min(datasets, key=lambda dataset: dataset["train"]["readable"]),
        "deviations": [f"{record['kind']}: {text}" for record in records for text in record["deviations"]],
        "versions": library_versions(),
    }


def refuse_other_run(out: Run, record: dict[str, Any]) -> None:
    earlier = out.earlier_record()
    if earlier and _identity(earlier) != _identity(record):
        raise StairError(f"{out.folder} holds another run, {earlier['name']}. Choose another --out.")


def write_fusion(model: Fusion, streams: Sequence[Run], record: dict[str, Any], out: Run) -> None:
    """Save the model, and its results from the validation scores that its streams have stored."""
    counts = [run.metrics()["videos"] for run in streams]
    validation = _shared([run.scores() for run in streams])
    out.metrics_path.unlink(missing_ok=True)
    out.write_record(record)
    model.save(out.model_path)
    seen = max(count["seen_in_training"] for count in counts)
    videos = counts[0] | {"scored": len(validation[0].ids), "seen_in_training": seen}
    write_results(model, validation, videos, record, record["dataset"], out)


def _identity(record: dict[str, Any]) -> tuple[Any, ...]:
    """What must stay the same for a fusion to replace an earlier one: all but how long the streams were trained."""
    recipes = (each for each in recorded_fields(record).values() if isinstance(each, dict))
    streams = [each | dict.fromkeys(MAY_CHANGE) for each in recipes]
    return record["kind"], record["dataset"]["fingerprint"], streams


def _shared(streams: Sequence[Scores]) -> list[Scores]:
    """The streams' scores for the videos that both could read. Both keep the dataset's order."""
    shared = set(streams[0].ids) & set(streams[1].ids)
    kept = [np.array([video in shared for video in scores.ids]) for scores in streams]
    ids = tuple(video for video in streams[0].ids if video in shared)
    return [Scores(s.classes, ids, s.labels[k], s.probabilities[k]) for s, k in zip(streams, kept, strict=True)]
