"""A run's result in a few lines."""

from collections.abc import Mapping
from typing import Any

from stair_core.runs.folder import Run
from stair_core.text import printable


def summary(run: Run) -> str:
    metrics = run.metrics()
    videos = metrics["videos"]
    lines = [f"{run.folder}: {videos['scored']} of {videos['listed']} validation videos scored"]
    if "average" in metrics:
        lines += [f"  average fusion: {accuracy_text(metrics['average'])}", f"  SVM fusion: {accuracy_text(metrics)}"]
    else:
        lines.append(f"  {accuracy_text(metrics)}")
    if metrics["not_comparable"]:
        lines.append(f"  Not comparable with the paper: {' '.join(metrics['not_comparable'])}")
    return "\n".join(map(printable, lines))


def accuracy_text(metrics: Mapping[str, Any]) -> str:
    low, high = metrics["interval"]
    text = f"top-1 {metrics['video_top1']:.1%} per video (95% interval {low:.1%} to {high:.1%})"
    if len(metrics["per_class"]) > 5:
        text += f", top-5 {metrics['video_top5']:.1%}"
    return text if metrics["clip_top1"] is None else f"{text}; top-1 {metrics['clip_top1']:.1%} per clip"
