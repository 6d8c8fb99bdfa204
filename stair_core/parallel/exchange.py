"""Connecting the GPUs of a job through NCCL."""

from typing import Any

import chainer
import chainermn
import cupy

from stair_core.errors import Reported, StairError
from stair_core.parallel.devices import INSTALL_CUDA


def connect_gpus(machine: Any) -> Any:
    """ChainerMN's communicator, once it has averaged a gradient. `machine` joins the ranks of this machine."""
    addresses = machine.allgather(cupy.cuda.Device().pci_bus_id)
    if len(set(addresses)) < len(addresses):
        if machine.Get_rank():
            raise Reported(1)
        raise StairError(
            f"{len(addresses)} processes on this machine share a GPU, and each needs its own. "
            "Start fewer, or ask for more, as in srun --gpus-per-task=1."
        )
    try:
        comm = chainermn.create_communicator("pure_nccl")
        right = _averages(comm)
    except (RuntimeError, ImportError) as error:
        raise StairError(
            f"the GPUs cannot exchange gradients: {str(error).strip()}. Run it again with NCCL_DEBUG=WARN to see why, "
            f"or use one GPU. If NCCL is missing: {INSTALL_CUDA}"
        ) from error
    if not right:
        raise StairError("the GPUs exchange wrong gradients. Try NCCL_P2P_DISABLE=1, or use one GPU.")
    return comm


def _averages(comm: Any) -> bool:
    link = chainer.links.Bias(shape=4).to_device(chainer.backend.GpuDevice(cupy.cuda.Device()))
    link.b.grad = cupy.asarray([2 * comm.rank + 1] * 4, "float32")  # the first n odd numbers have the mean n
    comm.multi_node_mean_grad(link)
    return bool(abs(link.b.grad.get() - comm.size).max() < 1e-3)
