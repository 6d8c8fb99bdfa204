"""Giving another framework's tensors our names, with every one accounted for."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import chainer
import numpy as np
from numpy.typing import NDArray

from stair_core.errors import StairError
from stair_core.runs.archive import Arrays

# What torchvision's and timm's networks expect, on our scale of 0 to 255.
IMAGENET = {"mean": (123.675, 116.28, 103.53), "std": (58.395, 57.12, 57.375)}

THEIR_NAMES = {
    "W": "weight",
    "b": "bias",
    "gamma": "weight",
    "beta": "bias",
    "avg_mean": "running_mean",
    "avg_var": "running_var",
}


@dataclass(frozen=True)
class Pretrained:
    arrays: Arrays  # named as by `save_npz`; without the layers that a new task learns afresh
    settings: dict[str, Any]  # the recipe fields that these weights need; `mean` and `std` are RGB, 0 to 255
    source: str
    # The videos behind an earlier run's weights, as `PreparedDataset.identities` names them.
    trained_on: NDArray[np.uint64] = field(default_factory=lambda: np.zeros(0, np.uint64))
    # No file says how its input was prepared, so that follows from what it seems to be.
    taken_for: str = "an earlier run"

    @property
    def assumptions(self) -> str:
        """For the user to check."""
        values = ((name, ",".join(map(str, v)) if isinstance(v, tuple) else v) for name, v in self.settings.items())
        listed = " ".join(f"{name}={value}" for name, value in values)
        return f"Starting from {self.source}, read as {self.taken_for}" + (f", with {listed}." if listed else ".")


def translate(
    path: Path,
    tensors: Arrays,
    model: chainer.Link,
    their_layer: Callable[[str], str | None],
    unused: Collection[str],
    expected: str,
) -> Arrays:
    """The arrays of `model`, taken from the `tensors` of the file `path`, which is `expected` to be that network.

    `their_layer` gives their name for a layer of ours, or None if it is learnt afresh. `unused` are their layers
    that we drop. Any other tensor left over, or one that is missing, misshapen or not finite, is an error.
    """
    serializer = chainer.serializers.DictionarySerializer()
    serializer.save(model)
    left = dict(tensors)
    arrays: Arrays = {}
    faults = []
    for name, blank in serializer.target.items():
        layer, _, leaf = name.rpartition("/")
        if (prefix := their_layer(layer)) is None:
            continue
        if leaf == "N":  # batch norm's step counter, which old files lack and training does not read
            left.pop(f"{prefix}.num_batches_tracked", None)
            arrays[name] = blank
        elif (theirs := f"{prefix}.{THEIR_NAMES[leaf]}") not in left:
            faults.append(f"{theirs} is missing")
        elif (tensor := left.pop(theirs)).shape != blank.shape:
            faults.append(f"{theirs} is {tensor.shape}, not {blank.shape}")
        elif not np.isfinite(tensor).all():
            faults.append(f"{theirs} holds NaN or infinity")
        else:
            arrays[name] = np.ascontiguousarray(tensor)
    dropped = {f"{layer}.{leaf}" for layer in unused for leaf in ("weight", "bias")}
    faults += [f"{name} is unexpected" for name in left if name not in dropped]
    if faults:
        more = f"; and {len(faults) - 4} more" if len(faults) > 4 else ""
        raise StairError(
            f"{path} is not {expected}: {'; '.join(faults[:4])}{more}. docs/weights.md lists the files that fit."
        )
    return arrays


def from_bgr(kernel: NDArray[Any]) -> NDArray[Any]:
    """A first convolution (out, 3, H, W) that was trained on Caffe's BGR, for RGB."""
    return kernel[:, ::-1].copy()
