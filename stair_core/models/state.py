"""The arrays of a link or an optimiser, out and in again, with the checks that Chainer's own loader lacks."""

from collections.abc import Mapping
from typing import Any

import chainer
import numpy as np

from stair_core.runs.archive import Arrays


def state_of(target: Any) -> Arrays:
    """Host arrays under Chainer's names. On the CPU they are not copies."""
    serializer = chainer.serializers.DictionarySerializer()
    serializer.save(target)
    return serializer.target


def load_state(target: Any, arrays: Mapping[str, Any], keep: tuple[str, ...] = (), adopt: bool = False) -> None:
    """Fill `target`, except for the entries that start with one of `keep`. Raises ValueError on any misfit.

    With `adopt`, a link on the CPU takes the arrays themselves for its parameters, which saves a copy of the model.
    """
    own = state_of(target)
    wanted = {name: array for name, array in own.items() if not name.startswith(keep)}
    if missing := sorted(wanted.keys() - arrays.keys()):
        raise ValueError(f"it lacks {len(missing)} of the network's arrays, such as {missing[0]}")
    if extra := sorted(arrays.keys() - wanted.keys()):
        raise ValueError(f"the network has no place for {len(extra)} of its arrays, such as {extra[0]}")
    for name, array in wanted.items():
        given = np.asarray(arrays[name])
        if (given.shape, given.dtype.kind) != (array.shape, array.dtype.kind):  # Chainer would broadcast
            raise ValueError(
                f"{name} is {given.dtype} {given.shape}, and the network needs {array.dtype} {array.shape}"
            )
    if adopt:
        for path, param in target.namedparams():
            param.array = np.require(arrays[path[1:]], param.dtype, ["C", "W"])  # so not copied below
    chainer.serializers.NpzDeserializer(own | dict(arrays)).load(target)
