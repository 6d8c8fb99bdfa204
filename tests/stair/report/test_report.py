import base64
import io
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import simplejpeg
from click.testing import CliRunner
from fontTools.ttLib import TTFont

from stair.cli import stair
from stair.commands.report import PARTS
from stair.report import write_report
from stair_core.errors import StairError
from stair_core.streams import FrameSpec
from stair_core.video import read_frames
from tests.support.commands import contents
from tests.support.fabricate import AWKWARD_CLASSES, UCF101, make_run

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.source = [], [], path.read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())


def report(*arguments):
    return CliRunner().invoke(stair, ["report", *map(str, arguments)], catch_exceptions=False)


def test_the_demos_report(demo_runs, tmp_path):
    printed = report(demo_runs, "--out", tmp_path, "--frames").stdout
    for table in ("table2", "table3", "table4", "table5", "table6"):
        assert (tmp_path / f"{table}.md").read_text(encoding="utf-8") in printed
        assert all((tmp_path / f"{table}.{suffix}").exists() for suffix in ("csv", "tex"))
    assert "Ablation" not in printed
    for figure in ("figure6", "figure7"):
        assert (tmp_path / f"{figure}.png").exists()
        assert b"/Type3" not in (tmp_path / f"{figure}.pdf").read_bytes()
    page = Page(tmp_path / "index.html")
    links = [attrs[key] for _, attrs in page.tags for key in ("src", "href") if key in attrs]
    assert all(link.startswith(("data:", "#")) for link in links)
    for part in (
        "They are not STAIR Actions",
        "hard groups",
        "McNemar",
        "groups of actions",
        "lrcn-small is not one of the",
    ):
        assert part in page.source

    # The first strip begins with the first frame of the video that it names, and ends with the last.
    strip = next(attrs for _, attrs in page.tags if attrs.get("src", "").startswith("data:image/jpeg"))
    pixels = simplejpeg.decode_jpeg(base64.b64decode(strip["src"].split(",")[1])).astype(int)
    video = demo_runs / "data" / strip["alt"].removeprefix("Frames of ")
    first, *_, last = read_frames(video, FrameSpec(None, None))
    assert video.parent.name == "entering_room"
    assert max(np.abs(pixels[:, :128] - first).mean(), np.abs(pixels[:, -128:] - last).mean()) < 4


def test_awkward_names_missing_videos_and_a_second_dataset_in_progress(tmp_path):
    data = {"name": "folders", "version": "custom", "root": "/nowhere/<i>\udcff"}
    make_run(tmp_path / "<u>\udcfe", "two-stream", classes=AWKWARD_CLASSES, data=data)
    make_run(tmp_path / "started", "spatial", data=UCF101, finished=False).log_path.unlink()
    make_run(tmp_path / "images", "spatial-pretrain", data=data | {"fingerprint": "images"})
    write_report(tmp_path, frames=True)
    page = Page(tmp_path / "report/index.html")
    assert {*AWKWARD_CLASSES, r"<u>\udcfe", "unfinished", "spatial-pretrain"} < set(page.texts)
    assert not {"b", "i", "u"} & {tag for tag, _ in page.tags}
    assert "No frames" in page.source
    fonts = [TTFont(io.BytesIO(base64.b64decode(font))) for font in re.findall(r"woff;base64,(.*?)\)", page.source)]
    assert [set(map(chr, font.getBestCmap())) for font in fonts] == [set("料理"), set("요리")]
    assert "\n料理," in (tmp_path / "report/per_class.csv").read_text(encoding="utf-8-sig")
    assert (tmp_path / "report/3-ucf101/figure6.png").exists()


@pytest.mark.parametrize("part", [part for part in PARTS if part != "page"])
def test_only_writes_one_part_and_needs_no_scores(tmp_path, part):
    make_run(tmp_path / "r", "resnet3d").scores_path().unlink()
    printed = report(tmp_path, "--only", part).stdout
    assert {path.stem for path in (tmp_path / "report").glob("[!.]*")} == {part}
    assert printed.count("###") == (not part.startswith("figure"))


def test_frames_of_the_videos_are_shown_only_when_asked(demo_runs, tmp_path):
    report(demo_runs / "lrcn", "--out", tmp_path, "--only", "page")
    page = Page(tmp_path / "index.html").source
    assert "taken for" in page and "image/jpeg" not in page


def test_a_census_is_shown_and_its_frames_only_when_asked(tmp_path):
    make_run(tmp_path / "r", "lrcn", finished=False)
    (tmp_path / "census").mkdir()
    for number in (3, 4, 5):
        (tmp_path / f"census/figure{number}.png").write_bytes(b"figure %d" % number)
    for frames in (False, True):
        write_report(tmp_path, frames=frames)
        page = Page(tmp_path / "report/index.html").source
        assert [base64.b64encode(b"figure %d" % number).decode() in page for number in (3, 4, 5)] == [
            frames,
            True,
            True,
        ]


def test_table_3_needs_no_run(tmp_path):
    assert "Kinetics-400" in report(tmp_path, "--only", "table3").stdout


@pytest.mark.parametrize("edited", [False, True])
def test_a_users_file_stops_the_report_before_anything_is_written(tmp_path, edited):
    make_run(tmp_path / "r", "lrcn")
    out = tmp_path / "paper"
    out.mkdir()
    for _ in range(2 * edited):
        write_report(tmp_path, out, ["table6"])
    (out / "table6.tex").write_text("my own table")
    before = contents(out)
    with pytest.raises(StairError, match=r"table6\.tex is in the way"):
        write_report(tmp_path, out, ["table4", "table6"])
    assert contents(out) == before


def test_no_figure_stays_behind_when_its_dataset_moves_to_a_subfolder(tmp_path):
    make_run(tmp_path / "first", "resnet3d", data=UCF101)
    write_report(tmp_path)
    (tmp_path / "report/figure7.pdf").write_text("my own")
    make_run(tmp_path / "second", "lrcn")
    write_report(tmp_path)
    assert [path.parent.name[:8] for path in (tmp_path / "report").rglob("figure7.png")] == ["2-ucf101"]
    assert (tmp_path / "report/figure7.pdf").read_text() == "my own"


def test_a_report_from_before_the_ledger_is_replaced(tmp_path):
    make_run(tmp_path / "r", "lrcn")
    (tmp_path / "report").mkdir()
    (tmp_path / "report/index.html").write_text('<h2 id="runs">Runs and deviations</h2>')
    (tmp_path / "report/table6.md").write_text("### Table 6")
    assert write_report(tmp_path, only=["table6"]) == (tmp_path / "report/table6.md").read_text(encoding="utf-8")


def test_a_users_file_in_a_report_from_before_the_ledger_is_kept(tmp_path):
    make_run(tmp_path / "r", "lrcn")
    (tmp_path / "report").mkdir()
    (tmp_path / "report/index.html").write_text('<h2 id="runs">Runs and deviations</h2>')
    (tmp_path / "report/ablation.tex").write_text("my own table")
    with pytest.raises(StairError, match=r"ablation\.tex is in the way"):
        write_report(tmp_path, only=["ablation"])


def test_an_empty_folder_and_a_damaged_run_are_named(tmp_path):
    with pytest.raises(StairError, match="holds no runs"):
        write_report(tmp_path)
    make_run(tmp_path / "r", "lrcn").metrics_path.write_text('{"format"')
    with pytest.raises(StairError, match=r"r/metrics\.json is damaged"):
        write_report(tmp_path)
    assert not (tmp_path / "report").exists()
