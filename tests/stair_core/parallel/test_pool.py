import errno
import os
import threading
import time
from pathlib import Path

import pytest

from stair_core.errors import StairError
from stair_core.files import atomic_write
from stair_core.parallel import pool
from stair_core.parallel.devices import Card, Resources
from stair_core.parallel.pool import ahead, check_stop, cores_for_video, ordered_map, report_progress, run_jobs
from tests.stair_core.parallel import job_work

ONE_TEAM, TWO_TEAMS = Resources(workers=3), Resources(workers=5)


@pytest.mark.parametrize("resources", [Resources(workers=0), ONE_TEAM, TWO_TEAMS])
def test_a_bad_video_is_named_and_the_rest_finish(tmp_path, resources, capfd):
    videos = [tmp_path / name for name in ("a", "bad", "b", "c", "d", "e", "f", "a")]
    assert run_jobs(job_work.note, videos, resources, "Work") == {videos[1]: f"{videos[1]} is bad"}
    assert sorted(path.name for path in tmp_path.iterdir()) == list("abcdef")
    assert all(len(path.read_text().splitlines()) == 1 for path in tmp_path.iterdir())
    printed = capfd.readouterr().err
    assert f"skipped: {videos[1]} is bad" in printed
    assert "7/7 videos" in printed


def test_each_gpu_gets_a_process_of_its_own(tmp_path):
    videos = [tmp_path / str(index) for index in range(9)]
    run_jobs(job_work.note, videos, Resources(gpus=(2, 5, 7), workers=1), "Work")
    pairs = {tuple(video.read_text().split()) for video in videos}
    assert sorted(gpu for gpu, _ in pairs) == ["2", "5", "7"]
    assert len({process for _, process in pairs} - {str(os.getpid())}) == 3


@pytest.mark.parametrize(
    ("error", "raised", "gpus"),
    [
        (OSError(errno.ENOSPC, "full"), OSError, ()),
        (KeyError("bug"), pool.MachineError, (0,)),
        (MemoryError(), MemoryError, ()),
    ],
)
def test_faults_of_the_machine_stop_everything_and_leave_no_temporary_file(tmp_path, error, raised, gpus):
    writing = threading.Event()

    def work(video, gpu):
        if video.name == "0":
            writing.wait()
            raise error
        with atomic_write(video):
            writing.set()
            while True:
                check_stop()
                time.sleep(0.01)

    with pytest.raises(raised):
        run_jobs(work, [tmp_path / str(index) for index in range(50)], Resources(gpus, workers=3), "Work")
    assert not list(tmp_path.iterdir())


def test_an_unforeseen_error_costs_only_its_video():
    failures = run_jobs(lambda number, gpu: 1 / number, range(-3, 4), ONE_TEAM, "Work")
    assert list(failures) == [0] and "ZeroDivisionError" in failures[0]


def test_ranks_are_processes(tmp_path):
    videos = [tmp_path / str(index) for index in range(4)]
    run_jobs(job_work.note, videos, Resources(ranks=2, workers=1), "Work")
    assert len({video.read_text().split()[1] for video in videos} - {str(os.getpid())}) == 2


@pytest.mark.parametrize(("gigabytes", "teams"), [(2, 1), (11, 3), (80, 8)])
def test_a_card_gets_no_more_processes_than_fit(monkeypatch, gigabytes, teams):
    monkeypatch.setattr(pool, "card", lambda gpu: Card("card", gigabytes << 30, (6, 1)))
    assert pool.teams_for(64, Resources(gpus=(4, 6))) == [4, 6] * teams


def test_a_dead_worker_is_reported_with_its_videos(tmp_path):
    with pytest.raises(StairError, match=r"process died while on .*fatal"):
        run_jobs(job_work.note, [tmp_path / name for name in ("fatal", *"abcde")], TWO_TEAMS, "Work")


def test_the_last_video_inherits_the_cores():
    together, shares = threading.Barrier(3), []

    def work(video, gpu):
        shares.append(cores_for_video())
        together.wait()
        while video.name == "long" and cores_for_video() < 3:
            report_progress(0.5)
            time.sleep(0.01)

    assert not run_jobs(work, [Path("long"), Path("a"), Path("b")], ONE_TEAM, "Work")
    assert shares == [1, 1, 1]


def test_ahead_starts_at_once_and_keeps_to_its_count():
    made, third = [], threading.Event()

    def numbers():
        for number in range(100):
            made.append(number)
            if number == 2:
                third.set()
            yield number

    items = ahead(numbers(), 3)
    assert third.wait(60)
    assert [next(items), next(items)] == [0, 1]
    items.close()
    assert len(made) <= 5
    assert list(ahead(range(7), 3)) == list(range(7))


def test_ahead_raises_an_error_after_the_items_before_it():
    items = ahead((1 / number for number in (2, 1, 0, 4)), 10)
    assert [next(items), next(items)] == [0.5, 1]
    with pytest.raises(ZeroDivisionError):
        next(items)


def test_ordered_map_works_side_by_side_and_keeps_the_order(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    together = threading.Barrier(3, timeout=60)

    def square(number):
        together.wait()
        time.sleep(0.01 * (-number % 3))
        return number**2

    assert list(ordered_map(square, range(9))) == [number**2 for number in range(9)]
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda number: 1 / number, [2, 1, 0, 1]))
