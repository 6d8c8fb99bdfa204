"""Fully connected layers and the LSTM."""

from typing import NamedTuple

import numpy as np

from stair_core.nn.backend import Weights
from stair_core.nn.cpu.arrays import Array
from stair_core.nn.cpu.elementwise import affine
from stair_core.nn.cpu.pairs import times_weights
from stair_core.nn.cpu.products import product
from stair_core.nn.cpu.threads import parallel, serial_blas


def linear_forward(x: Array, weights: Weights, bias: Array, relu: bool) -> Array:
    w = weights.array
    if len(x) == 1:  # our product would fill the rest of a vector with nothing
        with serial_blas():
            y = np.hstack(parallel(len(w), w.size, lambda rows: x @ w[rows].T))
    else:
        y = times_weights(x, weights)
    affine(y, y, None, bias, None, relu)
    return y


def linear_backward(
    x: Array, weights: Weights, gy: Array, need_x: bool, need_w: bool
) -> tuple[Array | None, Array | None]:
    return product(gy, weights.array) if need_x else None, product(gy.T, x) if need_w else None


class Saved(NamedTuple):
    lateral: Array
    gates: Array  # (T, N, H, 4), activated
    cells: Array  # (T + 1, N, H), from the zero state on
    hidden: Array


def lstm_forward(gates: Array, lateral: Weights, keep: bool) -> tuple[Array, Saved | None]:
    batch, steps, units = *gates.shape[:2], gates.shape[2] // 4
    active = np.empty((steps, batch, units, 4), gates.dtype)
    cells, hidden = np.zeros((2, steps + 1, batch, units), gates.dtype)
    # sigmoid(v) = tanh(v / 2) / 2 + 1 / 2, so one call activates all four gates.
    scale = np.tile(np.array([1, 0.5, 0.5, 0.5], gates.dtype), units)
    with serial_blas():
        for t in range(steps):
            total = gates[:, t] + hidden[t] @ lateral.array.T
            active[t] = (np.tanh(total * scale) * scale + (1 - scale)).reshape(batch, units, 4)
            a, i, f, o = active[t].transpose(2, 0, 1)
            cells[t + 1] = a * i + f * cells[t]
            hidden[t + 1] = o * np.tanh(cells[t + 1])
    return hidden[-1].copy(), Saved(lateral.array, active, cells, hidden) if keep else None


def lstm_backward(saved: Saved, gh: Array) -> tuple[Array, Array]:
    lateral, active, cells, hidden = saved
    steps, batch, units, _ = active.shape
    ggates, gcell = np.empty((steps, batch, 4 * units), gh.dtype), np.zeros_like(gh)
    with serial_blas():
        for t in reversed(range(steps)):
            (a, i, f, o), squashed = active[t].transpose(2, 0, 1), np.tanh(cells[t + 1])
            gcell = gcell + gh * o * (1 - squashed**2)
            parts = gcell * i * (1 - a**2), gcell * a * i * (1 - i), gcell * cells[t] * f * (1 - f)
            ggates[t] = np.stack([*parts, gh * squashed * o * (1 - o)], axis=-1).reshape(batch, -1)
            gh, gcell = ggates[t] @ lateral, gcell * f
    glateral = product(ggates.reshape(-1, 4 * units).T, hidden[:-1].reshape(-1, units))
    return np.ascontiguousarray(ggates.transpose(1, 0, 2)), glateral
