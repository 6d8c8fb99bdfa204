"""A setting for processes that are ours alone. No library call may make it: it lasts for the life of the process."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks, up to 2 GB of them: the page faults of fresh ones are a tenth of a step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, mallopt = -1, -4, ctypes.CDLL(None).mallopt
        mallopt(mmap_max, 0)
        mallopt(trim_threshold, 2**31 - 1)
