"""This process's place in a job that mpiexec or srun started."""

import os
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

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
