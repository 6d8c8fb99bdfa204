"""Training steps at full size, for a simulated GPU that only counts."""

from types import SimpleNamespace

import chainer
import cupy
import numpy as np

from stair.catalogue import RECIPES
from stair.training.experiments import EXPERIMENTS
from stair_core import nn
from stair_core.loading.loader import Batch
from stair_core.models.network import Network
from stair_core.nn.gpu import pools
from stair_core.parallel.devices import Resources
from stair_core.parallel.world import World
from stair_core.training.updater import freeze_trunk

CLASSES = 100
PAPER = {experiment.name: RECIPES[experiment.recipe].changed(experiment.settings) for experiment in EXPERIMENTS}


def one_of(ranks):
    """The world of a rank whose fellows are all like it."""
    pools.install()
    comm = SimpleNamespace(rank=0, size=ranks, mpi_comm=SimpleNamespace(allgather=lambda value: [value] * ranks))
    return World(Resources((0,)), comm=comm if ranks > 1 else None)


def take_steps(recipe, views, ranks=1, parts=1):
    """Two steps of `parts` parts, with all that a job keeps on its GPU."""
    with nn.skip_init():
        network = Network(recipe, [str(label) for label in range(CLASSES)])
    freeze_trunk(network)
    network.use(0)
    optimizer = nn.MomentumSGD(0.1, 0.9, 0.1, recipe.clip_norm, recipe.precision).setup(network.link)
    shapes = (views, *recipe.input.shape(recipe.size)), (views, 2, len(recipe.input.mirror_signs))
    held = [Batch(cupy.empty(shapes[0], np.uint8), cupy.empty(shapes[1], np.float32)) for _ in range(3)]
    held += [cupy.empty(network.link.count_params(), np.float32) for _ in range(3 if ranks > 1 else 0)]  # ChainerMN's
    for _ in range(2):
        network.link.cleargrads()
        for _ in range(parts):
            logits = network.forward(held[0], np.arange(views, dtype=np.uint64))
            optimizer.backward(chainer.functions.softmax_cross_entropy(logits, cupy.zeros(views, np.int32)))
        optimizer.update()
