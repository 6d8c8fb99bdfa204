import csv

import pytest
from playwright.sync_api import expect

from stair.building.clips import Dropped, add_source, store
from stair.results.class_names import STAIR_CLASSES
from stair_core.content import content_id
from stair_core.runs.folder import Run
from stair_core.video import write_video
from tests.stair.training.finetune.conftest import finetuning, weights  # noqa: F401
from tests.support.browser import CHROMIUM, DESKTOP, PHONE, chromium, playing
from tests.support.commands import MOTIONS, moving_square, stair
from tests.support.projects import add_workers, clip_files, make_project, serving

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

HOSTILE = '<img src=x onerror="alert(1)">{{7*7}}' + "W" * 40
CLASSES = ["しゃがむ・座り込む", HOSTILE, "=going_up"]
PATIENCE_MS = 120_000


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a link as another person. A script error, a dialog or a blocked resource fails the test."""
    faults, contexts = [], []

    def open_link(link, device=DESKTOP):
        contexts.append(browser.new_context(**device))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.goto(link)
        return page

    yield open_link
    for context in contexts:
        context.close()
    assert not faults


def truth(clip):
    return clip % len(CLASSES)


def draw_clips(project):
    for clip, file in clip_files(project).items():
        write_video(file, moving_square(list(MOTIONS.values())[truth(clip)], clip), 10)


def go(page, title):
    page.get_by_role("navigation").get_by_role("link", name=title).click()
    expect(page.locator("nav [aria-current]")).to_have_text(title)


def answer_all(page, answer):
    """Press the key that `answer` gives for each clip, or on a phone tap its button. Returns the clips."""
    clips = [playing(page)]
    while clip := clips[-1]:
        if page.viewport_size == PHONE["viewport"]:
            page.locator(".choice", has=page.locator("kbd", has_text=answer(clip))).tap()
        else:
            page.keyboard.press(answer(clip))
        clips.append(playing(page, other_than=clip))
    return clips[:-1]


def right_label(clip):
    return str(truth(clip) + 1)


def fits_a_phone(page):
    size = page.viewport_size
    page.set_viewport_size(PHONE["viewport"])
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
    assert not page.locator("main img:not([src$=still])").count()
    page.set_viewport_size(size)


def set_up_project(owner):
    """Write guidelines, put two clips into the test, ask for a video and invite four workers. Returns their links."""
    go(owner, "Guidelines")
    owner.get_by_role("textbox", name="Guidelines").fill(f"四角の動きを見る。{HOSTILE}")
    owner.get_by_label(f"Description of {CLASSES[0]}").fill("下へ動く")
    owner.keyboard.press("Tab")
    go(owner, "Clips")
    for clip in (1, 2):
        card = owner.locator("article").nth(clip - 1)
        card.get_by_label("Your decision").select_option(right_label(clip))
        card.get_by_label("Use in the test").check()
        expect(card.locator("li")).to_have_count(1)
    go(owner, "Film")
    owner.get_by_label("Videos").fill("1")
    owner.get_by_role("button", name="Ask").click()
    expect(owner.get_by_role("button", name="Withdraw")).to_be_visible()
    go(owner, "People")
    for count, name in enumerate(["worker 1", "作業者 2", HOSTILE, "worker 4"], 1):
        owner.get_by_label("Name").fill(name)
        owner.keyboard.press("Enter")
        expect(owner.get_by_label("Secret link")).to_have_count(count)
    return [box.input_value() for box in owner.get_by_label("Secret link").all()]


def take_test(page, answer):
    page.get_by_role("link", name="Take the test").click()
    assert sorted(answer_all(page, answer)) == [1, 2]
    page.get_by_role("button", name="Submit").click()


def test_a_team_goes_from_clips_to_a_recogniser(visit, tmp_path, weights):  # noqa: F811
    with make_project(tmp_path / "project", CLASSES, sources=4, clips=3) as project:
        draw_clips(project)
    write_video(tmp_path / "filmed.mp4", moving_square(MOTIONS["down"], 0), 1.5)

    with serving(project.root) as server:
        owner = visit(server.link)
        links = set_up_project(owner)
        workers = labeller, filmer, doubter, _ = [visit(link, PHONE if link == links[1] else DESKTOP) for link in links]
        expect(labeller.locator("main")).to_contain_text(f"四角の動きを見る。{HOSTILE}{CLASSES[0]}下へ動く")
        fits_a_phone(labeller)
        take_test(labeller, lambda clip: "N")
        expect(labeller.locator(".notice")).to_contain_text("0% right")
        for worker in workers:
            take_test(worker, right_label)
            expect(worker.locator("nav [aria-current]")).to_have_text("Label")
            playing(worker)
            fits_a_phone(worker)
            go(worker, "Film")

        filmer.locator("input[type=file]").set_input_files(project.root / "project.db")
        filmer.get_by_role("button", name="Send").tap()
        expect(filmer.locator(".notice")).to_contain_text("The file")
        filmer.locator("input[type=file]").set_input_files(tmp_path / "filmed.mp4")
        filmer.get_by_role("button", name="Send", exact=True).tap()
        expect(filmer.locator(".notice")).to_contain_text("has arrived")
        fits_a_phone(filmer)

        go(labeller, "Label")
        first = playing(labeller)
        labeller.keyboard.press("n")
        second = playing(labeller, other_than=first)
        labeller.keyboard.press("z")
        assert playing(labeller, other_than=second) == first
        assert sorted(answer_all(labeller, right_label)) == list(range(3, 13))

        refusals = {filmer: {5}, doubter: {4, 5}}
        for worker, clips in zip(workers, [[13], range(3, 13), range(3, 14), range(3, 14)], strict=True):
            go(worker, "Check")
            keys = {clip: "N" if clip in refusals.get(worker, ()) else "Y" for clip in clips}
            assert sorted(answer_all(worker, keys.get)) == list(clips)

        go(owner, "Progress")
        expect(owner.locator(".figure")).to_contain_text(["12Accepted", "1Rejected", "33Checks", "91%", "2Disputes"])
        owner.get_by_role("link", name="Disputes").click()
        expect(owner.locator(".badge")).to_have_text(["Accepted", "Rejected"])
        fits_a_phone(owner)
        owner.get_by_role("button", name="Discard").first.click()
        owner.locator("article").last.get_by_role("button", name="The label is right").click()
        expect(owner.locator(".badge")).to_have_text(["Not applicable", "Accepted"])
        for title in ("Progress", "Film", "People", "Guidelines", "Settings"):
            go(owner, title)
            fits_a_phone(owner)
        stair("dataset", "export", project.root, "--out", tmp_path / "data")

    with (tmp_path / "data/clips.csv").open(encoding="utf-8-sig") as file:
        labels = {int(row["video"][-9:-5]): row["label"].lstrip("'") for row in csv.DictReader(file)}
    assert labels == {clip: CLASSES[truth(clip)] for clip in range(1, 13) if clip != 4} | {13: CLASSES[0]}
    stair(*finetuning(tmp_path / "data", tmp_path / "run", weights, **{"epochs": 1, "motion.epochs": 1}))
    scored = (tmp_path / "data/videolist_val.txt").read_text(encoding="utf-8").splitlines()
    assert Run(tmp_path / "run").metrics().videos.scored == len(scored)


def test_one_person_labels_with_stairs_classes_and_takes_a_stretch_back(visit, tmp_path):
    write_video(tmp_path / "long.mp4", moving_square((0, 2), 0), 1)
    with make_project(tmp_path / "project", STAIR_CLASSES, clips=1) as project, serving(project.root) as server:
        draw_clips(project)
        source = add_source(project, tmp_path / "long.mp4", content_id(tmp_path / "long.mp4"), 6)
        store(project, source, [Dropped(0, 5.5, "no people"), Dropped(5.5, 6, "too short")], 6, finished=True)
        page = visit(server.link)
        go(page, "Dropped")
        fits_a_phone(page)
        expect(page.locator("article").last).to_contain_text("0.5 s at 0:06Too short to restore.")
        page.wait_for_function("() => document.querySelector('.stage img').naturalWidth === 40")
        page.get_by_role("button", name="Play").first.click()
        page.wait_for_function("() => document.querySelector('video')?.currentTime > 0")
        page.get_by_role("button", name="Restore").click()
        expect(page.locator(".notice")).to_have_text("Restored as 1 clip.")

        go(page, "Label")
        clip = playing(page)
        page.keyboard.press("+")
        assert page.evaluate("document.querySelector('video.current').playbackRate") == 1.5
        page.keyboard.press("g")
        page.keyboard.press("1")  # no answer, while the guidelines are open
        page.keyboard.press("Escape")
        page.keyboard.type("/ing gui")
        page.keyboard.press("Enter")
        other = playing(page, other_than=clip)
        page.keyboard.press("0")
        assert playing(page, other_than=other) is None
        rows = project.rows("SELECT clips.id, state, name FROM clips JOIN classes ON classes.id = label")
    assert set(map(tuple, rows)) == {(clip, "accepted", "playing_guitar"), (other, "accepted", "cooking")}


def test_answers_given_without_a_connection_arrive_later(visit, tmp_path):
    with make_project(tmp_path, CLASSES, clips=3) as project, serving(tmp_path) as server:
        draw_clips(project)
        (secret,) = add_workers(project, 1).values()
        page = visit(f"{server.address}/{secret}/")
        page.wait_for_function(
            "() => [...document.querySelectorAll('video')].filter(video => video.loaded).length == 3"
        )
        page.context.set_offline(True)
        for clip in (1, 2, 3):
            assert playing(page) == clip
            page.keyboard.down(right_label(clip))
            page.keyboard.down(right_label(clip))  # held down, which must not answer for the next clip
            page.keyboard.up(right_label(clip))
        expect(page.get_by_role("status")).to_contain_text("keep this page open")
        assert not project.rows("SELECT * FROM votes")
        page.context.set_offline(False)
        expect(page.locator(".status")).to_have_text("3 answers · all saved")
        assert list(map(tuple, project.rows("SELECT clip, label FROM votes"))) == [(1, 2), (2, 3), (3, 1)]
