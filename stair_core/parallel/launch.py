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
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from stair_core.allocator import keep_freed_memory
from stair_core.errors import Reported, StairError, exit_on_error
from stair_core.parallel.devices import Resources, cores_of_rank
from stair_core.parallel.signals import on_stop_signal
from stair_core.place import on_machine, outer_job

T = TypeVar("T")

# In a batch system's allocation, MPICH's mpiexec would spread the ranks over its machines, and start them with srun.
ON_THIS_MACHINE = {"HYDRA_LAUNCHER": "fork", "HYDRA_RMK": "user"}


def take_share(videos: Sequence[T], resources: Resources) -> tuple[Sequence[T], Resources]:
    """For work that needs no communication: this process's part of the videos and of the machine, in an outer job."""
    job = outer_job()
    if not job:
        return videos, resources
    share, local = videos[job.rank :: job.size], on_machine()
    own = resources.of_rank(local)
    if own.workers is None:
        own = replace(own, workers=cores_of_rank(local))
    where = f"GPU {own.gpus[0]}" if own.gpus else "the CPU"
    print(f"Task {job.rank} of {job.size} takes {len(share):,} of {len(videos):,} videos, on {where}.", file=sys.stderr)
    return share, own


def has_mpi() -> bool:
    return importlib.util.find_spec("mpi4py") is not None


def require_mpi() -> None:
    if not has_mpi():
        raise StairError('more than one process needs MPI. From the checkout, run: pip install ".[mpi]"')


def run_ranks(count: int, work: Callable[[], None]) -> None:
    """Call `work`, which must pickle, in each process of a new MPI job, and wait for them."""
    require_mpi()
    # The mpich wheel puts mpiexec beside python, which is on PATH only if the environment is activated.
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    if not mpiexec:
        raise StairError('mpiexec was not found. From the checkout, run: pip install ".[mpi]"')
    with tempfile.TemporaryDirectory(prefix="stair-") as folder:
        Path(folder, "work").write_bytes(pickle.dumps((sys.path, pickle.dumps(work))))
        # The ranks read this pipe: a byte asks them to stop, and its end means that we were killed. Signals cannot
        # do that, since mpiexec answers one by killing the ranks before they have saved.
        path = Path(folder, "lifeline")
        os.mkfifo(path)
        with path.open("r+b", buffering=0) as lifeline, on_stop_signal(lambda: lifeline.write(b"!")):
            status = subprocess.call(
                [mpiexec, "-n", str(count), sys.executable, "-P", "-m", __name__, folder],
                env=os.environ | ON_THIS_MACHINE,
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
    keep_freed_memory()
    path, work = pickle.loads((folder / "work").read_bytes())
    sys.path += [entry for entry in path if entry not in sys.path]  # a user's own recipe is found there
    with exit_on_error():
        pickle.loads(work)()


if __name__ == "__main__":
    _be_rank(Path(sys.argv[1]))
