"""A first layer recast as a convolution that suits tensor cores.

With 3 or 20 channels cuDNN reaches a fraction of its speed. So neighbouring pixels are folded into the channels, which
shrinks the filter to match, and neighbouring outputs may be computed together as one with more channels. The filter is
filled out with zeros, and the result is the same.
"""

import functools
import itertools
import math

import cupy
import numpy as np

from stair_core.nn.backend import Array, Geometry, Ints
from stair_core.nn.gpu import engines
from stair_core.nn.gpu.kernel import Kernel, axes
from stair_core.nn.gpu.operations import Pass
from stair_core.nn.gpu.rows import RowKernel

_FOLD = RowKernel(
    "fold",
    r"""
// x is N0 x N1 x N2 x IN, and folded M0 x M1 x M2 x C. Place m takes the F pixels from m S - P on, along each axis.
KERNEL fold(ROWS, const T* __restrict__ x, T* __restrict__ folded) {
    int d0[V], d1[V], d2[V], offset[V];
    EACH(v, V) {
        const int c = FIRST_CHANNEL + v, tap = c / IN;
        d0[v] = tap < F0 * F1 * F2 ? tap / (F1 * F2) - P0 : N0;  // channels of padding come from outside
        d1[v] = tap / F2 % F1 - P1;
        d2[v] = tap % F2 - P2;
        offset[v] = ((d0[v] * N1 + d1[v]) * N2 + d2[v]) * IN + c % IN;
    }
    EACH_ROW(row) {
        const unsigned m = row, i2 = m % M2 * S2, i1 = m / M2 % M1 * S1, i0 = m / (M2 * M1) % M0 * S0;
        const T* corner = x + m / (M2 * M1 * M0) * (int64)(N0 * N1 * N2 * IN) + ((i0 * N1 + i1) * N2 + i2) * IN;
        T values[V];
        EACH(v, V) values[v] = i0 + d0[v] < N0 && i1 + d1[v] < N1 && i2 + d2[v] < N2 ? corner[offset[v]] : T(0.0f);
        store(folded + row * C + FIRST_CHANNEL, values);
    }
}""",
)

_GATHER = Kernel(
    "gather",
    r"""
KERNEL gather(const From* from, const int* index, int64 size, int64 terms, To* to) {
    const int64 i = THREAD_INDEX;
    if (i >= size) return;
    float sum = 0;
    for (int64 j = i * terms; j < (i + 1) * terms; ++j) if (index[j] >= 0) sum += from[index[j]];
    to[i] = sum;
}""",
)


class Folding:
    """A convolution of inputs of `size` with filters of `shape` (out, in, *ksize), recast.

    `together` outputs along the last axis become one; that widens the filter and its stride. Then `taps` pixels along
    each axis, which is 1, the stride or the whole filter, go into the channels, of which there will be `channels`.
    """

    def __init__(self, size: Ints, shape: Ints, window: Geometry, together: int, taps: Ints, channels: int) -> None:
        self.shape, self.together, self.taps, self.channels = shape, together, taps, channels
        self._stride = window.stride[-1]
        wide = widen(window, together)
        self._wide_ksize, self.out_size = wide.ksize, wide.out_size(size)
        folded = np.array(taps) > 1
        ksize = -(-np.array(wide.ksize) // taps)

        def by_axis(if_folded: Ints | int, otherwise: Ints | int) -> Ints:
            return tuple(np.where(folded, if_folded, otherwise).tolist())

        self.window = Geometry(tuple(ksize.tolist()), by_axis(1, wide.stride), by_axis(0, wide.pad))
        self.size = by_axis(ksize + self.out_size - 1, size)
        self._constants = axes(N=size, M=self.size, F=taps, S=by_axis(wide.stride, 1), P=by_axis(wide.pad, 0))

    def fold(self, x: Array) -> Array:
        folded = cupy.empty((len(x), *self.size, self.channels), x.dtype)
        _FOLD.over_rows(folded, x, folded, IN=self.shape[1], **self._constants)
        return folded

    def convolve(self, which: Pass, folded: Array, w: Array, y: Array) -> None:
        """`engines.convolve` on a folded input and filter. The output is laid out as it would be without folding."""
        engines.convolve(which, folded, w, y.reshape(len(y), *self.out_size, -1), self.window)

    def fold_filter(self, w: Array, dtype: np.dtype) -> Array:
        return _gather(w, self._indices[0], dtype)

    def unfold_gradient(self, gw: Array) -> Array:
        return _gather(gw, self._indices[1], np.dtype(np.float32))

    @property
    def filter_shape(self) -> Ints:
        return (self.together * self.shape[0], *self.window.ksize, self.channels)

    @functools.cached_property
    def _indices(self) -> tuple[Array, Array]:
        """Where each element of the folded filter comes from (-1: it is zero), and where each of W goes."""
        out, in_c, *ksize = self.shape
        sources = np.moveaxis(np.arange(math.prod(self.shape), dtype=np.int32).reshape(self.shape), 1, -1)
        split = [n for pair in zip(self.window.ksize, self.taps, strict=True) for n in pair]
        wide = np.full((self.together, out, *np.multiply(self.window.ksize, self.taps), in_c), -1, np.int32)
        for copy in range(self.together):
            start = copy * self._stride
            wide[copy][(slice(None), *map(slice, ksize[:-1]), slice(start, start + ksize[-1]))] = sources
        ndim = len(split) + 2
        wide = wide.reshape(-1, *split, in_c).transpose(0, *range(1, ndim - 1, 2), *range(2, ndim - 1, 2), ndim - 1)
        index = np.full(self.filter_shape, -1, np.int32)
        index[..., : math.prod(self.taps) * in_c] = wide.reshape(*self.filter_shape[:-1], -1)
        places = np.argsort(index, axis=None, kind="stable")[-sources.size * self.together :].astype(np.int32)
        return cupy.asarray(index[..., None]), cupy.asarray(places.reshape(*self.shape, self.together))


def widen(window: Geometry, together: int) -> Geometry:
    """The window that covers `together` neighbouring outputs along the last axis."""
    *ksize, k = window.ksize
    *stride, s = window.stride
    return Geometry((*ksize, k + (together - 1) * s), (*stride, s * together), window.pad)


def _gather(array: Array, index: Array, dtype: np.dtype) -> Array:
    result = cupy.empty(index.shape[:-1], dtype)
    _GATHER.over(result.size, array, index, result.size, index.shape[-1], result, From=array.dtype, To=dtype)
    return result


def candidates(size: Ints, shape: Ints, window: Geometry) -> list[Folding]:
    """The foldings that are worth timing, the likeliest first.

    cuDNN's engines take channels in tiles of 8 to 64, so these are the best by estimate for each size of tile.
    """
    ways = []
    for together in (1, 2) if window.out_size(size)[-1] % 2 == 0 else (1,):
        wide = widen(window, together)
        choices = ({1, min(s, k), k} for k, s in zip(wide.ksize, wide.stride, strict=True))
        # Pixels along the later axes are nearer in memory, so those are folded first.
        ways += [(together, taps) for taps in itertools.product(*choices) if list(taps) == sorted(taps)]
    found = {}
    for tile, count in ((32, 2), (64, 2), (16, 1), (8, 1)):
        options = [Folding(size, shape, window, *way, -(-math.prod(way[1]) * shape[1] // tile) * tile) for way in ways]
        for folding in sorted(options, key=_estimate)[:count]:
            found[folding.together, folding.taps, folding.channels] = folding
    return list(found.values())


def _estimate(folding: Folding) -> int:
    """In multiplications. An engine computes 128 output channels at a time; moving an element costs about 300."""
    out, *others = folding.filter_shape
    return math.prod((*folding.out_size, max(out, 128), *others)) + 300 * math.prod(folding.size) * folding.channels
