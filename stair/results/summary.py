"""A run's result in a few lines."""

from stair.results.comparability import cautions, has_papers_recipe, objections
from stair.results.published import MODELS, fusion_model
from stair_core.runs.folder import Run
from stair_core.runs.records import Accuracy
from stair_core.text import printable


def summary(run: Run, results: Run | None = None) -> str:
    """`results` is the folder of an evaluation of the run, in place of its own."""
    record, metrics = run.record(), (results or run).metrics()
    videos = metrics.videos
    lines = [f"{run.folder}: {videos.scored} of {videos.listed} validation videos scored"]
    if metrics.alternatives:
        for name, accuracy in {**metrics.alternatives, fusion_model(record.kind): metrics}.items():
            lines.append(f"  {MODELS.get(name, name)}: {accuracy_text(accuracy)}")
    else:
        lines.append(f"  {accuracy_text(metrics)}")
    lines.append(f"  chance {metrics.chance:.1%}; always answering with the commonest class {metrics.commonest:.1%}")
    # It matters where results are set against each other, which is not what `stair finetune` is for.
    views = norm_views_text(*(own for network in record.networks for own in network.norm_views))
    if views and not record.parts:
        lines.append(f"  trained with {views} at a time")
    if not has_papers_recipe(run):
        lines += [f"  {text}" for text in cautions(record, metrics)]
    elif reasons := objections(run, metrics):
        lines.append(f"  Not comparable with the paper: {' '.join(reasons)}")
    return "\n".join(map(printable, lines))


def accuracy_text(accuracy: Accuracy) -> str:
    low, high = accuracy.interval
    text = f"top-1 {accuracy.video_top1:.1%} per video (95% interval {low:.1%} to {high:.1%})"
    if accuracy.top5 is not None:
        text += f", top-5 {accuracy.top5:.1%}"
    return text if accuracy.clip_top1 is None else f"{text}; top-1 {accuracy.clip_top1:.1%} per test clip"


def norm_views_text(*views: int) -> str:
    return f"batch norm over {' and '.join(map(str, sorted(set(views))))} views" if views else ""
