"""Giving a link its makers' weights, and running it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import chainer
import numpy as np
import safetensors

from stair_core import nn
from stair_core.errors import StairError
from stair_core.runs.archive import Arrays
from stair_core.weights import translate

CPU_BATCH, GPU_BATCH = 8, 32


def read_part(path: Path, prefix: str = "") -> Arrays:
    """The tensors whose names begin with `prefix`, without it. The rest of the file is not read."""
    try:
        with safetensors.safe_open(path, "np") as file:
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118, not a dict
            return {name.removeprefix(prefix): np.asarray(file.get_tensor(name), np.float32) for name in names}
    except (safetensors.SafetensorError, TypeError) as error:
        raise StairError(f"{path} cannot be read: {error}. If it is cut off, delete it and fetch it again.") from error


def load_tensors(link: chainer.Link, path: Path, tensors: Arrays, their_layer: Callable[[str], str], what: str) -> None:
    """Make `tensors` the frozen weights of `link`. They are not copied, which would double the peak of memory."""
    for name, array in translate(path, tensors, link, their_layer, (), what).items():
        *layers, leaf = name.split("/")
        owner = link
        for layer in layers:
            owner = owner[int(layer) if layer.isdecimal() else layer]
        if isinstance(value := getattr(owner, leaf), chainer.Parameter):
            value.array = array
        else:
            setattr(owner, leaf, array)
    nn.freeze(link)


def infer(link: chainer.Link, run: Callable[[Any], chainer.Variable], items: Any, shape: tuple[int, ...]) -> Any:
    """`run` on a few items at a time, on the link's device. Its rows, each of `shape`, come back as one NumPy array."""
    rows, batch = np.empty((len(items), *shape), np.float32), CPU_BATCH if link.xp is np else GPU_BATCH
    with chainer.using_device(link.device), chainer.using_config("train", False), chainer.no_backprop_mode():
        for start in range(0, len(items), batch):
            rows[start : start + batch] = chainer.backend.CpuDevice().send(run(items[start : start + batch]).array)
    return rows
