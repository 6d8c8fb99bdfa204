"""Turning a 2D ResNet into a 3D one that gives the same logits on a still clip.

A k x k kernel becomes k x k x k. Spreading it evenly over time, as I3D does, is not exact here: at a clip's ends some
taps read zero padding, and in the last stage, one or two frames long, most do. So the kernel is shared only among
taps that never read padding. The others start at zero; they get gradients like any weight, and learn motion from them.
"""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stair_core.runs.archive import Arrays


def inflate(tensors: Arrays, frames: int | None = None) -> Arrays:
    """The state dict of Hara's 3D ResNet from that of timm's or torchvision's 2D one.

    Without `frames`, each kernel sits on its middle tap. That is exact at any clip length, but each stride of 2 skips
    every other frame, so that at first only two frames in 16 reach the logits.

    With `frames`, a strided convolution that meets an even number of frames averages them in pairs. That is exact at
    this length, and at 16, 32 or 64 frames all of them reach the logits from the first step.
    """
    # The kernels with a stride in time: conv1 of a stage's first basic block, or conv2 of its first bottleneck.
    strided = re.compile(rf"layer([234])\.0\.conv{2 if 'layer1.0.conv3.weight' in tensors else 1}\.weight")
    inflated = dict(tensors)
    for name, kernel in tensors.items():
        if kernel.ndim == 4:
            match = strided.fullmatch(name)
            # The pooling and each earlier stage after the first have halved the clip, rounding up.
            paired = frames and match and math.ceil(frames / 2 ** (int(match[1]) - 1)) % 2 == 0
            inflated[name] = _along_time(kernel, taps=2 if paired else 1)
    return inflated


def _along_time(kernel: NDArray[Any], taps: int) -> NDArray[Any]:
    """(out, in, k, k) -> (out, in, k, k, k), shared among `taps` taps from the middle one on."""
    out_channels, in_channels, height, width = kernel.shape
    inflated = np.zeros((out_channels, in_channels, height, height, width), kernel.dtype)
    inflated[:, :, height // 2 : height // 2 + taps] = kernel[:, :, None] / taps
    return inflated
