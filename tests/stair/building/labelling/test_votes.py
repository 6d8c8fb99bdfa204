import itertools
import random
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stair.building import progress
from stair.building.labelling import classes, exam, people, tasks, votes
from stair.building.labelling.menus import menus
from stair.building.labelling.people import OWNER
from stair.building.labelling.settings import Settings
from stair.results.class_names import STAIR_CLASSES
from stair_core.errors import StairError
from tests.support.projects import add_recording, add_workers, make_project


@pytest.fixture
def team(tmp_path):
    """Makes a project. Returns a connection to it, and its workers."""

    def make(workers, names=("a", "b"), clips=1, **settings):
        opened.append(project := make_project(tmp_path / "project", names, clips=clips, **settings))
        return project._db, *(add_workers(project, workers) if workers else ())

    opened = []
    yield make
    opened[0].close()


def vote(db, person, kind, label):
    task = tasks.hand_out(db, person, kind)[0]
    votes.answer(db, person, task.id, label)
    return task


def outcome(db, clip=1):
    return tuple(db.execute("SELECT state, label, disputed FROM clips WHERE id = ?", (clip,)).fetchone())


@pytest.mark.parametrize("checks", list(itertools.product([2, None], repeat=3)))
def test_the_majority_of_three_others_decides(team, checks):
    db, labeller, *checkers, spare = team(5)
    vote(db, labeller, "label", 2)
    assert tasks.hand_out(db, labeller, "check") == []
    for checker, answer in zip(checkers, checks, strict=True):
        assert outcome(db)[0] == "checking"
        vote(db, checker, "check", answer)
    assert outcome(db) == ("accepted" if checks.count(2) >= 2 else "rejected", 2, None in checks)
    assert tasks.hand_out(db, spare, "check") == []


def test_a_tie_rejects_and_the_owner_can_overrule(team):
    db, labeller, yes, no = team(3, checks=2)
    for person, kind, label in [(labeller, "label", 1), (yes, "check", 1), (no, "check", None)]:
        vote(db, person, kind, label)
    assert outcome(db) == ("rejected", 1, True)
    assert [(row["upheld"], row["judged"]) for row in progress.people(db)[1:]] == [(0, 1), (0, 1), (1, 1)]
    votes.settle(db, 1, 1)
    assert outcome(db) == ("accepted", 1, False)
    assert [(row["upheld"], row["judged"]) for row in progress.people(db)[1:]] == [(1, 1), (1, 1), (0, 1)]
    votes.settle(db, 1, None)
    assert outcome(db) == ("none", None, False)


@pytest.mark.parametrize("workers", [1, 13])
def test_a_clip_that_is_not_applicable_meets_every_label_once(team, workers):
    db, *staff = team(workers, STAIR_CLASSES)
    asked = [vote(db, person, "label", None).offered for person in itertools.islice(itertools.cycle(staff), 10)]
    assert sorted(asked) == [list(range(first, first + 10)) for first in range(1, 101, 10)]
    assert outcome(db)[0] == "none"


def test_a_large_team_never_shows_a_worker_a_clip_again(team):
    db, first, second, *_ = team(13, STAIR_CLASSES)
    vote(db, first, "label", None)
    assert tasks.hand_out(db, first, "label") == []
    vote(db, second, "label", tasks.hand_out(db, second, "label")[0].offered[0])
    assert tasks.hand_out(db, first, "check") == []
    db.execute("UPDATE people SET seen = 0 WHERE id > ?", (second,))  # the others have stayed away
    assert len(tasks.hand_out(db, first, "check")) == 1


def test_the_owner_alone_sees_all_classes_and_needs_no_checks(team):
    (db,) = team(0, STAIR_CLASSES, clips=2)
    alone = vote(db, OWNER, "label", 77)
    assert alone.offered == list(range(1, 101))
    people.invite(db, "worker")
    together = vote(db, OWNER, "label", 77)
    assert [outcome(db, task.clip)[0] for task in (alone, together)] == ["accepted", "checking"]


def test_undo_asks_again_unless_others_have_built_on_the_answer(team):
    db, labeller, first, second, third = team(4)
    task = vote(db, labeller, "label", 1)
    waiting = tasks.hand_out(db, first, "check")[0]
    with pytest.raises(StairError, match="no such answer"):
        votes.undo(db, first, task.id)
    votes.undo(db, labeller, task.id)
    with pytest.raises(StairError, match="not counted"):
        votes.answer(db, first, waiting.id, 1)
    assert vote(db, labeller, "label", 2) == task
    checks = [vote(db, person, "check", label) for person, label in [(first, 2), (second, 2), (third, None)]]
    with pytest.raises(StairError, match="others have worked"):
        votes.undo(db, labeller, task.id)
    votes.undo(db, first, checks[0].id)
    assert outcome(db) == ("checking", 2, False)
    vote(db, first, "check", None)
    assert outcome(db) == ("rejected", 2, True)


def test_an_answer_sent_twice_counts_once(team):
    db, labeller, checker = team(2)
    vote(db, labeller, "label", 1)
    votes.answer(db, checker, vote(db, checker, "check", 1).id, 1)
    assert progress.progress(db).checks == 1


def test_a_task_that_was_left_counts_until_another_takes_the_clip(team):
    db, absent, present = team(2, clips=2)
    first, second = tasks.hand_out(db, absent, "label")
    assert tasks.hand_out(db, present, "label") == []
    tasks.release(db, absent)
    votes.answer(db, absent, first.id, 1)
    assert [task.clip for task in tasks.hand_out(db, present, "label")] == [second.clip]
    with pytest.raises(StairError, match="gone to someone else"):
        votes.answer(db, absent, second.id, 1)


def test_fewer_checks_decide_the_clips_that_wait(team):
    db, labeller, checker = team(2)
    vote(db, labeller, "label", 1)
    vote(db, checker, "check", 1)
    votes.change_settings(db, Settings(checks=1))
    assert outcome(db) == ("accepted", 1, False)


def test_a_new_class_reopens_clips_and_a_used_one_cannot_go(team):
    db, worker = team(1, clips=2)
    unlabelled = vote(db, worker, "label", None)
    vote(db, worker, "label", 1)
    assert tasks.hand_out(db, worker, "label") == []
    classes.set_classes(db, ["a", "c"])
    assert [(task.clip, task.offered) for task in tasks.hand_out(db, worker, "label")] == [(unlabelled.clip, [1, 3])]
    with pytest.raises(StairError, match="'a' has votes"):
        classes.set_classes(db, ["c", "d"])


def test_the_guess_orders_clips_and_copies_come_last(tmp_path, monkeypatch):
    with make_project(tmp_path / "project", list("abcd"), sources=0, labels_per_worker=2) as project:
        looks = {"weak c": [0, 0.1, 0.3, 0], "a": [0.9, 0, 0, 0], "strong d": [0, 0, 0, 0.9]}
        ids = {name: add_recording(project, name, 1, features=np.array(row))[0] for name, row in looks.items()}
        (copy,) = add_recording(project, "copy", 1, features=np.array([0, 0, 0, 1]), copy_of=ids["strong d"])
        monkeypatch.setattr("stair.prediction.zero_shot.text_features", lambda texts, folder: np.eye(4))
        classes.add_guess(project, None)
        with project.transaction() as db:
            first, second = (tasks.hand_out(db, worker, "label") for worker in add_workers(project, 2))
    assert [(task.clip, task.offered) for task in first] == [(ids["a"], [1, 2])]
    assert [(task.clip, task.offered) for task in second] == [
        (c, [3, 4]) for c in (ids["strong d"], ids["weak c"], copy)
    ]


def test_classes_that_the_model_cannot_read_do_without_the_guess(tmp_path, capsys):
    with make_project(tmp_path / "project", ["座る", "立つ"], sources=0) as project:
        clips = add_recording(project, "recording", 3, features=np.ones(4))
        classes.add_guess(project, None)
        with project.transaction() as db:
            assert [task.clip for task in tasks.hand_out(db, OWNER, "label")] == clips
    assert "Going on without SigLIP" in capsys.readouterr().err


def test_the_test_admits_at_the_pass_mark_and_limits_attempts(team):
    (db,) = team(0, STAIR_CLASSES, clips=5, attempts=2)
    key = {1: 5, 2: 55, 3: 95, 4: None, 5: 6}
    for clip, label in key.items():
        votes.settle(db, clip, label)
        exam.use_clip(db, clip, True)
    assert all(key[task.clip] in (None, *task.offered) and len(task.offered) == 10 for task in exam.questions(db))
    good, poor = people.invite(db, "good"), people.invite(db, "poor")
    with pytest.raises(StairError, match="changed the test"):
        exam.mark(db, good, {1: 5})
    exam.mark(db, good, key | {4: 1})
    for _ in range(2):
        exam.mark(db, poor, key | {4: 1, 5: None})
    with pytest.raises(StairError, match="no attempt left"):
        exam.mark(db, poor, key)
    assert [(row["admitted"], row["score"]) for row in progress.people(db)[1:]] == [(True, 0.8), (False, 0.6)]


@given(st.integers(1, 25), st.integers(1, 10), st.integers(0, 3), st.integers(0, 5), st.integers(0, 1000))
def test_any_team_that_tells_the_truth_ends_with_the_true_labels(tmp_path_factory, count, size, checks, spare, seed):
    rng = random.Random(seed)
    names = [f"class {number}" for number in range(count)]
    with make_project(tmp_path_factory.mktemp("p"), names, clips=8, labels_per_worker=size, checks=checks) as project:
        staff = list(add_workers(project, 1 + checks + spare))
        truth = {clip: rng.choice([None, *range(1, count + 1)]) for clip in range(1, 9)}
        with project.transaction() as db:
            assert all(len(menu) <= size for menu in menus(db))
            asked = defaultdict(list)
            while progress.progress(db).states["open"] + progress.progress(db).states["checking"]:
                person, kind = rng.choice(staff), rng.choice(["label", "check"])
                for task in tasks.hand_out(db, person, kind)[:1]:
                    votes.answer(db, person, task.id, truth[task.clip] if truth[task.clip] in task.offered else None)
                    if rng.random() < 0.2:
                        votes.undo(db, person, task.id)
                    else:
                        asked[task.clip].append((person, kind, task.offered))
                if rng.random() < 0.3:
                    tasks.release(db, person)
            assert {clip: outcome(db, clip)[1] for clip in truth} == truth
    for clip, questions in asked.items():
        assert max(Counter(label for _, kind, menu in questions if kind == "label" for label in menu).values()) == 1
        if truth[clip]:
            deciders = [person for person, _, offered in questions if truth[clip] in offered]
            assert len(deciders) == len(set(deciders)) == 1 + checks
