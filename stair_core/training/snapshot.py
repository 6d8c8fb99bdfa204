"""Saving and restoring all that a run needs to go on bit for bit. Randomness and the rate follow from the position."""

import dataclasses
from pathlib import Path
from typing import Any

import chainer
import numpy as np
from numpy.typing import NDArray

from stair_core import nn
from stair_core.models.network import Network
from stair_core.models.state import load_state, state_of
from stair_core.runs.archive import open_archive, prefixed, under, write_archive
from stair_core.training.updater import Position, Updater, diverged


def save_snapshot(path: Path, updater: Updater) -> None:
    """Every rank calls this; rank 0 writes."""
    world = updater.world
    updater.read_losses()
    statistics, sums = zip(*world.gather((read_statistics(updater.network), updater.position.sums)), strict=True)

    def write() -> None:
        weights = state_of(updater.network.link)
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise diverged("the weights", updater.position)
        position = dataclasses.replace(updater.position, sums=np.sum(sums, axis=0).tolist())
        arrays = prefixed("weights", weights) | prefixed("optimizer", state_of(updater.optimizer))
        if len(inherited := updater.network.trained_on):  # from the run that it started from
            arrays["trained_on"] = inherited
        write_archive(path, "snapshot", {"position": vars(position)}, arrays | {"ranks": np.stack(statistics)})

    world.on_root(write)


def load_snapshot(path: Path, updater: Updater) -> None:
    world = updater.world
    with open_archive(path, "snapshot") as (header, arrays):
        load_state(updater.network.link, under("weights", arrays))
        load_state(updater.optimizer, under("optimizer", arrays))
        updater.network.trained_on = arrays.get("trained_on", updater.network.trained_on)
        ranks = arrays["ranks"]
        write_statistics(updater.network, ranks[world.rank] if len(ranks) == world.size else ranks.mean(axis=0))
        updater.position = Position(**header["position"])
    if not world.is_root:
        updater.position.sums = Position().sums


def _statistics(network: Network) -> list[Any]:
    links = (link for _, link in sorted(network.link.namedlinks()))
    norms = (link for link in links if isinstance(link, chainer.links.BatchNormalization))
    return [array for norm in norms for array in (norm.avg_mean, norm.avg_var)]


def read_statistics(network: Network) -> NDArray[np.float64]:
    """Batch norm's running means and variances, which each rank gathers from its own views, as one vector."""
    xp = network.link.xp
    return chainer.backend.CpuDevice().send(xp.concatenate([xp.zeros(0, np.float64), *_statistics(network)]))


def write_statistics(network: Network, vector: NDArray[np.float64]) -> None:
    arrays = _statistics(network)
    for array, values in zip(arrays, np.split(vector, np.cumsum([a.size for a in arrays], dtype=int)), strict=False):
        array[...] = network.link.xp.asarray(values)
    nn.configure(network.link, network.recipe.layers)  # drops weights that were folded with the old statistics
