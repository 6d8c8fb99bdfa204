"""This process's place in a job that mpiexec or srun started."""

import os
import re
from typing import NamedTuple


class Place(NamedTuple):
    rank: int
    size: int


# The variables in which MPICH, Open MPI and Slurm give a process its place: in the job, and on its machine.
IN_JOB = (
    ("PMI_RANK", "PMI_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
ON_MACHINE = (
    ("MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"),
)


def outer_job() -> Place | None:
    """This process's place in a job that mpiexec or srun started."""
    for rank, size in IN_JOB:
        if rank in os.environ and int(os.environ.get(size, 1)) > 1 and not _left_by_a_shell(rank):
            return Place(int(os.environ[rank]), int(os.environ[size]))
    return None


def _left_by_a_shell(variable: str) -> bool:
    """The shell of `srun -n 4 --pty bash` is task 0 of 4, but a command that is typed into it runs alone."""
    if "SLURM_PTY_PORT" not in os.environ:
        return False
    # PMI's variables may also come from an mpiexec or an srun that was typed there. Their tasks read no terminal.
    return variable == "SLURM_PROCID" or (variable == "PMI_RANK" and os.isatty(0))


def on_machine() -> Place:
    """This process's place among those of the outer job that run on its machine."""
    for rank, size in ON_MACHINE:
        if rank in os.environ and size in os.environ:
            # Slurm lists every machine's count, as in 8(x2),4.
            runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ[size])
            counts = [int(count) for count, times in runs for _ in range(int(times or 1))]
            machine = int(os.environ.get("SLURM_NODEID", 0)) if len(counts) > 1 else 0
            return Place(int(os.environ[rank]), counts[machine])
    return Place(0, 1)
