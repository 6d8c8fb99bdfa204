"""How many views a device can train on at once."""

import math
import os

from stair_core.models.recipe import Recipe
from stair_core.parallel.devices import card
from stair_core.parallel.world import World


def views_that_fit(recipe: Recipe, n_classes: int, world: World) -> int:
    """From the device's whole memory, not what is free, so that a resumed run cuts its batches as before."""
    if world.gpu is None:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * world.cores // (os.cpu_count() or 1)
    else:
        memory = card(world.gpu).memory
    return max(1, memory // 2 // (recipe.activation_bytes * math.prod(recipe.input.shape(recipe.size))))
