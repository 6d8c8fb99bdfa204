import csv
import io
import shutil
import statistics

import pytest
from msgspec.structs import replace
from scipy.stats import binomtest

from stair.results import objections
from stair.results.published import GROUPS, HARD_GROUPS
from stair.results.reading import read_results
from stair.tables.measured import other_models
from stair.tables.paper import table2, table4, table5, table6
from tests.support.fabricate import STAIR, STAIR_CLASSES, UCF101, make_run, make_scores


def rows(table, folder, **match):
    """The table's rows that have these values, as read back from CSV."""
    records = csv.DictReader(io.StringIO(table(read_results(folder)).csv()))
    return [record for record in records if all(record[key] == value for key, value in match.items())]


def numbers(row, *columns):
    return pytest.approx([float(row[column]) for column in columns], abs=1e-3)


def test_published_values_are_the_papers_and_say_whose_runs_they_are(tmp_path):
    for name in ("ucf101", "hmdb51"):
        make_run(tmp_path / name, "two-stream", data=UCF101 | {"name": name}, finished=False)
    expected = {
        "STAIR Actions v1.0": ("70.4 54.1 73.1 73.7", "none given 73.7 76.5", "paper's run"),
        "UCF101": ("73.0 83.7 86.9 88.0", "87.2 88.0 87.7", "quoted"),
        "HMDB51": ("40.5 54.6 58.0 59.4", "53.3 59.4 59.1", "quoted"),
    }
    for data, (*values, source) in expected.items():
        for table, text in zip((table4, table6), values, strict=True):
            found = rows(table, tmp_path, Data=data)
            assert " ".join(row["Published"] for row in found) == text
            assert {row["Source"] for row in found} - {""} == {source}
            assert {(row["Measured"], row["Difference"]) for row in found} <= {("not run", ""), ("unfinished", "")}
    lengths = rows(table5, tmp_path, Data="STAIR Actions v1.0")
    assert [row["Published"] for row in lengths] == ["not available", "76.5", "not available"]


def test_a_comparable_run_has_a_difference_and_an_interval_whatever_its_folder_is_called(tmp_path):
    make_run(tmp_path / "deep/down/spatial", "temporal", 0.55)
    (row,) = rows(table4, tmp_path, Runs="temporal")
    interval = binomtest(110, 200).proportion_ci(method="wilson")
    assert row["Model"] == "Temporal"
    assert numbers(row, "Measured", "Difference") == [55, 55 - 54.1]
    assert numbers(row, "95% interval low", "95% interval high") == [100 * interval.low, 100 * interval.high]


def test_a_fused_run_fills_both_fusions(tmp_path):
    make_run(tmp_path / "r", "two-stream", 0.75, average=0.7)
    measured = {row["Model"]: row["Measured"] for row in rows(table4, tmp_path, Runs="spatial + temporal")}
    assert measured == {"Average fusion": "70.0", "SVM fusion": "75.0"}
    assert rows(table6, tmp_path, Runs="spatial + temporal")[0]["Measured"] == "75.0"


def test_the_3d_networks_score_is_set_against_the_accuracy_per_clip(tmp_path):
    for frames, top1 in ((16, 0.7), (30, 0.8), (8, 0.6)):
        make_run(tmp_path / str(top1), "resnet3d", top1, frames=frames)
    found = rows(table5, tmp_path)
    assert [(row["Measured"], row["Per clip"]) for row in found] == [
        ("70.0", "63.0"),
        ("80.0", "72.0"),
        ("not run", ""),
        ("60.0", "54.0"),
    ]
    assert found[0]["Difference"] == found[0]["Difference per clip"] == ""
    for row in (found[1], *rows(table6, tmp_path, Runs="resnet3d")):
        assert numbers(row, "Measured", "Difference per clip") == [80, 72 - 76.5] and row["Difference"] == ""
    assert not rows(other_models, tmp_path)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"small": True}, "resnet3d-small is not one of the paper's recipes."),
        ({"lr": 0.5}, "lr is 0.5, where the recipe has 0.01."),
        ({"data": STAIR | {"train": {"listed": 9, "present": 9, "readable": 8}}}, "Only 8 of 9 training videos"),
        ({"data": STAIR | {"version": "v1.1"}}, "the paper used v1.0"),
        ({"data": STAIR | {"version": "custom", "generated": True}}, "not an official split"),
        ({"data": UCF101}, "pretrained on Kinetics"),
    ],
)
def test_no_difference_is_shown_for_a_run_that_is_not_comparable(tmp_path, options, reason):
    make_run(tmp_path / "r", "resnet3d", **options)
    for table in (table5, table6):
        (row,) = rows(table, tmp_path, Measured="50.0")
        assert (row["Difference"], row["Difference per clip"]) == ("not comparable", "")
        assert reason in row["Notes"]


def test_settings_that_change_only_how_a_run_is_computed_are_no_deviation(tmp_path):
    assert objections(make_run(tmp_path / "r", "resnet3d", frames=60, seed=3, layers="stock", micro_batch=4)) == []


def test_streams_from_before_the_holdout_was_a_setting_are_not_comparable(tmp_path):
    run = make_run(tmp_path / "r", "two-stream")
    assert objections(run) == []
    record = run.record()
    del record.recipe["temporal"]["holdout"]
    run.write_record(record)
    assert objections(run) == ["temporal: holdout is 0.1, where the recipe has 0.0."]


def test_splits_weigh_the_same_however_many_seeds_each_has(tmp_path):
    accuracies = {(1, 0): 0.6, (2, 0): 0.7, (3, 0): 0.8, (1, 1): 0.7, (2, 1): 0.8, (3, 1): 0.9, (1, 2): 0.2}
    for (split, seed), top1 in accuracies.items():
        make_run(tmp_path / f"{split}-{seed}", "spatial", top1, data=UCF101, split=split, seed=seed, micro_batch=split)
    (row,) = rows(table4, tmp_path, Data="UCF101", Model="Spatial")
    assert numbers(row, "Measured", "SD over seeds") == [70, statistics.stdev([70, 80])]
    assert row["Runs"] == "spatial, 3 splits, 3 seeds, 7 runs"
    assert row["Difference"] == "not comparable" and "multi-task" in row["Notes"]


def test_runs_whose_batch_norm_saw_other_numbers_of_views_have_rows_of_their_own(tmp_path):
    for views, top1 in ((8, 0.6), (64, 0.7)):
        make_run(tmp_path / str(views), "resnet3d", top1, norm_views=(views,))
    measured = {row["Runs"]: row["Measured"] for row in rows(table5, tmp_path, Model="3D CNN, 30 frames")}
    assert measured == {"resnet3d, batch norm over 8 views": "60.0", "resnet3d, batch norm over 64 views": "70.0"}


def test_a_kind_that_this_version_does_not_know_is_reported_beside_chance(tmp_path):
    run = make_run(tmp_path / "r", "lrcn", scores=make_scores("abcd", [0, 0, 0, 1, 2], [0, 0, 1, 1, 1]))
    run.write_record(replace(run.record(), name="my-net", kind="MyRecipe"))
    (row,) = rows(other_models, tmp_path, Model="my-net")
    assert numbers(row, "Top-1", "Chance", "Commonest class") == [60, 25, 60]


def test_copies_and_unfinished_runs_are_not_counted_as_seeds(tmp_path):
    make_run(tmp_path / "a", "two-stream", 0.5)
    make_run(tmp_path / "b", "two-stream", 0.6, seed=1)
    make_run(tmp_path / "c", "two-stream", seed=2, finished=False)
    make_run(tmp_path / "d", "lrcn", finished=False)
    shutil.copytree(tmp_path / "a", tmp_path / "backup")
    lrcn, fused, _ = rows(table6, tmp_path, Data="STAIR Actions v1.0")
    assert lrcn["Measured"] == "unfinished"
    assert numbers(fused, "Measured", "SD over seeds") == [55, statistics.stdev([50, 60])]
    assert fused["Runs"].endswith("2 seeds, 1 more unfinished")


def test_recipes_are_not_averaged_and_the_better_score_does_not_come_first(tmp_path):
    make_run(tmp_path / "a", "temporal", 0.9, epochs=5)
    make_run(tmp_path / "b", "temporal", 0.5)
    found = rows(table4, tmp_path, Data="STAIR Actions v1.0", Model="Temporal")
    assert [(row["Runs"], row["Measured"]) for row in found] == [
        ("temporal epochs=400", "50.0"),
        ("temporal epochs=5", "90.0"),
    ]


def test_datasets_with_the_same_classes_are_not_averaged(tmp_path):
    for seed, top1 in enumerate((0.4, 0.8)):
        data = {"name": "folders", "version": "custom", "fingerprint": str(seed)}
        make_run(tmp_path / str(seed), "lrcn", top1, data=data, seed=seed)
    measured = {row["Data"]: row["Measured"] for row in rows(table6, tmp_path, Runs="lrcn")}
    assert measured == {"videos (custom)": "40.0", "videos (custom) (2)": "80.0"}


def test_table2_counts_what_is_missing(tmp_path):
    train = {"listed": 92611, "present": 60000, "readable": 60000}
    make_run(tmp_path / "r", "lrcn", classes=STAIR_CLASSES, videos=9851, data=STAIR | {"train": train})
    counts = {row["Count"]: (row["Classes"], row["Training"], row["Total"]) for row in rows(table2, tmp_path)}
    assert counts["published"] == counts["listed"] == ("100", "92611", "102462")
    assert counts["present minus published"] == ("0", "-32611", "-32611")


def test_groups_follow_the_official_action_ids(real_data):
    with (real_data / "lists/stair-v1.0/actionlist.csv").open(encoding="utf-8") as file:
        names = {int(row["Action ID"][1:]): row["English category"] for row in csv.DictReader(file)}
    limits = ((1, 11), (12, 19), (21, 64), (65, 94), (95, 120))
    assert list(GROUPS.values()) == [[names[n] for n in names if low <= n <= high] for low, high in limits]
    assert {name for sets in HARD_GROUPS.values() for group in sets for name in group} < set(names.values())


def test_a_run_on_another_tools_flow_has_a_row_of_its_own(tmp_path):
    make_run(tmp_path / "ours", "temporal", 0.5)
    make_run(tmp_path / "theirs", "temporal", 0.6, seed=1, data=STAIR | {"flow_dir": "/denseflow"})
    ours, theirs = rows(table4, tmp_path, Data="STAIR Actions v1.0", Model="Temporal")
    assert numbers(ours, "Measured", "Difference") == [50, 50 - 54.1]
    assert (theirs["Measured"], theirs["Difference"]) == ("60.0", "not comparable") and "/denseflow" in theirs["Runs"]
