"""`stair fuse`: a spatial and a temporal run become one model, from the scores that they have stored."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from stair.catalogue import load_classifier
from stair.results.recipes import recipes_of
from stair.training.train import MAY_CHANGE, library_versions
from stair_core.datasets.dataset import refuse_inside
from stair_core.errors import StairError, UsageError
from stair_core.models.fusion import Fusion
from stair_core.models.network import Network
from stair_core.runs.folder import Run
from stair_core.runs.records import Record
from stair_core.runs.scores import Scores
from stair_core.training.evaluation import write_results
from two_stream.fusion import TwoStream, fit_svm


def fuse(spatial: Run, temporal: Run, out: Run) -> None:
    streams = spatial, temporal
    for run, wanted in zip(streams, TwoStream.recipe_types, strict=True):
        if (own := run.record()).kind != wanted.kind:
            raise UsageError(f"{run.folder} is a run of {own.name}. Give the spatial run, then the temporal one.")
    record = fused_record(TwoStream.kind, streams)
    for run in streams:
        run.metrics()  # raises unless it is finished
    refuse_inside(Path(record.dataset.root), out.folder)
    with out.locked():
        refuse_other_run(out, record)
        if not all(run.scores_path("holdout").exists() for run in streams):
            raise StairError("the streams have scored no training videos to fit the SVM on. Add more videos.")
        holdout = _shared([run.scores("holdout") for run in streams])
        svm = fit_svm([scores.probabilities for scores in holdout], holdout[0].labels)
        model = TwoStream(load_network(spatial), load_network(temporal), *svm, holdout[0].identities)
        write_fusion(model, streams, record, out)


def load_network(stream: Run) -> Network:
    return load_classifier(stream.folder).networks[0]


def fused_record(kind: str, streams: Sequence[Run], **settings: Any) -> Record:
    """The recipe.json of a fusion of these runs, which has these `settings` of its own."""
    records = [run.record() for run in streams]
    if not all(record.dataset.same_videos(records[0].dataset) for record in records):
        folders = " and ".join(str(run.folder) for run in streams)
        raise StairError(f"{folders} were trained on different datasets or splits.")
    datasets = [record.dataset for record in records]
    worst, flow = (
        min(datasets, key=lambda data: data.train.readable),
        max(datasets, key=lambda data: bool(data.flow_dir)),
    )
    return Record(
        name=kind,
        kind=kind,
        recipe={"seed": records[0].recipe["seed"], **{record.kind: record.recipe for record in records}, **settings},
        parts={record.kind: record.training for record in records},
        init=records[0].init,
        dataset=replace(worst, flow_dir=flow.flow_dir, flow_bound=flow.flow_bound),
        versions=library_versions(),
    )


def refuse_other_run(out: Run, record: Record) -> None:
    """A fusion may replace an earlier one only if they differ in nothing but how long their parts were trained."""
    if not (earlier := out.earlier_record()):
        return
    same = (earlier.kind, list(earlier.parts)) == (record.kind, list(record.parts))
    if same and earlier.dataset.same_videos(record.dataset):
        parts = zip(recipes_of(out), record.networks, strict=True)
        changes = {name for (_, old), new in parts if old for name, *_ in old.differences(new.recipe)}
        if changes <= set(MAY_CHANGE):
            return
    raise StairError(f"{out.folder} holds another run, {earlier.name}. Choose another --out.")


def write_fusion(model: Fusion, streams: Sequence[Run], record: Record, out: Run) -> None:
    """Save the model, and its results from the validation scores that its streams have stored."""
    counts = [run.metrics().videos for run in streams]
    validation = _shared([run.scores() for run in streams])
    seen = max(count.seen_in_training for count in counts)
    if (identities := validation[0].identities) is not None:  # the fusion may have been fitted on more
        seen = max(seen, int(np.isin(identities, model.trained_on).sum()))
    videos = replace(counts[0], scored=len(validation[0].ids), seen_in_training=seen)
    draft = out.draft
    draft.write_record(record)
    model.save(draft.model_path)
    write_results(model, validation, videos, record.dataset.id, draft)
    out.publish()


def _shared(streams: Sequence[Scores]) -> list[Scores]:
    """The streams' scores for the videos that all could read. Each keeps the dataset's order."""
    shared = set.intersection(*(set(scores.ids) for scores in streams))
    return [scores.only(np.array([video in shared for video in scores.ids])) for scores in streams]
