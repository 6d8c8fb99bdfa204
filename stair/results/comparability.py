"""Whether a score may be set against the paper's. It is worked out from the records, so a new rule reaches old runs."""

from collections.abc import Iterator
from pathlib import Path

from stair.catalogue import RECIPES
from stair.results.recipes import recipes_of
from stair_core.models.recipe import Recipe
from stair_core.runs.folder import Run
from stair_core.runs.records import RANDOM, Metrics, Record

# These change how a run is computed, not what it is.
NEUTRAL = ("seed", "layers", "precision", "micro_batch")


def objections(run: Run | Path | str, metrics: Metrics | None = None, named: bool = True) -> list[str]:
    """Why the run's score may not be compared with the paper, as sentences. There are none if it may.

    `metrics` are those of an evaluation of the run, in place of its own. Unless `named`, the sentences name no
    network, so that runs can share them.
    """
    run = run if isinstance(run, Run) else Run(Path(run))
    record, metrics = run.record(), metrics or run.metrics()
    reasons = deviations(run, named)
    if metrics.dataset.version == "v1.1":
        reasons.append("The data is STAIR Actions v1.1; the paper used v1.0.")
    elif metrics.dataset.version == "custom":
        reasons.append("The data is not an official split of STAIR Actions, UCF101 or HMDB51.")
    if record.dataset.flow_dir or metrics.dataset.flow_dir:
        reasons.append("Its flow was made by another tool.")
    if not metrics.dataset.same_videos(record.dataset):
        reasons.append("The model was trained on another dataset or split.")
    return [*reasons, *cautions(record, metrics)]


def cautions(record: Record, metrics: Metrics) -> Iterator[str]:
    """What a reader of the score should know, whether or not the paper matters to them."""
    train, videos = record.dataset.train, metrics.videos
    if train.readable < train.listed:
        yield f"Only {train.readable} of {train.listed} training videos could be read."
    if videos.scored < videos.listed:
        yield f"Only {videos.scored} of {videos.listed} validation videos could be scored."
    if videos.seen_in_training:
        yield f"The model was trained on {videos.seen_in_training} of the {videos.scored} scored videos."


def has_papers_recipe(run: Run) -> bool:
    """Whether each of its networks began as one of the paper's recipes, changed or not."""
    return all(recipe and recipe.in_paper for _, recipe in recipes_of(run))


def deviations(run: Run, named: bool = True) -> list[str]:
    """How the run's training departs from the paper's."""
    networks = recipes_of(run)
    return [
        f"{record.kind}: {text}" if named and len(networks) > 1 else text
        for record, recipe in networks
        for text in _deviations(record, recipe, named)
    ]


def _deviations(record: Record, recipe: Recipe | None, named: bool) -> Iterator[str]:
    if not (recipe and recipe.in_paper):
        yield f"{record.name} is not one of the paper's recipes." if named else "The recipe is not the paper's."
        return
    preset = RECIPES[recipe.name]
    for name, ours, usual in recipe.differences(preset.changed(record.init_settings).fields()):
        if name not in NEUTRAL and ours not in recipe.also_published.get(name, ()):
            yield f"{name} is {ours}, where the recipe has {usual}."
    if record.init != (usual := preset.pretrained or RANDOM):
        yield f"It starts from {Path(record.init).name} weights, where the recipe has {usual}."
