"""Lists and tables that users bring."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stair_core.datasets import locate, open_dataset
from stair_core.datasets.rows import read_rows, read_spans
from stair_core.errors import StairError
from stair_core.text import csv_text
from tests.stair_core.datasets.test_folders import make
from tests.support.videos import counting

VIDEOS = {"walk/1.mp4": "walk", "walk/2.mp4": "walk", "sit down/take 1.mp4": "sit down"}
LINES = "walk/1.mp4{0}walk\nwalk/2.mp4{0}walk\nsit down/take 1.mp4{0}sit down\n"
SPELLINGS = {
    "names": LINES.format(" "),
    "numbers from 0": "walk/1.mp4 0\nwalk/2.mp4 0\nsit down/take 1.mp4 1",
    "numbers from 1": "walk/1.mp4 1\nwalk/2.mp4 01\nsit down/take 1.mp4 2.0",
    "frames": "walk/1 30 0\nwalk/2 31 0\nsit down/take 1 9 1",
    "no labels": "\n".join(VIDEOS),
    "tabs": LINES.format("\t"),
    "no header": LINES.format(","),
    "windows": "\ufeff" + LINES.format(" ").replace("/", "\\").replace("\n", "\r\n\r\n"),
    "another machine's paths": "".join(f"/home/anna/data/{line}" for line in LINES.format(" ").splitlines(True)),
    "bare names": "video,label\n1,walk\n2,walk\ntake 1,sit down",
    "header": "video,label\n" + LINES.format(","),
    "spreadsheet": 'sep=;\nMy clips;;\n;;\n Class ;Note;File Name\nWalk;"a;\nb";walk/1.mp4\n;;\nwalk;;WALK/2.mp4\n'
    "walk;;walk/1.mp4\nsit\xa0down;;sit down/take 1.mp4\n",
}


def listed(root, text, name="list.csv"):
    (root / name).write_bytes(text.encode())
    return root / name


def labels(dataset, videos):
    return {video.id: dataset.classes[video.label] for video in videos}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("below", ["", "videos/"])
def test_any_spelling_gives_the_same_videos(tmp_path, spelling, below):
    make(tmp_path / below, VIDEOS)
    dataset = open_dataset(tmp_path, val_list=listed(tmp_path, SPELLINGS[spelling]), whole=True)
    assert labels(dataset, dataset.val) == {below + video: label for video, label in VIDEOS.items()}
    assert len(dataset.classes) == 2 and len(dataset.contents) == 3


def test_numbers_without_class_folders_are_the_classes_in_their_order(tmp_path):
    make(tmp_path, ["v/a.mp4", "v/b.mp4", "v/c.mp4"])
    dataset = open_dataset(tmp_path, val_list=listed(tmp_path, "v/a.mp4 10\nv/b.mp4 2\nv/c.mp4 0"), whole=True)
    assert (dataset.classes, [video.label for video in dataset.val]) == (("0", "2", "10"), [2, 1, 0])


@pytest.mark.parametrize(
    ("val", "classes", "expected"),
    [
        ("monday/1.mp4 1", ("0", "1"), ["1"]),
        ("sit/1.mp4 0\nwalk/1.mp4 1", ("0", "1"), ["0", "1"]),
        ("sit/1.mp4 0\nwalk/1.mp4 1", ("walk", "sit"), ["sit", "walk"]),
        ("0/1.mp4 1\n1/1.mp4 2", ("0", "1", "2"), ["0", "1"]),
    ],
)
def test_folders_name_the_numbers_of_a_validation_list_only_as_training_knows_them(tmp_path, val, classes, expected):
    train = listed(tmp_path, "".join(f"all/{name}.mp4 {name}\n" for name in classes), "one.txt")
    for options in {"train_list": train}, {"classes": classes, "whole": True}:
        dataset = open_dataset(tmp_path, val_list=listed(tmp_path, val), **options)
        assert list(labels(dataset, dataset.val).values()) == expected


def test_lists_under_unusual_names_are_pointed_out(tmp_path):
    make(tmp_path, [f"{name}/{n}.mp4" for name in "ab" for n in (1, 2, 3)])
    listed(tmp_path, TRAIN, "kinetics400_train_list_videos.txt"), listed(tmp_path, "", "notes.txt")
    assert "Not read as lists: kinetics400_train_list_videos.txt. " in open_dataset(tmp_path).note


def test_times_are_preferred_to_frame_numbers(tmp_path):
    table = "video_id,start_timestamp,stop_timestamp,start_frame,stop_frame,label\na,00:00:01.50,00:01:03.00,90,3780,x"
    assert [row.span for row in read_spans(listed(tmp_path, table))] == [(1.5, 63)]


def test_each_list_finds_the_folder_of_its_side(tmp_path):
    make(tmp_path, [f"videos_{side}/{name}/1.mp4" for side in ("train", "val") for name in "ab"])
    both = listed(tmp_path, "a/1.mp4 0\nb/1.mp4 1")
    dataset = open_dataset(tmp_path, train_list=both, val_list=both)
    assert labels(dataset, dataset.train) == {"videos_train/a/1.mp4": "a", "videos_train/b/1.mp4": "b"}
    assert labels(dataset, dataset.val) == {"videos_val/a/1.mp4": "a", "videos_val/b/1.mp4": "b"}


def test_absolute_paths(tmp_path):
    make(tmp_path, ["data/a/1.mp4", "data/b/1.mp4", "disk/b/1.mp4"])
    lines = listed(tmp_path, f"{tmp_path}/data/a/1.mp4 a\n{tmp_path}/disk/b/1.mp4 b")
    dataset = open_dataset(tmp_path / "data", val_list=lines, whole=True)
    assert list(dataset.contents) == ["a/1.mp4", f"{tmp_path}/disk/b/1.mp4"]


TRAIN, VAL = "a/1.mp4 0\na/2.mp4 0\nb/1.mp4 1\nb/2.mp4 1", "a/3.mp4 0\nb/3.mp4 1"
SIDES = "path,label,split\n" + f"{TRAIN}\n".replace("\n", ",Train\n").replace(" ", ",")
SIDES += f"{VAL}\n".replace("\n", ",val\n").replace(" ", ",") + "a/9.mp4,0,test"


@pytest.mark.parametrize(
    "files",
    [
        {"train.txt": TRAIN, "val.txt": VAL, "test.txt": "unused", "train_log.txt": "unused"},
        {"train_list.txt": TRAIN, "val_list.txt": VAL},
        {"train.csv": TRAIN, "test.csv": VAL},
        {"val_list.txt": VAL},
        {"train.csv": SIDES},
    ],
)
def test_lists_beside_class_folders_are_used(tmp_path, files):
    make(tmp_path, [f"{name}/{n}.mp4" for name in "ab" for n in (1, 2, 3)])
    for name, text in files.items():
        listed(tmp_path, text, name)
    dataset = open_dataset(tmp_path)
    assert labels(dataset, dataset.train) == {"a/1.mp4": "a", "a/2.mp4": "a", "b/1.mp4": "b", "b/2.mp4": "b"}
    assert labels(dataset, dataset.val) == {"a/3.mp4": "a", "b/3.mp4": "b"}


KINETICS = "label,youtube_id,time_start,time_end,split,is_cc\ndoing yoga (hot),-abc,1,2,val,0\nsit,def,0,1,val,1"


@pytest.mark.parametrize(
    ("files", "frames", "span"),
    [
        (["val/doing_yoga_hot/-abc_000001_000002.mp4", "val/sit/def_000000_000001.mp4"], 10, None),
        (["-abc_000001_000002.mp4", "def_000000_000001.mp4"], 10, None),
        (["doing yoga (hot)/-abc.mp4", "sit/def.mkv"], 10, None),
        (["-abc.mp4", "def.mp4"], 40, (1, 2)),
    ],
)
def test_kinetics_clips_are_cut_only_if_they_are_not_yet(tmp_path, files, frames, span):
    paths = [counting(tmp_path / name, frames, fps=10) for name in files]
    dataset = open_dataset(tmp_path, val_list=listed(tmp_path, KINETICS), whole=True)
    assert [dataset.path(video) for video in dataset.val] == paths
    assert (locate(tmp_path, dataset.val[0].id)[1], dataset.classes) == (span, ("doing yoga (hot)", "sit"))


def test_a_recording_stays_on_one_side(tmp_path):
    make(tmp_path, [f"day{n}.mp4" for n in range(10)])
    rows = [f"rec/day{n}.mp4,{t},{t + 2.5},{'ab'[t % 2]},0.9" for n in range(10) for t in range(4)]
    dataset = open_dataset(tmp_path, train_list=listed(tmp_path, "\n".join(["video,start,end,label,p", *rows])))
    train, val = ({dataset.path(video) for video in part} for part in (dataset.train, dataset.val))
    assert (len(train), len(val), len(dataset.val)) == (8, 2, 8)
    assert [locate(tmp_path, video.id)[1] for video in dataset.val[:2]] == [(0, 2.5), (1, 3.5)]


def test_a_column_of_people_keeps_each_on_one_side(tmp_path):
    rows = [f"{n}.mp4,{'ab'[n % 2]},p{n // 4}" for n in range(20)]
    dataset = open_dataset(tmp_path, train_list=listed(tmp_path, "\n".join(["video,label,person", *rows])))
    assert len(dataset.val) == 4 and len({int(video.id[:-4]) // 4 for video in dataset.val}) == 1


@pytest.mark.parametrize(
    ("text", "seconds"),
    {"75,5": 75.5, "1:15.5": 75.5, "01:00:05": 3605, "7.55E+01": 75.5, "1.234,5": 1234.5, "75 s": 75}.items(),
)
def test_times(tmp_path, text, seconds):
    (row,) = read_spans(listed(tmp_path, f"Video;Start (s);End time;Label\na.mp4;0;{text};x"))
    assert row.span == (0, seconds)


NAME = st.text("ab1 ,;\"'=-料").map(lambda text: " ".join(f"{text}x".split()).lstrip("' "))


@given(st.lists(st.tuples(NAME, NAME), min_size=1, max_size=4), st.sampled_from(",;\t"), st.permutations(range(4)))
def test_what_the_csv_module_writes_is_read_back(tmp_path, pairs, delimiter, order):
    rows = [("video", "start", "end", "label"), *((csv_text(v), 1.5, 2, csv_text(label)) for v, label in pairs)]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([row[i] for i in order] for row in rows)
    read = read_spans(listed(tmp_path, text.getvalue()))
    assert [(row.video, row.label) for row in read] == pairs
    assert {row.span for row in read} == {(1.5, 2)}


@pytest.mark.parametrize(
    ("val", "message"),
    [
        ("a/3.mp4 1\nb/3.mp4 2", "line 1.*label 1 contradicts the folder a, which is class 0"),
        ("a/3.mp4 run", "line 1.*no training video has the label 'run'"),
        ("a/3.mp4 0\nb/3.mp4 1 0", "line 2.*A video has one label"),
        ("a/3.mp4 0.5 3.5 a", "line 1.*A video has one label"),
        ("a/3.mp4 a\na/3.mp4 b", "line 2.*line 1 calls the same video 'a'"),
        ("video,label\na/3.mp4,a\nb/3.mp4,", "line 3.*no label"),
        ("動画,ラベル\na/3.mp4,a\nb/3.mp4,b", "line 1.*header with the columns video and label"),
        ("video,label\na/3.mp4,a,b", "line 2.*more cells than the header"),
        ('video,label\n"a/3.mp4,a\nb/3.mp4,b', "line 2.*quote is never closed"),
        ("video,label,label\na/3.mp4,a,b", "two columns are called label"),
        ("video,start_frame,end_frame,label\na/3.mp4,0,30,a", "start and end, in seconds"),
        ("video,first_frame,last_frame,label\na/3.mp4,0,30,a", "start and end, in seconds"),
        ("video,t1,t2,label\na/3.mp4,0,3,a", "both columns"),
        ("video,start,label\na/3.mp4,0,a", "both columns"),
        ("video,start,end,label\na/3.mp4,5,5,a", "line 2.*is not after the start"),
        ("video,start,end,label\na/3.mp4,-1,5,a", "line 2.*'-1' is not a time"),
        ("video,label\n\n", "lists no videos"),
    ],
)
def test_wrong_lists(tmp_path, val, message):
    with pytest.raises(StairError, match=rf"val\.csv.*{message}"):
        open_dataset(tmp_path, train_list=listed(tmp_path, TRAIN), val_list=listed(tmp_path, val, "val.csv"))


def test_two_lists_for_one_side_are_a_doubt(tmp_path):
    listed(tmp_path, TRAIN, "train.txt"), listed(tmp_path, TRAIN, "train.csv")
    with pytest.raises(StairError, match=r"both train\.csv and train\.txt.*--train-list"):
        open_dataset(tmp_path)


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([*'\n ,;\t"/.:#0', "video", "label", "start", "end", "a.mp4", "9" * 5000, "²", "\x1c"]))
)
def test_fuzzed_lists_give_rows_or_a_clear_error(tmp_path, pieces):
    path = listed(tmp_path, "".join(pieces))
    try:
        assert len(open_dataset(tmp_path, val_list=path, whole=True).val) <= len(read_rows(path))
    except StairError as error:
        assert str(path) in str(error)
