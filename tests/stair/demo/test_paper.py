import shutil

from stair.demo.paper import NOTICE, closing_lines


def test_the_demo_ends_with_each_models_accuracy_and_where_to_look(demo_runs, tmp_path):
    for name in ("spatial", "temporal", "two-stream", "lrcn", "resnet3d-16", "resnet3d-30", "resnet3d-60"):
        shutil.copytree(demo_runs / name.partition("-")[0] if "3d" in name else demo_runs / name, tmp_path / name)
    _, *rows, _, where, notice = closing_lines(tmp_path).splitlines()
    accuracies = {name: overall for name, overall, _ in map(str.split, rows)}
    assert len(rows) == 8 and (accuracies["lrcn"], accuracies["chance"]) == ("87.5%", "12.5%")  # 14 of 16; 1 of 8
    assert str(tmp_path / "report/index.html") in where and notice == NOTICE
