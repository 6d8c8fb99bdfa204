import csv

import pytest

from stair.results.class_names import STAIR_CLASSES, read_classes
from stair_core.errors import UsageError


def test_the_classes_are_stair_labs_in_its_order(real_data):
    with (real_data / "lists/stair_classes.csv").open() as file:
        assert list(STAIR_CLASSES) == [row["name"] for row in csv.DictReader(file)]


def test_a_file_as_notepad_saves_it_equals_the_list(tmp_path):
    (tmp_path / "classes.txt").write_bytes("sit down \r\n\r\nお辞儀\r\nsit down".encode("utf-8-sig"))
    assert read_classes(str(tmp_path / "classes.txt")) == read_classes("sit down, お辞儀,") == ("sit down", "お辞儀")
    assert read_classes(",".join(STAIR_CLASSES)) == STAIR_CLASSES


@pytest.mark.parametrize(
    "text",
    [
        "action\nsit, then\xa0stand\ncafe\u0301\ncafé",
        'My classes\n""\nLabel\naction\n"sit, then stand"\ncafé',
        'action,,\n"sit, then stand",,\n,,\ncafé,,',
        'id,English,Japanese\na001,action,動作\na002,"sit, then stand",\n\na003,café,',
        ',label\n0,action\n1,"sit, then stand"\n2,café',
        "sep=;\nNo.;Class name\n0;action\n1;sit, then stand\n2;café",
    ],
)
def test_a_file_as_a_spreadsheet_saves_it(tmp_path, text):
    (tmp_path / "classes.csv").write_bytes(text.encode())
    assert read_classes(str(tmp_path / "classes.csv")) == ("action", "sit, then stand", "café")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file"),
        (b"one", "not 1"),
        (b"a\n\xff", "not UTF-8"),
        (b"a\n" + b"b" * 101, "over 100"),
        (b"\n" * 2**21, "1 MiB"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, message):
    if content:
        (tmp_path / "classes.txt").write_bytes(content)
    with pytest.raises(UsageError, match=f"classes.txt.*{message}"):
        read_classes(str(tmp_path / "classes.txt"))
