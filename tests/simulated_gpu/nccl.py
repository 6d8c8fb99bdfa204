"""NCCL over MPI."""

from cupy_backends.cuda.libs import nccl

from tests.simulated_gpu import device, machine


def _floats(pointer, count, type_):
    assert type_ == nccl.NCCL_FLOAT32
    return device.array_at(pointer, "float32", (count,), (1,))


class Communicator:
    def __init__(self, size, unique_id, rank):
        from mpi4py import MPI

        self.world = MPI.COMM_WORLD
        assert (size, len(unique_id), rank) == (self.world.size, 128, self.world.rank)

    def allReduce(self, send, receive, count, type_, operation, stream):
        assert operation == nccl.NCCL_SUM
        device.counts["all-reduces"] += 1
        if machine.COMPUTES:
            self.world.Allreduce(_floats(send, count, type_), _floats(receive, count, type_))

    def bcast(self, buffer, count, type_, root, stream):
        if machine.COMPUTES:
            self.world.Bcast(_floats(buffer, count, type_), root)

    def destroy(self):
        pass
