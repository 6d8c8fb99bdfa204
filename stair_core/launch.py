"""Starting one process for each device under mpiexec, and seeing to it that all of them end."""

import importlib.util
import os
import pickle
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from stair_core.errors import Reported, StairError, exit_on_error

T = TypeVar("T")

# The variables in which MPICH, Open MPI and Slurm give a process its rank and the job's size.
LAUNCHERS = (
    ("PMI_RANK", "PMI_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


class Place(NamedTuple):
    rank: int
    size: int


def outer_job() -> Place | None:
    """This process's place in a job that mpiexec or srun started."""
    for rank, size in LAUNCHERS:
        if rank in os.environ and int(os.environ.get(size, 1)) > 1:
            return Place(int(os.environ[rank]), int(os.environ[size]))
    return None


def own_share(items: Sequence[T]) -> Sequence[T]:
    """This process's part of work that needs no communication."""
    rank, size = outer_job() or (0, 1)
    return items[rank::size]


def say(message: str) -> None:
    """Tell the user, once for the whole job."""
    job = outer_job()
    if not job or job.rank == 0:
        print(message, file=sys.stderr, flush=True)


def progress_bar(label: str, total: int, unit: str, done: int = 0) -> Any:
    """A tqdm bar on rank 0. In a log file it writes seldom."""
    from tqdm import tqdm

    rank, _ = outer_job() or (0, 1)
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(
        desc=label, total=total, initial=done, unit=unit, disable=rank > 0, mininterval=interval, smoothing=0.02
    )


@contextmanager
def on_stop_signal(action: Callable[[], object]) -> Iterator[None]:
    """Within the block, Ctrl-C and SIGTERM call `action`."""
    previous = {number: signal.signal(number, lambda *_: action()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def require_mpi() -> None:
    if not importlib.util.find_spec("mpi4py"):
        raise StairError('more than one process needs MPI. From the checkout, run: pip install ".[mpi]"')


def run_ranks(count: int, work: Callable[[], None]) -> None:
    """Call `work`, which must pickle, in each process of a new MPI job, and wait for them."""
    require_mpi()
    # The mpich wheel puts mpiexec beside python, which is on PATH only if the environment is activated.
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    if not mpiexec:
        raise StairError('mpiexec was not found. From the checkout, run: pip install ".[mpi]"')
    with tempfile.TemporaryDirectory(prefix="stair-") as folder:
        Path(folder, "work").write_bytes(pickle.dumps(work))
        # The ranks read this pipe: a byte asks them to stop, and its end means that we were killed. Signals cannot
        # do that, since mpiexec answers one by killing the ranks before they have saved.
        path = Path(folder, "lifeline")
        os.mkfifo(path)
        with path.open("r+b", buffering=0) as lifeline, on_stop_signal(lambda: lifeline.write(b"!")):
            status = subprocess.call(
                [mpiexec, "-n", str(count), sys.executable, "-P", "-m", __name__, folder],
                stdin=subprocess.DEVNULL,
                stdout=2,  # mpiexec's remarks are not results
                start_new_session=True,
            )
    if status in (1, 2):
        raise Reported(status)
    if status:
        hint = " The system kills a process when memory runs out." if status == signal.SIGKILL else ""
        raise StairError(f"a process of the job died (mpiexec gave status {status}).{hint}")


def _be_rank(folder: Path) -> None:
    lifeline = os.open(folder / "lifeline", os.O_RDONLY | os.O_NONBLOCK)  # does not wait for a dead writer
    os.set_blocking(lifeline, True)

    def watch() -> None:
        while os.read(lifeline, 1):
            os.kill(os.getpid(), signal.SIGINT)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    with exit_on_error():
        pickle.loads((folder / "work").read_bytes())()


if __name__ == "__main__":
    _be_rank(Path(sys.argv[1]))
