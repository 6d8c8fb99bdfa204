"""How many views a device can train on at once.

That follows from the device's whole memory, not from what is free, so that a resumed run cuts its batches as before.
"""

import bisect
import math
import os

import chainer
import numpy as np

from stair_core import nn
from stair_core.loading.loader import Batch
from stair_core.models.network import Network
from stair_core.models.recipe import Recipe
from stair_core.parallel.devices import card
from stair_core.parallel.world import World
from stair_core.training.updater import freeze_trunk

RESERVED = 2**30  # for CUDA's context, the libraries' code, and a workspace for cuDNN, which makes do with what is left
USABLE = 0.9  # of the rest, because the memory pool leaves gaps


def views_that_fit(recipe: Recipe, n_classes: int, world: World) -> int:
    """On a CPU this is the recipe's estimate. On a GPU it is measured, and is the same on every rank."""
    if world.gpu is None:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * world.cores // (os.cpu_count() or 1)
        return max(1, memory // 2 // (recipe.activation_bytes * math.prod(recipe.input.shape(recipe.size))))
    views = _measure(recipe, n_classes, world.gpu, world.size)
    chainer.cuda.cupy.get_default_memory_pool().free_all_blocks()
    return min(world.gather(views))


def _measure(recipe: Recipe, n_classes: int, gpu: int, ranks: int) -> int:
    leftovers = chainer.cuda.cupy.get_default_memory_pool().used_bytes()  # of earlier work, which must not count
    with nn.skip_init():
        network = Network(recipe, [str(label) for label in range(n_classes)])
    freeze_trunk(network)
    network.use(gpu)
    trained = network.link if recipe.train_trunk else network.last_layer
    gradients = sum(param.array.nbytes for param in trained.params() if param.array is not None)
    # The velocities take as much as the gradients, and ChainerMN has three buffers of that size.
    room = leftovers + USABLE * (card(gpu).memory - RESERVED) - gradients * (1 if ranks == 1 else 4)
    share = math.ceil(recipe.batch_size / ranks)
    if _fits(network, share, room):
        return share
    room -= 2 * gradients  # those of the earlier parts, and their sum with this part's
    return max(1, bisect.bisect(range(1, share), False, key=lambda views: not _fits(network, views, room)))


def _fits(network: Network, views: int, room: float) -> bool:
    """Go forwards and backwards with arrays of the real sizes."""
    import cupy

    from stair_core.nn.gpu.engines import dry_run

    pool, reader = cupy.get_default_memory_pool(), network.input

    class Limit(cupy.cuda.MemoryHook):
        def malloc_preprocess(self, mem_size: int, **_: int) -> None:
            if pool.used_bytes() + mem_size > room:
                raise MemoryError

    pool.free_all_blocks()
    try:
        with dry_run(), Limit():
            # The loader keeps three batches on the device.
            pixels = cupy.zeros((3, views, *reader.shape(network.recipe.size)), np.uint8)
            affine = cupy.zeros((views, 2, len(reader.mirror_signs)), np.float32)
            logits = network.forward(Batch(pixels[0], affine), np.arange(views, dtype=np.uint64))
            logits.grad = cupy.zeros_like(logits.array)
            logits.backward()
    except MemoryError:
        return False
    finally:
        network.link.cleargrads()
    return True
