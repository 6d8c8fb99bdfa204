import csv

from stair.tables.vocabulary import table3


def test_the_counts_are_those_of_metavds_own_file(real_data):
    folder = real_data / "vocabulary"
    with (folder / "metavd_v1.csv").open() as file:
        related = [row for row in csv.DictReader(file) if row["relation"] in ("equal", "is-a")]
    pairs = [{row[f"{end}_dataset"]: row[f"{end}_action_name"] for end in ("from", "to")} for row in related]
    kinetics400 = (folder / "kinetics400.txt").read_text().replace(" ", "_").split()
    pairs += [pair | {"kinetics400": pair["kinetics700"]} for pair in pairs if pair.get("kinetics700") in kinetics400]
    for name, _, _, theirs, stairs in (row.cells for row in table3().rows):
        dataset = name.lower().replace("-", "")
        matches = [pair for pair in pairs if {dataset, "stair_actions"} <= pair.keys()]
        assert (theirs or 0, stairs or 0) == tuple(
            len({m[side] for m in matches}) for side in (dataset, "stair_actions")
        )


def test_the_published_counts_stand_beside_another_mappings():
    table = table3()
    assert [row.cells for row in table.rows[:2]] == [
        ["ActivityNet", 49, 28, 76, 32],
        ["Kinetics-400", 122, 54, 132, 47],
    ]
    assert "another mapping" in table.caption and "CC BY 4.0" in table.caption
