"""The split lists of STAIR Actions, UCF101 and HMDB51."""

import csv
import unicodedata
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stair_core.datasets import available_splits, open_dataset
from stair_core.errors import StairError, UsageError
from tests.stair_core.datasets.test_folders import make

LISTS = {
    "stair": {
        "actionlist.csv": "Action ID,English category,Japanese category\na007,walk,歩く\na002,cook,料理\n",
        "videolist_train.txt": "cook/a002-0001C.mp4 2\nwalk/my clip 2.mp4 1\n",
        "videolist_val.txt": "walk/a007-0002Y.mp4 1\n",
    },
    "ucf101": {
        "classInd.txt": "1 walk\n2 cook\n",
        "trainlist01.txt": "cook/v_Cook_g08_c01.avi 2\nwalk/v_walk_g09_c02.avi 1\n",
        "testlist01.txt": "walk/v_walk_g01_c01.avi\n",
    },
    "hmdb51": {
        "cook_test_split1.txt": "#1_(a)&[b];_cook_f_cm_np1_le_med_0.avi 1 \nunused.avi 0 \n",
        "walk_test_split1.txt": "-x.avi 1 \ny!.avi 2 \n",
    },
}
EXPECTED = {
    "stair": (("walk", "cook"), [("cook/a002-0001C.mp4", 1), ("walk/my clip 2.mp4", 0)], [("walk/a007-0002Y.mp4", 0)]),
    "ucf101": (
        ("walk", "cook"),
        [("cook/v_Cook_g08_c01.avi", 1), ("walk/v_walk_g09_c02.avi", 0)],
        [("walk/v_walk_g01_c01.avi", 0)],
    ),
    "hmdb51": (
        ("cook", "walk"),
        [("cook/#1_(a)&[b];_cook_f_cm_np1_le_med_0.avi", 0), ("walk/-x.avi", 1)],
        [("walk/y!.avi", 1)],
    ),
}
SPELLINGS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" 1\n", "\t1\n").replace(" 2\n", " \t 2\n").replace(" 1 \n", "\t1\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "backslashes": lambda text: text.replace("/", "\\"),
    "spreadsheet": lambda text: text.replace(",walk,", ';"walk";').replace(",", "\t"),
    "spaces": lambda text: text.replace("\n", "  \n "),
    "no last newline": str.rstrip,
}


def write(folder, files, spell=str):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        if text is not None:
            (folder / name).write_bytes(spell(text).encode(errors="surrogateescape"))
    return folder


def contents(dataset):
    return dataset.classes, *([(video.id, video.label) for video in part] for part in (dataset.train, dataset.val))


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("layout", LISTS)
def test_any_spelling_gives_the_same_dataset(tmp_path, layout, spelling):
    dataset = open_dataset(write(tmp_path / "a", LISTS[layout], SPELLINGS[spelling]))
    assert (dataset.name, dataset.version, dataset.note) == (layout, "custom", "")
    assert contents(dataset) == EXPECTED[layout]
    assert dataset.fingerprint == open_dataset(write(tmp_path / "b", LISTS[layout])).fingerprint


def test_stair_lists_without_their_class_table(tmp_path):
    assert contents(open_dataset(write(tmp_path, LISTS["stair"] | {"actionlist.csv": None}))) == EXPECTED["stair"]


def test_repeated_line_counts_once(tmp_path):
    files = LISTS["stair"] | {"videolist_val.txt": LISTS["stair"]["videolist_val.txt"] * 2}
    assert contents(open_dataset(write(tmp_path, files))) == EXPECTED["stair"]


def test_fingerprint_follows_ids_and_sides(tmp_path):
    train, val = "videolist_train.txt", "videolist_val.txt"
    changes = [{}, {val: "walk/other.mp4 1"}, {train: LISTS["stair"][val], val: LISTS["stair"][train]}]
    assert len({open_dataset(write(tmp_path, LISTS["stair"] | change)).fingerprint for change in changes}) == 3


def test_where_lists_and_videos_may_lie(tmp_path):
    lists = write(tmp_path / "ucfTrainTestlist", LISTS["ucf101"])
    (tmp_path / "UCF-101" / "walk").mkdir(parents=True)
    videos = tmp_path / "UCF-101"
    for dataset in (open_dataset(tmp_path), open_dataset(videos, lists), open_dataset(videos, tmp_path)):
        assert (dataset.root, dataset.lists, contents(dataset)) == (videos, lists, EXPECTED["ucf101"])


@pytest.mark.parametrize("data", [".", "STAIR-actions"])
@pytest.mark.parametrize("videos", [".", "STAIR-actions", "STAIR-actions/STAIR_Actions_v1.1"])
def test_stairs_repository_as_it_is_cloned(tmp_path, data, videos):
    write(tmp_path / "STAIR-actions/data", LISTS["stair"] | {"actionlist.csv": None})
    write(tmp_path / "STAIR-actions", {"actionlist.csv": LISTS["stair"]["actionlist.csv"] + "a009,unfilmed\n"})
    classes, train, val = EXPECTED["stair"]
    make(tmp_path / videos, [name for name, _ in train + val])
    dataset = open_dataset(tmp_path / data)
    assert (dataset.root, contents(dataset)) == (tmp_path / videos, ((*classes, "unfilmed"), train, val))


def test_videos_are_preferred_to_frames_and_two_copies_are_a_doubt(tmp_path):
    write(tmp_path / "annotations", LISTS["ucf101"])
    names = [name for part in EXPECTED["ucf101"][1:] for name, _ in part]
    make(tmp_path / "rawframes", [f"{name[:-4]}/img_00001.jpg" for name in names])
    assert sorted(open_dataset(tmp_path).contents) == sorted(name[:-4] for name in names)
    assert open_dataset(make(tmp_path / "videos", names).parent).root == tmp_path / "videos"
    with pytest.raises(StairError, match=r"are in .*videos.* and in .*videos.* too"):
        open_dataset(make(tmp_path / "videos_256", names).parent)


def test_frame_folders_without_class_folders_keep_their_ids_when_one_is_missing(tmp_path):
    write(tmp_path, LISTS["ucf101"])
    stems = ["v_Cook_g08_c01", "v_walk_g09_c02", "v_walk_g01_c01"]
    partial = open_dataset(make(tmp_path / "jpegs_256", [f"{stem}/frame000001.jpg" for stem in stems[1:]]).parent)
    assert [video.id for video in partial.videos] == stems and sorted(partial.contents) == sorted(stems[1:])
    whole = open_dataset(make(tmp_path / "jpegs_256", [f"{stems[0]}/frame000001.jpg"]).parent)
    assert whole.fingerprint == partial.fingerprint


def test_a_missing_video_is_not_replaced_by_a_namesake(tmp_path):
    write(tmp_path, LISTS["ucf101"] | {"trainlist01.txt": "cook/a.avi\ncook/A.avi\ncook/b.avi\nwalk/b.avi"})
    dataset = open_dataset(make(tmp_path, ["cook/a.avi", "cook/b.mp4", "walk/b.avi"]))
    assert (len(dataset.train), sorted(dataset.contents)) == (4, ["cook/a.avi", "walk/b.avi"])


def test_list_and_folder_may_spell_a_class_differently(tmp_path):
    split = unicodedata.normalize("NFD", "ダンス")
    write(tmp_path, {"videolist_train.txt": f"ダンス/a.mp4 1\n{split}/b.mp4 1", "videolist_val.txt": "ダンス/c.mp4 1"})
    dataset = open_dataset(make(tmp_path, [f"{split}/{name}.mp4" for name in "abc"]))
    assert (dataset.classes, len(dataset.contents)) == (("ダンス",), 3)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_list_in_utf_16(tmp_path, encoding):
    (write(tmp_path, LISTS["stair"]) / "videolist_val.txt").write_text("walk/a.mp4 1", encoding)
    with pytest.raises(StairError, match=r"videolist_val\.txt is not UTF-8 text\. Save it as UTF-8"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    ("layout", "changes", "message"),
    [
        (
            "stair",
            {"actionlist.csv": "a009,cook\na007,walk"},
            "actionlist.csv is not in the order.*Sort it by action id",
        ),
        ("hmdb51", {"cook_test_split1.txt": " \n"}, "cook_test_split1.txt is empty"),
        ("stair", {"videolist_val.txt": "\nwalk/a.mp4 2"}, r"videolist_val.txt, line 2.*label 2 contradicts.*walk"),
        ("stair", {"videolist_val.txt": "walk/a.mp4 2", "actionlist.csv": None}, r"val.txt, line 1.*contradicts"),
        (
            "stair",
            {"videolist_val.txt": "run/a.mp4 1"},
            "line 1.*'run' is not in the table of classes, which has walk, cook",
        ),
        ("stair", {"videolist_val.txt": "walk/../../a.mp4 1"}, "line 1.*below the dataset"),
        ("stair", {"videolist_val.txt": "/walk/a.mp4 1"}, "line 1.*below the dataset"),
        ("stair", {"videolist_val.txt": "walk/a.mp4,1"}, "line 1.*a space and a number"),
        ("stair", {"videolist_val.txt": "walk/a.mp4 1.0"}, "line 1.*a space and a number"),
        ("stair", {"videolist_val.txt": "walk/caf\udce9.mp4 1"}, "not UTF-8"),
        ("stair", {"videolist_val.txt": "\n"}, "0 validation videos.*splits there: 1"),
        ("stair", {"videolist_val.txt": None}, "videolist_val.txt is missing"),
        ("stair", {"actionlist.csv": "walk,a001\n"}, "line 1.*comma"),
        ("stair", LISTS["ucf101"], "stair .* and ucf101"),
        ("ucf101", {"trainlist01.txt": "walk/a.avi 0"}, "trainlist01.txt, line 1.*contradicts"),
        ("ucf101", {"classInd.txt": "0 walk\n1 cook"}, "classInd.txt must number the classes from 1"),
        ("ucf101", {"classInd.txt": "1 walk\n2 walk"}, "each once"),
        ("hmdb51", {"walk_test_split1.txt": "a.avi 3"}, "walk_test_split1.txt, line 1"),
        ("hmdb51", {"run_test_split2.txt": "a.avi 1"}, "run_test_split1.txt is missing"),
    ],
)
def test_wrong_lists(tmp_path, layout, changes, message):
    with pytest.raises(StairError, match=message):
        open_dataset(write(tmp_path, LISTS[layout] | changes))


def test_wrong_options(tmp_path):
    write(tmp_path / "data", LISTS["ucf101"] | {"trainlist03.txt": ""})
    assert available_splits(tmp_path / "data") == [1, 3]
    with pytest.raises(UsageError, match=r"no split 2\. It has: 1, 3"):
        open_dataset(tmp_path / "data", split=2)
    with pytest.raises(UsageError, match="holds no split list"):
        open_dataset(tmp_path / "data", lists=write(tmp_path / "empty", {}))
    with pytest.raises(UsageError, match="fix the split"):
        open_dataset(tmp_path / "data", group_pattern="g..")


TOKENS = [b"\n", b"\r", b" ", b"\0", b"/", b"..", b"\\", b'"', b",", b"0", b"9" * 5000, "²٣".encode(), b"walk", b".avi"]


@pytest.mark.parametrize("layout", LISTS)
@settings(max_examples=100)
@given(
    edits=st.lists(
        st.tuples(*[st.integers(0, 99)] * 2, st.integers(0, 6), st.sampled_from(TOKENS) | st.binary()), max_size=3
    )
)
def test_fuzzed_lists_give_a_sound_dataset_or_a_clear_error(tmp_path, layout, edits):
    paths = sorted(write(tmp_path, LISTS[layout]).iterdir())
    for which, at, removed, inserted in edits:
        data = (path := paths[which % len(paths)]).read_bytes()
        path.write_bytes(data[:at] + inserted + data[at + removed :])
    try:
        dataset = open_dataset(tmp_path)
    except StairError as error:
        assert str(tmp_path) in str(error)
        return
    for video in dataset.videos:
        assert dataset.path(video).resolve().relative_to(tmp_path).parts[0] == dataset.classes[video.label]


@pytest.fixture(scope="module")
def stair_versions(real_data, tmp_path_factory):
    root = tmp_path_factory.mktemp("no-videos")
    return {version: open_dataset(root, real_data / "lists" / f"stair-{version}") for version in ("v1.0", "v1.1")}


@pytest.mark.parametrize(("version", "counts"), [("v1.0", (92_611, 9_851)), ("v1.1", (99_478, 10_000))])
def test_official_stair_lists(real_data, stair_versions, version, counts):
    dataset = stair_versions[version]
    assert (dataset.name, dataset.version, len(dataset.train), len(dataset.val)) == ("stair", version, *counts)
    with (real_data / "lists" / "stair_classes.csv").open() as file:
        assert dataset.classes == tuple(row["name"] for row in csv.DictReader(file))
    assert len(dataset.classes) == 100
    for part in ("train", "val"):
        lines = (dataset.lists / f"videolist_{part}.txt").read_text().splitlines()
        assert [f"{video.id} {video.label + 1}" for video in getattr(dataset, part)] == lines


def test_stair_versions_overlap(stair_versions):
    assert len({v.id for v in stair_versions["v1.0"].train} & {v.id for v in stair_versions["v1.1"].val}) == 8_051


@pytest.mark.parametrize(("split", "counts"), [(1, (9_537, 3_783)), (2, (9_586, 3_734)), (3, (9_624, 3_696))])
def test_official_ucf101_lists(real_data, tmp_path, split, counts):
    dataset = open_dataset(tmp_path, real_data / "lists" / "ucfTrainTestlist", split)
    assert (dataset.name, dataset.version, len(dataset.train), len(dataset.val)) == ("ucf101", "official", *counts)
    assert len(dataset.classes) == 101 and list(dataset.classes) != sorted(dataset.classes)
    assert {v.label for v in dataset.videos if v.id.startswith("HandstandPushups/v_HandStandPushups_")} == {36}
    assert not {video.group for video in dataset.train} & {video.group for video in dataset.val}


@pytest.mark.parametrize("split", [1, 2, 3])
def test_official_hmdb51_lists(real_data, tmp_path, split):
    dataset = open_dataset(tmp_path, real_data / "lists" / "testTrainMulti_7030_splits", split)
    assert (dataset.name, dataset.version) == ("hmdb51", "official")
    assert Counter(video.label for video in dataset.train) == dict.fromkeys(range(51), 70)
    assert Counter(video.label for video in dataset.val) == dict.fromkeys(range(51), 30)
    groups = {video.group for video in dataset.train}
    assert len(groups) < 0.6 * len(dataset.train) and not groups & {video.group for video in dataset.val}


def test_official_lists_less_one_line_are_custom(real_data, tmp_path):
    files = {path.name: path.read_text() for path in (real_data / "lists" / "ucfTrainTestlist").iterdir()}
    lines = files["testlist01.txt"].splitlines()
    for kept, version in (lines[::-1], "official"), (lines[1:], "custom"):
        assert open_dataset(write(tmp_path, files | {"testlist01.txt": "\n".join(kept)})).version == version
