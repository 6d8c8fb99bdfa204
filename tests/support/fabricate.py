"""Run folders with made-up results, in the format of docs/formats.md."""

import zlib
from dataclasses import replace

import msgspec
import numpy as np
from msgspec.structs import asdict

from stair.catalogue import RECIPES
from stair.demo import generate
from stair.demo.actions import ACTIONS
from stair.results.published import GROUPS
from stair_core.runs.data_record import DatasetRecord
from stair_core.runs.folder import Run
from stair_core.runs.records import RANDOM, Metrics, Record, Scored, Training
from stair_core.runs.scores import Scores

STAIR_CLASSES = tuple(name for names in GROUPS.values() for name in names)
AWKWARD_CLASSES = ("$5 & <b>", "=1+1 요리", "料理", "[a|b]_*c*_ $x^2$ \\ 100% {#~}")
STAIR = {"name": "stair", "version": "v1.0"}
UCF101 = {"name": "ucf101", "version": "official"}


def make_scores(classes, labels, predictions, rng=None, clip_top1=None):
    """Scores whose best class is `predictions`, and whose second best is the label."""
    labels, predictions = np.asarray(labels), np.asarray(predictions, int)
    weights = (rng or np.random.default_rng(0)).uniform(0.1, 1, (len(labels), len(classes))) / len(classes)
    weights[np.arange(len(labels)), labels] += 1
    weights[np.arange(len(labels)), predictions] += 2
    ids = tuple(f"{classes[label]}/{index}.mp4" for index, label in enumerate(labels))
    probabilities = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return Scores(tuple(classes), ids, labels, probabilities, clip_top1)


def scores_with_accuracy(classes, videos, top1, rng):
    labels = np.arange(videos) % len(classes)
    wrong = rng.permutation(videos) >= round(top1 * videos)
    offsets = np.minimum(rng.geometric(0.25, videos), len(classes) - 1)
    return make_scores(classes, labels, (labels + wrong * offsets) % len(classes), rng, 0.9 * top1)


def make_log(epochs, drops, top1, rng):
    log = []
    for epoch in range(1, epochs + 1):
        passed = sum(epoch > drop for drop in drops)
        skill = (1 - np.exp(-6 * epoch / epochs)) * (1 - 0.15 * 0.3**passed) + rng.normal(0, 0.015 * 0.4**passed)
        train, validation = np.clip([1.2 * top1 * skill, 0.9 * top1 * skill], 0.01, 0.99)
        entry = {"main/loss": -np.log(train), "main/accuracy": train}
        entry |= {"validation/main/loss": -1.2 * np.log(validation), "validation/main/accuracy": validation}
        log.append({"epoch": epoch, "lr": 0.001 * 0.1**passed, **entry})
    return log


def make_run(
    folder,
    kind,
    top1=0.5,
    *,
    classes=("a", "b", "c", "d"),
    videos=200,
    data=STAIR,
    split=1,
    finished=True,
    small=False,
    norm_views=(),
    scores=None,
    average=None,
    plateaus=(),
    **settings,
):
    """`average` is a fused run's other result, as an accuracy or as scores. `plateaus` are unplanned drops."""
    run, rng = Run(folder), np.random.default_rng(zlib.crc32(folder.name.encode(errors="replace")))
    fused = kind == "two-stream"
    recipes = [
        RECIPES[own + "-small" * small].changed(settings) for own in (("spatial", "temporal") if fused else [kind])
    ]
    parts = {own.kind: Training(init=own.pretrained or RANDOM, norm_views=norm_views) for own in recipes}
    fields = {own.kind: own.fields() for own in recipes}
    scores = scores or scores_with_accuracy(classes, videos, top1, rng)
    counts = dict.fromkeys(("listed", "present", "readable"), len(scores.ids))
    dataset = {"split": split, "root": str(folder.parent / "videos"), "fingerprint": f"split{split}"}
    dataset |= {"classes": scores.classes, "train": dict.fromkeys(counts, 900), "val": counts}
    dataset = msgspec.convert(dataset | data, DatasetRecord)
    first = recipes[0]
    if fused:
        run.write_record(
            Record(name=kind, kind=kind, recipe=fields | {"seed": first.seed}, dataset=dataset, parts=parts)
        )
    else:
        run.write_record(
            Record(name=first.name, kind=kind, recipe=fields[kind], dataset=dataset, **asdict(parts[kind]))
        )
        run.write_log(make_log(first.epochs, plateaus or first.lr_drops, top1, rng)[: None if finished else 3])
    if finished:
        scores.save(run.scores_path())
        others = {}
        if fused:
            if not isinstance(average, Scores):
                average = scores_with_accuracy(scores.classes, len(scores.ids), average or top1, rng)
            average.save(run.scores_path("validation-average"))
            others["average"] = average.accuracy()
        scored = Scored(**counts, scored=len(scores.ids), seen_in_training=0)
        run.write_metrics(Metrics(**asdict(scores.accuracy()), dataset=dataset.id, videos=scored, alternatives=others))
    return run


def make_demo(folder):
    """Made-up results on a few of the demo's videos, laid out as `stair demo` leaves them."""
    generate(folder / "data", train_per_class=1, val_per_class=2)
    ids, rows = zip(*map(str.split, (folder / "data/videolist_val.txt").read_text().splitlines()), strict=True)
    classes, labels = [action.name for action in ACTIONS], np.array(rows, int) - 1
    data = {"version": "custom", "generated": True, "root": str(folder / "data")}
    for wrong, kind in enumerate(("resnet3d", "lrcn", "two-stream", "temporal", "spatial"), 1):
        predictions = np.where(np.arange(len(ids))[::-1] < wrong, labels ^ 1, labels)
        scores = replace(make_scores(classes, labels, predictions, clip_top1=0.5), ids=ids)
        make_run(folder / kind, kind, 0.8, scores=scores, average=scores, data=STAIR | data, small=True)


def make_paper(folder, **options):
    """One run of every model."""
    make_run(folder / "spatial", "spatial", 0.69, **options)
    make_run(folder / "temporal", "temporal", 0.55, **options)
    make_run(folder / "two-stream", "two-stream", 0.74, average=0.72, **options)
    make_run(folder / "lrcn", "lrcn", 0.62, **options)
    for frames, top1 in ((16, 0.73), (30, 0.78), (60, 0.77)):
        settings = {"frames": frames, "plateaus": [71, 112, 123]}
        make_run(folder / f"resnet3d-{frames}", "resnet3d", top1, **settings, **options)
