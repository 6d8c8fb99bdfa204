"""GPU memory for training, in a pool for each range of sizes.

CuPy's one pool cuts a small array from any free block. If that array lives long, as a gradient does, the block can
neither be freed nor serve a large array again: an 11 GB card was full with 4 GB in use.
"""

import cupy

_pools = [cupy.cuda.MemoryPool() for _ in range(8)]  # up to 1 MiB, 4 MiB, 16 MiB, ...


def install() -> None:
    """Take the place of CuPy's pool in this process, unless the program has chosen an allocator of its own."""
    if cupy.cuda.get_allocator() == cupy.get_default_memory_pool().malloc:
        cupy.cuda.set_allocator(_allocate)


def _allocate(size: int) -> cupy.cuda.MemoryPointer:
    pool = _pools[min(((size >> 20).bit_length() + 1) // 2, len(_pools) - 1)]
    try:
        return pool.malloc(size)
    except cupy.cuda.memory.OutOfMemoryError:
        release()
        return pool.malloc(size)


def release() -> None:
    """Give the current GPU back what no array uses."""
    for pool in (*_pools, cupy.get_default_memory_pool()):
        pool.free_all_blocks()


def held_bytes() -> int:
    return sum(pool.total_bytes() for pool in (*_pools, cupy.get_default_memory_pool()))
