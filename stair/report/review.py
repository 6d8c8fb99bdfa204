"""What a fine-tuned model gets right and wrong: as text, and as a figure and a list in its run folder."""

import numpy as np
from tabulate import tabulate

from stair.figures.comparison import MOST_WITH_COUNTS, draw_confusion
from stair.figures.style import label, save_figure
from stair.results.summary import accuracy_text
from stair.tables.table import Column, Row, Table
from stair_core.files import atomic_write
from stair_core.runs.folder import Run
from stair_core.runs.scores import Scores
from stair_core.text import printable

FIGURE, MISTAKES = "confusion.png", "mistakes.csv"
SHOWN_MISTAKES = 10


def write_review(run: Run) -> None:
    scores = run.scores()
    save_figure(draw_confusion(scores, label(run.folder.resolve().name)), run.folder / FIGURE)
    with atomic_write(run.folder / MISTAKES) as file:
        file.write(mistakes(scores).csv().encode())


def review(run: Run) -> str:
    metrics, scores = run.metrics(), run.scores()
    videos = metrics["videos"]
    recalls = [own["top1"] for own in metrics["per_class"].values() if own["videos"]]
    lines = [
        f"{int(scores.correct.sum())} of {videos['scored']} validation videos are right: {accuracy_text(metrics)}",
        f"  mean over the classes {np.mean(recalls):.1%}; motion alone {metrics['motion']['video_top1']:.1%}; "
        f"appearance alone {metrics['appearance']['video_top1']:.1%}",
    ]
    if unread := videos["listed"] - videos["scored"]:
        lines.append(f"  {unread} more could not be read.")
    if videos["seen_in_training"]:
        lines.append(f"  {videos['seen_in_training']} of them are also training videos, so the accuracy is too high.")
    if len(scores.classes) <= MOST_WITH_COUNTS:
        lines += ["", "Confusion matrix (rows are true classes, columns the model's answers):", _confusion(scores)]
    columns, texts = mistakes(scores).layout()
    if texts:
        table = tabulate(texts[:SHOWN_MISTAKES], [column.name for column in columns], disable_numparse=True)
        lines += ["", "Worst mistakes:", table]
    files = {"Model": run.model_path, "Figure": run.folder / FIGURE, "All mistakes": run.folder / MISTAKES}
    return "\n".join([*lines, "", *(f"{name}: {printable(str(path))}" for name, path in files.items())])


def mistakes(scores: Scores) -> Table:
    """The videos that the model gets wrong, first those that it is surest of."""
    confidence, predictions = scores.probabilities.max(axis=1), scores.predictions
    wrong = sorted(np.flatnonzero(~scores.correct), key=lambda i: -confidence[i])
    names = scores.classes
    rows = [Row([scores.ids[i], names[scores.labels[i]], names[predictions[i]], float(confidence[i])]) for i in wrong]
    columns = [Column("Video"), Column("True class"), Column("Taken for"), Column("Probability", ".2f")]
    return Table("mistakes", "Mistakes", columns, rows)


def _confusion(scores: Scores) -> str:
    """Columns go by number, since names would make them too wide."""
    rows = [
        [i, printable(name), *row]
        for i, (name, row) in enumerate(zip(scores.classes, scores.confusion(), strict=True), 1)
    ]
    headers = ["", "", *(str(row[0]) for row in rows)]
    return tabulate(rows, headers, "plain", disable_numparse=[1])
