"""The tables as a reader sees them. test_paper.py reads their CSV."""

import pytest

from stair.results import read_results
from stair.tables.measured import ablation, details
from stair.tables.paper import table2, table4, table5, table6, tables_for
from tests.support.fabricate import STAIR, UCF101, make_paper, make_run

STAIR_TITLE = "STAIR Actions v1.0"


def shown(table, folder):
    """The header, the rows with their marks in brackets, and the notes."""
    columns, rows, notes = table(read_results(folder)).layout()
    texts = [[text + f"[{marks}]" * bool(marks) for text, marks in row] for row in rows]
    return [column.name for column in columns], texts, notes


def test_table4_has_a_column_for_each_model_and_mean_and_sd_under_the_published_value(tmp_path):
    for seed, top1 in enumerate((0.68, 0.70, 0.72)):
        make_run(tmp_path / f"s{seed}", "spatial", top1, seed=seed)
    make_run(tmp_path / "t", "temporal", 0.6, lr=0.5)
    make_run(tmp_path / "in-table6-only", "lrcn", data=UCF101)
    header, rows, notes = shown(table4, tmp_path)
    assert header == ["Data", "Result", "Spatial", "Temporal", "Average fusion", "SVM fusion"]
    assert rows == [
        [STAIR_TITLE, "published", "70.4", "54.1", "73.1", "73.7"],
        ["", "measured", "70.0 ± 2.0[a]", "60.0[b]", "not run", "not run"],
        ["", "difference", "-0.4", "not comparable", "", ""],
    ]
    assert notes == {"a": "From 3 seeds.", "b": "From 1 seed. lr is 0.5, where the recipe has 0.001."}


def test_other_data_has_one_row_and_one_note_beside_stairs_published_row(demo_runs):
    _, rows, notes = shown(table4, demo_runs)
    assert [row[:2] for row in rows] == [
        ["Generated demo videos", "measured, not comparable[a]"],
        [STAIR_TITLE, "published"],
    ]
    assert list(notes) == ["a"] and notes["a"].count("recipe") == notes["a"].count("official") == 1
    assert "chance is 12.5 and the commonest class 12.5" in table4(read_results(demo_runs)).caption


def test_a_quoted_value_gets_no_difference_and_a_single_split_is_named(tmp_path):
    make_run(tmp_path / "r", "two-stream", 0.9, data=UCF101)
    _, rows, notes = shown(table4, tmp_path)
    assert [row[1] for row in rows] == ["quoted[a]", "measured, not comparable[b]", "published"]
    assert "multi-task" in notes["a"] and notes["b"] == "From split 1, 1 seed."


@pytest.mark.parametrize(("table", "heading"), [(table5, "30 frames"), (table6, "3D CNN")])
def test_the_3d_networks_difference_is_taken_per_clip_and_its_batch_norm_is_named(tmp_path, table, heading):
    make_run(tmp_path / "r", "resnet3d", 0.8, norm_views=(8,))
    header, rows, notes = shown(table, tmp_path)
    assert {row[1]: row[header.index(heading)] for row in rows} == {
        "published": "76.5[a]",
        "measured": "80.0[b]",
        "measured per clip": "72.0",
        "difference": "-4.5",
    }
    assert "per clip" in notes["a"] and "batch norm over 8 views" in notes["b"]


def test_table2_shows_the_lists_only_if_videos_are_missing(tmp_path):
    for name, present in (("all", 92611), ("some", 60000)):
        train = {"listed": 92611, "present": present, "readable": present}
        make_run(
            tmp_path / name, "lrcn", classes=list(map(str, range(100))), videos=9851, data=STAIR | {"train": train}
        )
    assert [row[1] for row in shown(table2, tmp_path / "all")[1]] == ["published", "present"]
    assert [row[3] for row in shown(table2, tmp_path / "some")[1]] == ["92,611", "92,611", "60,000", "-32,611"]


def test_the_details_have_the_interval_chance_and_batch_norm(tmp_path):
    make_run(tmp_path / "r", "resnet3d", 0.5, small=True, norm_views=(8, 16))
    header, (row,), notes = shown(details, tmp_path)
    cells = dict(zip(header, row, strict=True))
    names = "Top-1", "95% interval", "Chance", "Commonest class", "Batch norm views", "Comparable"
    assert [cells[name] for name in names] == ["50.0", "43.1\N{EN DASH}56.9", "25.0", "25.0", "8 and 16", "no[a]"]
    assert notes == {"a": "The recipe is not the paper's."}


def test_the_ablation_has_a_column_for_each_setting_that_varies_in_the_order_of_its_values(tmp_path):
    for number, (top1, settings) in enumerate(
        [
            (0.5, {"batch_size": 128}),
            (0.6, {"batch_size": 16}),
            (0.7, {"batch_size": 16, "seed": 1, "micro_batch": 4}),
            (0.8, {"batch_size": 16, "clip_norm": None, "lr_drops": [5, 9]}),
            (0.9, {"batch_size": 64, "finished": False}),
        ]
    ):
        make_run(tmp_path / str(number), "lrcn", top1, **settings)
    make_run(tmp_path / "alone", "spatial", lr=0.5)
    header, rows, _ = shown(ablation, tmp_path)
    assert header == ["Data", "Recipe", "batch_size", "lr_drops", "clip_norm", "Top-1", "95% interval", "Runs"]
    assert [[*row[2:6], row[7]] for row in rows] == [
        ["16", "5,9", "none", "80.0", "1 seed"],
        ["16", "30,50", "5.0", "65.0 ± 7.1", "2 seeds"],
        ["64", "30,50", "5.0", "unfinished", ""],
        ["128", "30,50", "5.0", "50.0", "1 seed"],
    ]
    assert ",65.0,7.07107," in ablation(read_results(tmp_path)).csv()


def test_the_ablation_sets_batch_norms_apart_and_owns_up_to_missing_videos(tmp_path):
    make_run(tmp_path / "a", "resnet3d", 0.6, norm_views=(64,))
    lacking = STAIR | {"train": {"listed": 9, "present": 9, "readable": 8}}
    make_run(tmp_path / "b", "resnet3d", 0.7, norm_views=(8,), data=lacking)
    _, rows, notes = shown(ablation, tmp_path)
    assert [(row[2], row[-1]) for row in rows] == [("70.0[a]", "8"), ("60.0", "64")]
    assert notes == {"a": "Only 8 of 9 training videos could be read."}


def test_a_report_has_an_ablation_only_if_it_says_more_than_table5(tmp_path):
    make_paper(tmp_path)
    assert "ablation" not in [table.name for table in tables_for(read_results(tmp_path))]
    make_run(tmp_path / "other", "resnet3d", lr=0.5)
    assert "ablation" in [table.name for table in tables_for(read_results(tmp_path))]
