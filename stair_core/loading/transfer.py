"""Copying the loader's buffers to a GPU while it computes."""

import ctypes
import sys
from collections import deque
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray


class Uploader:
    """Pins a block of shared memory, and copies out of it on a stream of its own."""

    def __init__(self, memory: Any) -> None:
        import cupy

        self.cupy = cupy
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.copied: dict[int, Any] = {}  # by slot, the event after its last copy
        self.in_use: deque[list[Any]] = deque()  # device batches, oldest first
        self.consumed: deque[Any] = deque()  # for each but the newest, the event after the work that read it
        self.pinned: int | None = ctypes.addressof(memory)
        try:
            cupy.cuda.runtime.hostRegister(self.pinned, ctypes.sizeof(memory), 0)
        except cupy.cuda.runtime.CUDARuntimeError:
            # Python puts shared memory in a file on disk if /dev/shm is too small, and that cannot be pinned.
            self.pinned = None
            print(
                f"warning: {ctypes.sizeof(memory) >> 20} MiB of buffers could not be pinned, so copies to the GPU "
                "will be slower. Give /dev/shm more room (docker run --shm-size).",
                file=sys.stderr,
            )

    def upload(self, slot: int, arrays: Sequence[NDArray[Any]]) -> list[Any]:
        compute = self.cupy.cuda.get_current_stream()
        if self.in_use:
            self.consumed.append(compute.record())
        # CuPy's pool hands freed memory straight to the next copy, so hold a batch until the work on it is done.
        # This also keeps the host at most two batches ahead of the device.
        if len(self.consumed) == 2:
            self.consumed.popleft().synchronize()
            self.in_use.popleft()
        with self.stream:
            batch = [self.cupy.empty(array.shape, array.dtype) for array in arrays]
        for target, array in zip(batch, arrays, strict=True):
            target.data.copy_from_host_async(array.ctypes.data, array.nbytes, self.stream)
        self.copied[slot] = self.stream.record()
        compute.wait_event(self.copied[slot])
        self.in_use.append(batch)
        return batch

    def release(self, slot: int) -> None:
        """Wait until the slot may be overwritten."""
        if slot in self.copied:
            self.copied[slot].synchronize()

    def close(self) -> None:
        self.cupy.cuda.Device().synchronize()
        if self.pinned:
            self.cupy.cuda.runtime.hostUnregister(self.pinned)
