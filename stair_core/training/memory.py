"""How many views a device can train on at once.

That follows from the device's whole memory, not from what is free, so that a resumed run cuts its batches as before.
"""

import bisect
import functools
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

RESERVED = 3 * 2**28  # for CUDA's context and the libraries' code
LEAST_SPARE = 0.08  # of the memory, for cuDNN's workspace, and for the shapes of validation


def views_that_fit(recipe: Recipe, n_classes: int, world: World) -> int:
    """On a CPU this is the recipe's estimate. On a GPU it is measured, and is the same on every rank."""
    if world.gpu is None:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * world.cores // (os.cpu_count() or 1)
        return max(1, memory // 2 // (recipe.activation_bytes * math.prod(recipe.input.shape(recipe.size))))
    from stair_core.nn.gpu import context, pools

    pools.release()
    memory = card(world.gpu).memory
    room = memory - RESERVED + pools.held_bytes()  # what earlier work has left must not count
    views, spare = _measure(recipe, n_classes, world, room - LEAST_SPARE * memory)
    pools.release()
    if recipe.layers == "fast":  # a workspace that fitted only by emptying the pools would do so at every step
        context.current().workspace_limit = (spare + LEAST_SPARE * memory) / 2
    return min(world.gather(views))


def _measure(recipe: Recipe, n_classes: int, world: World, room: float) -> tuple[int, float]:
    """The most views, up to this rank's share, and the bytes that they leave."""
    with nn.skip_init():
        network = Network(recipe, [str(label) for label in range(n_classes)])
    freeze_trunk(network)
    network.use(world.gpu)
    trained = network.link if recipe.train_trunk else network.last_layer
    gradients = sum(param.array.nbytes for param in trained.params() if param.array is not None)
    room -= gradients * (1 if world.size == 1 else 4)  # the velocities, and three buffers of ChainerMN's
    share = math.ceil(recipe.batch_size / world.size)
    spare = functools.cache(lambda views: _spare(network, views, room, in_parts=views < share))
    views = share if spare(share) >= 0 else max(1, bisect.bisect(range(1, share), False, key=lambda n: spare(n) < 0))
    return views, max(spare(views), 0)


def _spare(network: Network, views: int, room: float, in_parts: bool) -> float:
    """Go forwards and backwards twice, with arrays of the real sizes. Negative if they do not fit."""
    import cupy

    from stair_core.nn.gpu import engines, pools

    class Limit(cupy.cuda.MemoryHook):
        def alloc_preprocess(self, mem_size: int, **_: int) -> None:
            if pools.held_bytes() + mem_size > room:
                raise MemoryError

    reader = network.input
    pools.release()
    try:
        with engines.dry_run(), Limit():
            # The loader keeps three batches on the device.
            pixels = [cupy.zeros((views, *reader.shape(network.recipe.size)), np.uint8) for _ in range(3)]
            batch = Batch(pixels[0], cupy.zeros((views, 2, len(reader.mirror_signs)), np.float32))
            for _ in range(2):
                if not in_parts:
                    network.link.cleargrads()
                chainer.functions.sum(network.forward(batch, np.arange(views, dtype=np.uint64))).backward()
        return room - pools.held_bytes()
    except MemoryError:
        return -1
    finally:
        network.link.cleargrads()
