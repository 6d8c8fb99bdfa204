"""A convolution and its two gradients in NumPy, one tap of the filter at a time."""

import itertools

import numpy as np


def convolve(result, tensors, strides, pads):
    """Compute `result`, which is "x", "w" or "y", from the other two. All three are channels-last."""
    x, w, y = (np.zeros(t.shape, "f4") if name == result else t.astype("f4") for name, t in tensors.items())
    padded = np.pad(x, [(0, 0), *((pad, pad) for pad in pads), (0, 0)])
    ins = w.shape[-1]
    groups = x.shape[-1] // ins
    outs = len(w) // groups

    def by_group(array, channels):  # (groups, places, channels)
        return array.reshape(-1, groups, channels).swapaxes(0, 1)

    for tap in itertools.product(*map(range, w.shape[1:-1])):
        reach = (slice(k, k + (n - 1) * s + 1, s) for k, n, s in zip(tap, y.shape[1:-1], strides, strict=True))
        under, weights = padded[:, *reach], w[:, *tap]
        if result == "y":
            by_group(y, outs)[...] += by_group(under, ins) @ weights.reshape(groups, outs, ins).mT
        elif result == "x":
            under += (by_group(y, outs) @ weights.reshape(groups, outs, ins)).swapaxes(0, 1).reshape(under.shape)
        else:
            weights += (by_group(y, outs).mT @ by_group(under, ins)).reshape(weights.shape)
    inside = (slice(pad, pad + n) for pad, n in zip(pads, x.shape[1:-1], strict=True))
    return {"x": padded[:, *inside], "w": w, "y": y}[result]
