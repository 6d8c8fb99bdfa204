"""Where the models go wrong on one dataset. Each model's seeds and splits are pooled."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import bdtr

from stair.results.published import GROUPS, HARD_GROUPS
from stair.results.reading import DatasetResults
from stair.tables.table import Cell, Column, Row, Table
from stair_core.runs.scores import Scores


def per_class(data: DatasetResults) -> Table:
    rows = [Row([name, *_accuracies(data, [name])]) for name in _classes(data)]
    return Table("per_class", _title("Top-1 accuracy of each class (%)", data), _columns(data, "Class"), rows)


def per_group(data: DatasetResults) -> Table:
    """The paper's five groups. Classes are matched by name, so other data may have no rows."""
    present = {group: [name for name in names if name in _classes(data)] for group, names in GROUPS.items()}
    rows = [Row([group, str(len(names)), *_accuracies(data, names)]) for group, names in present.items() if names]
    title = _title("Top-1 accuracy in the paper's groups of actions (%)", data)
    return Table("per_group", title, _columns(data, "Group", "Classes"), rows)


def hard_groups(data: DatasetResults) -> Table:
    """Each hard group twice: as scored, and when a model need only choose among the group's own classes."""
    rows = []
    for group, sets in HARD_GROUPS.items():
        for names in ([name for name in names if name in _classes(data)] for names in sets):
            if len(names) > 1:
                left, own = [group, ", ".join(names)], f"these {len(names)} (chance {100 / len(names):.0f}%)"
                rows.append(Row([*left, "all classes", *_accuracies(data, names)]))
                rows.append(Row([*left, own, *_accuracies(data, names, only_among_them=True)]))
    title = _title("Top-1 accuracy in the paper's hard groups (%)", data)
    return Table("hard_groups", title, _columns(data, "Group", "Classes", "Choosing among"), rows)


def most_confused(data: DatasetResults, count: int = 8) -> list[tuple[int, int]]:
    """The (true, predicted) labels of the mistakes that all models together make most often."""
    if not data.scored:
        return []
    mistakes = np.sum([experiment.scores.confusion() for experiment in data.scored], axis=0)
    np.fill_diagonal(mistakes, 0)
    order = np.argsort(-mistakes, axis=None, kind="stable")[: min(count, np.count_nonzero(mistakes))]
    return [divmod(index, len(mistakes)) for index in order.tolist()]


def confused_pairs(data: DatasetResults) -> Table:
    classes, matrices = _classes(data), [experiment.scores.confusion() for experiment in data.scored]
    rows = [
        Row([classes[true], classes[predicted], *(_percent(m[true, predicted], m[true].sum()) for m in matrices)])
        for true, predicted in most_confused(data)
    ]
    title = _title("The most confused pairs (% of the true class's videos)", data)
    return Table("confused_pairs", title, _columns(data, "True class", "Taken for"), rows)


def fusion_test(data: DatasetResults) -> Table:
    """McNemar's exact test, run by run: seeds share their videos, so pooling them would overstate the evidence."""
    averages = {outcome.run: outcome for outcome in data.outcomes if outcome.is_alternative}
    rows = []
    for experiment in data.experiments:
        for outcome in experiment.finished:
            if outcome.run in averages and not outcome.is_alternative:
                svm, average = outcome.scores.correct, averages[outcome.run].scores.correct
                wins, losses = int((svm & ~average).sum()), int((average & ~svm).sum())
                run: list[Cell] = [experiment.recipe, outcome.split, outcome.seeds[0], len(svm)]
                rows.append(Row([*run, wins, losses, _percent(wins - losses, len(svm)), mcnemar(wins, losses)]))
    counts = [Column(name, "d") for name in ("Split", "Seed", "Videos", "Only SVM right", "Only average right")]
    columns = [Column("Recipe"), *counts, Column("SVM minus average", "+z.1f"), Column("p", ".2g")]
    return Table("fusion_test", _title("McNemar's exact test of SVM against average fusion", data), columns, rows)


def mcnemar(wins: int, losses: int) -> float:
    """The two-sided p-value of so uneven a split of the videos that only one of two models gets right."""
    return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))


def accuracy_among(scores: Scores, labels: Sequence[int], choices: Sequence[int] = ()) -> float | None:
    """Top-1 in percent on the videos with these labels, choosing among `choices` or else among those labels alone."""
    videos, allowed = np.isin(scores.labels, labels), np.array(choices or labels)
    predictions = allowed[scores.probabilities[videos][:, allowed].argmax(axis=1)]
    return _percent((predictions == scores.labels[videos]).sum(), videos.sum())


ERROR_TABLES = per_group, hard_groups, fusion_test, confused_pairs, per_class


def error_tables(data: DatasetResults) -> list[Table]:
    return [table for make in ERROR_TABLES if data.scored and (table := make(data)).rows]


def _classes(data: DatasetResults) -> Sequence[str]:
    return data.experiments[0].first.record.dataset.classes


def _title(subject: str, data: DatasetResults) -> str:
    return f"{subject}: {data.title}"


def _columns(data: DatasetResults, *names: str) -> list[Column]:
    return [*map(Column, names), *(Column(experiment.title, ".1f") for experiment in data.scored)]


def _accuracies(data: DatasetResults, names: Iterable[str], only_among_them: bool = False) -> list[Cell]:
    labels = [_classes(data).index(name) for name in names]
    choices = labels if only_among_them else range(len(_classes(data)))
    return [accuracy_among(experiment.scores, labels, choices) for experiment in data.scored]


def _percent(part: float, whole: float) -> float | None:
    return float(100 * part / whole) if whole else None
