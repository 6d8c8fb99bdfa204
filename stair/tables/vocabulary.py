"""The paper's Table 3: how many classes of other datasets match how many of STAIR Actions."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from stair.results.reading import DatasetResults
from stair.tables.table import Cell, Column, Row, Table

PUBLISHED: dict[str, list[Cell]] = {"ActivityNet": [49, 28], "Kinetics-400": [122, 54], "AVA": ["not available"] * 2}
CAPTION = (
    "Each pair counts the other dataset's classes that have a match, and the classes of STAIR Actions that they match. "
    "MetaVD (Yoshikawa, Shigeto and Takeuchi, CC BY 4.0) is another mapping than the paper's. "
    "Two classes match here if they are equal, or one is a kind of the other."
)
NOTES = {
    "Kinetics-400": "MetaVD covers Kinetics-700, which has only 378 of these 400 names.",
    "AVA": "MetaVD does not cover AVA.",
}


def table3(results: Sequence[DatasetResults] = ()) -> Table:
    """Needs no run. It takes `results` as the paper's other tables do."""
    lines = Path(__file__).with_name("metavd.csv").read_text(encoding="utf-8").splitlines()
    pairs = defaultdict(list)
    for match in csv.DictReader(line for line in lines if not line.startswith("#")):
        pairs[match["dataset"]].append((match["class"], match["stair_class"]))
    rows = []
    for dataset in dict.fromkeys([*PUBLISHED, *pairs]):
        counts: list[Cell] = [len(set(names)) for names in zip(*pairs[dataset], strict=True)]
        notes = [NOTES[dataset]] if dataset in NOTES else []
        rows.append(Row([dataset, *PUBLISHED.get(dataset, [None, None]), *(counts or [None, None])], notes))
    columns = [Column(f"{side}, {source}", "d") for source in ("published", "MetaVD") for side in ("Theirs", "STAIR's")]
    title = "Table 3. Classes that match those of STAIR Actions"
    return Table("table3", title, [Column("Data"), *columns], rows, CAPTION)
