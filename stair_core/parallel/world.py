"""The processes of one job, over ChainerMN's communicator. A single process needs no MPI."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from stair_core.errors import Reported, StairError
from stair_core.parallel.devices import Resources, cores_of_rank, cpu_count
from stair_core.parallel.launch import require_mpi, run_ranks
from stair_core.place import Place, outer_job

T = TypeVar("T")


class Computation(Protocol):
    """How a recipe's network is computed."""

    @property
    def layers(self) -> str: ...

    @property
    def precision(self) -> str: ...


@dataclass(frozen=True)
class World:
    resources: Resources  # this process's own; in the parent of ranks that are yet to start, all of theirs
    cores: int = 1
    comm: Any = None

    @property
    def rank(self) -> int:
        return self.comm.rank if self.comm else 0

    @property
    def size(self) -> int:
        return self.comm.size if self.comm else 1

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    @property
    def gpu(self) -> int | None:
        return self.resources.gpus[0] if self.resources.gpus else None

    @property
    def loader_workers(self) -> int:
        if self.resources.workers is not None:
            return self.resources.workers
        return 1 + self.cores // 16 if self.gpu is None else max(1, min(16, self.cores - 1))

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This rank's part; the parts differ in length by one at most, and nothing is padded."""
        return items[self.rank :: self.size]

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        return self.comm.mpi_comm.allgather(value) if self.comm else [value]

    def on_root(self, function: Callable[[], T]) -> T:
        """Call it on rank 0 alone, and give all ranks its result. If it raises, rank 0 ends the job."""
        if not self.comm:
            return function()
        return self.comm.mpi_comm.bcast(function() if self.is_root else None)

    def held_by_root(self, context: AbstractContextManager[None]) -> AbstractContextManager[None]:
        return context if self.is_root else nullcontext()

    def fail(self, error: StairError) -> BaseException:
        """What to raise when every rank meets the same error, so that it is printed once."""
        return error if self.is_root else Reported(1)

    def run(self, work: Callable[["World"], None]) -> None:
        """Call `work`, which must pickle, on every rank. If they are yet to start, start them."""
        if self.resources.processes > 1:
            run_ranks(self.resources.processes, functools.partial(_join_and_run, self.resources, work))
        else:
            work(self)

    def check_gpus(self, *recipes: Computation) -> None:
        """Try each GPU, and the exchange between them, as these recipes will use them. Call it before long work."""
        if self.resources.gpus:
            self.run(functools.partial(_check_gpu, {(recipe.layers, recipe.precision) for recipe in recipes}))


def _check_gpu(uses: set[tuple[str, str]], world: World) -> None:
    from stair_core.nn.check import check_gpu

    for layers, precision in sorted(uses):
        check_gpu(world.resources.gpus[0], layers, precision)


def _join_and_run(resources: Resources, work: Callable[[World], None]) -> None:
    with join(resources) as world:
        work(world)


@contextmanager
def join(resources: Resources) -> Iterator[World]:
    """Set up this process's device, and join the MPI job that it belongs to, if any."""
    job = outer_job()
    if job or resources.processes > 1:
        require_mpi()
    if not job:
        if resources.processes == 1:  # the parent of ranks would hold memory on a GPU that it never uses
            _select_gpu(resources)
        yield World(resources, cpu_count())
        return

    from mpi4py import MPI
    from mpi4py.run import set_abort_status

    try:
        if MPI.COMM_WORLD.size != job.size:
            raise StairError(
                f"{job.size} processes were started, but MPI sees {MPI.COMM_WORLD.size}: the launcher does not match "
                "the MPI library. Use the mpiexec that is installed beside `stair`, or srun --mpi=pmi2."
            )
        machine = MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED)
        yield _rank_world(resources, machine)
    except Reported:
        raise
    except BaseException:
        # The other ranks would wait for ever. This aborts them as we exit, after the error has been printed.
        set_abort_status(1)
        raise


def _rank_world(resources: Resources, machine: Any) -> World:
    from chainermn import create_communicator

    from stair_core import nn

    local = Place(machine.Get_rank(), machine.Get_size())
    own, cores = resources.of_rank(local), cores_of_rank(local)
    if not own.gpus:
        nn.set_threads(cores)
        return World(own, cores, create_communicator("naive"))
    from stair_core.parallel.exchange import connect_gpus

    _select_gpu(own)
    return World(own, cores, connect_gpus(machine))


def _select_gpu(resources: Resources) -> None:
    if resources.gpus:
        from stair_core import nn

        nn.use_gpu(resources.gpus[0])
        from stair_core.nn.gpu import pools

        pools.install()
