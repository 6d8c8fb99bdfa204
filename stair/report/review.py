"""What a model gets right and wrong: as text, and as a figure and a list beside its scores."""

import re
import statistics
from dataclasses import replace

import numpy as np
from tabulate import tabulate

from stair.figures.comparison import MOST_WITH_COUNTS, draw_confusion
from stair.figures.style import label, render
from stair.results.summary import summary
from stair.tables.table import Column, Row, Table
from stair_core.console import say
from stair_core.errors import StairError
from stair_core.files import Outputs
from stair_core.runs.folder import Run
from stair_core.runs.scores import Scores
from stair_core.text import printable

FIGURE, MISTAKES = "confusion.png", "mistakes.csv"
SHOWN_MISTAKES = 10
UNTOUCHED = re.compile(rb"Video,True class,Taken for,Probability,Notes\n(.*\d,\n)*")  # a list that has no notes yet


def write_review(run: Run, results: Run | None = None) -> None:
    """`results` is the folder of an evaluation of the run, in place of its own. A user's file in the way is kept."""
    results = results or run
    scores, outputs = results.scores(), Outputs(results.folder)
    figure, table = results.folder / FIGURE, results.folder / MISTAKES
    listed = mistakes(scores).csv_bytes()
    if not outputs.ledger.exists() and table.is_file() and UNTOUCHED.fullmatch(table.read_bytes()):
        outputs.adopt(figure, table)  # version 0.1 wrote them, and kept no ledger
    picture = render(draw_confusion(scores, label(run.folder.resolve().name)), "png")
    for path, content in ((figure, picture), (table, listed)):
        try:
            outputs.write(path, content)
        except StairError as error:
            say(f"Not written: {error}")


def review(run: Run, results: Run | None = None, files: bool = True) -> str:
    """With `files`, it ends by naming those that were written."""
    results = results or run
    scores = results.scores()
    recalls = [own.top1 for own in results.metrics().per_class.values() if own.top1 is not None]
    parts = [
        summary(run, results),
        f"{int(scores.correct.sum())} of {len(scores.ids)} validation videos are right. "
        f"The mean over the classes is {statistics.fmean(recalls):.1%}.",
        _by_class(scores),
    ]
    if (listed := mistakes(scores)).rows:
        parts.append(f"Worst mistakes:\n{replace(listed, rows=listed.rows[:SHOWN_MISTAKES]).text()}")
    if files:
        paths = {"Model": run.model_path, "Scores": results.scores_path()}
        written = {"Figure": results.folder / FIGURE, "All mistakes": results.folder / MISTAKES}
        paths |= {name: path for name, path in written.items() if Outputs(results.folder).wrote(path)}
        parts.append("\n".join(f"{name}: {printable(str(path))}" for name, path in paths.items()))
    return "\n\n".join(parts)


def mistakes(scores: Scores) -> Table:
    """The videos that the model gets wrong, first those that it is surest of."""
    confidence, predictions = scores.probabilities.max(axis=1), scores.predictions
    wrong = sorted(np.flatnonzero(~scores.correct), key=lambda i: -confidence[i])
    names = scores.classes
    rows = [Row([scores.ids[i], names[scores.labels[i]], names[predictions[i]], float(confidence[i])]) for i in wrong]
    columns = [Column("Video"), Column("True class"), Column("Taken for"), Column("Probability", ".2f")]
    return Table("mistakes", "Mistakes", columns, rows)


def _by_class(scores: Scores) -> str:
    """Each class's precision and recall, after its row of the confusion matrix if that fits on a line."""

    def share(part: int, whole: int) -> str:
        return f"{part / whole:.1%}" if whole else "-"

    counts = scores.confusion()
    shown = len(counts) if len(counts) <= MOST_WITH_COUNTS else 0
    rows = [
        [i + 1, printable(name), *row[:shown], share(row[i], counts[:, i].sum()), share(row[i], row.sum())]
        for i, (name, row) in enumerate(zip(scores.classes, counts, strict=True))
    ]
    # Columns go by number, since names would make them too wide.
    headers = ["", "", *map(str, range(1, shown + 1)), "Precision", "Recall"]
    table = tabulate(
        rows, headers, "plain", disable_numparse=True, colalign=["right", "left", *["right"] * (shown + 2)]
    )
    return f"Confusion matrix (rows are true classes, columns the model's answers):\n{table}" if shown else table
