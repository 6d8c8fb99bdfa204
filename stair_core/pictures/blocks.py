"""From coefficients to pixels, with the integers and the rounding of libjpeg."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from stair_core.pictures.header import FREQUENCIES
from stair_core.pictures.vectors import Value, Vectors

# libjpeg's inverse transforms to 8, 4 and 2 samples (jidctint.c and jidctred.c), multiplied out. They round only
# after each axis, so a matrix gives the same. Of 8 samples, the last four are the first with odd frequencies negated.
# fmt: off
MATRICES = {
    8: [[ 8192,  11363,  10703,   9633,  8192,   6437,   4433,   2260],
        [ 8192,   9633,   4433,  -2259, -8192, -11362, -10704,  -6436],
        [ 8192,   6437,  -4433, -11362, -8192,   2261,  10704,   9633],
        [ 8192,   2260, -10703,  -6436,  8192,   9633,  -4433, -11363]],
    4: [[16384,  20995,  15137,   7373,     0,  -4926,  -6270,  -4176],
        [16384,   8697, -15137, -17799,     0,  11893,   6270,  -1730],
        [16384,  -8697, -15137,  17799,     0, -11893,   6270,   1730],
        [16384, -20995,  15137,  -7373,     0,   4926,  -6270,   4176]],
    2: [[32768,  29692,      0, -10426,     0,   6967,      0,  -5906],
        [32768, -29692,      0,  10426,     0,  -6967,      0,   5906]] * 2,
}
# fmt: on
SAMPLES = [0, 1, 2, 3, 7, 6, 5, 4]  # the order in which they come out. It is its own inverse.
PIXELS = 32  # that `to_rgb` converts
DOWN, ACROSS, EXTRA_BITS = 64, 320, 352  # where these start in `factors`, after the steps


def factors_for(steps: NDArray[np.int16], samples: int) -> NDArray[np.int16]:
    """All that `inverse_dct` multiplies a block by, in the order that it takes them."""
    # Negated, since -32768 fits 16 bits. (pair of frequencies, sample, 2)
    pairs = -np.array(MATRICES[samples])[:, FREQUENCIES].reshape(4, 4, 2).swapaxes(0, 1)
    return np.concatenate([steps, np.tile(pairs, 8), pairs, 4 // samples], axis=None, dtype=np.int16)


@intrinsic
def inverse_dct(_: Any, plane: Any, corner: Any, pitch: Any, blocks: Any, at: Any, dc: Any, factors: Any) -> Any:
    """Write 8x8 bytes at `corner` of the flat `plane`, and clear the block. A smaller transform fills the top left."""

    def build(context: Any, builder: Any, *call: Any) -> None:
        emit = Vectors(context, builder, *call)
        plane, corner, pitch, blocks, at, dc, factors = emit.arguments
        extra_bits = emit.cast(emit.pick([0] * 32, emit.load(factors, EXTRA_BITS, 1)), 32)

        def halves(pairs: list[tuple[Value, Value]], bits: int) -> list[Value]:
            """The first four samples and the last four, from two pairs of even frequencies and two of odd ones."""
            terms = [emit.dot_pairs(*pair) for pair in pairs]
            shift = builder.add(extra_bits, emit.spread(bits, extra_bits))
            even = builder.sub(builder.shl(emit.spread(1 << bits - 1, shift), extra_bits), builder.add(*terms[:2]))
            odd = builder.add(*terms[2:])
            return [builder.ashr(combine(even, odd), shift) for combine in (builder.sub, builder.add)]

        def write(pixels: Value) -> None:
            for i, row in enumerate(SAMPLES):
                emit.store(plane, emit.plus(corner, row, pitch), emit.pick(range(8 * i, 8 * i + 8), pixels))

        def as_bytes(x: Value) -> Value:
            x = emit.cast(emit.clip(x, -128, 127), 8)
            return builder.add(x, emit.spread(128, x))

        def transformed(x: Value) -> Value:
            terms = [(emit.pick(16 * i + lane % 16, x), emit.load(factors, DOWN + 64 * i, 64)) for i in range(4)]
            x = emit.cast(emit.join(*halves(terms, 11)), 16)
            rows = [emit.pick(lane % 8, emit.load(factors, ACROSS + 8 * i, 8)) for i in range(4)]
            terms = [(emit.pick(lane // 8 * 8 + 2 * i + lane % 2, x), rows[i]) for i in range(4)]
            x = emit.pick(lane // 8 * 4 + lane // 4 % 2 * 32 + lane % 4, *halves(terms, 18))
            return emit.pick(lane // 8 * 8 + np.tile(SAMPLES, 8), as_bytes(emit.cast(x, 16)))

        block, steps, lane = emit.load(blocks, at, 64), emit.load(factors, 0, 64), np.arange(64)
        emit.store(blocks, at, emit.spread(0, block))
        x = builder.mul(builder.insert_element(block, builder.trunc(dc, block.type.element), dc.type(0)), steps)
        used = builder.bitcast(builder.icmp_signed("!=", block, emit.spread(0, block)), dc.type)  # a bit for each
        with builder.if_else(builder.icmp_unsigned("<=", used, dc.type(1))) as (flat, varied):
            with flat:  # as most of flow is
                x0 = emit.pick([0] * 8, x)
                write(
                    emit.pick(lane % 8, as_bytes(builder.ashr(builder.add(x0, emit.spread(4, x0)), emit.spread(3, x0))))
                )
            with varied:
                write(transformed(x))

    return types.void(plane, types.intp, types.intp, blocks, types.intp, types.intp, factors), build


@intrinsic(prefer_literal=True)
def to_rgb(_: Any, rgb: Any, to: Any, planes: Any, luma: Any, blue: Any, red: Any, share: Any) -> Any:
    """Convert PIXELS pixels, from these places in `planes`. `share` of them, a constant, have the same chroma."""
    repeats = share.literal_value

    def build(context: Any, builder: Any, *call: Any) -> None:
        emit = Vectors(context, builder, *call)
        rgb, to, planes, luma, blue, red, _ = emit.arguments
        y = emit.cast(emit.load(planes, luma, PIXELS), 16, signed=False)
        cb, cr = (emit.cast(emit.load(planes, at, PIXELS // repeats), 32, signed=False) for at in (blue, red))
        channels = []
        for weights in ((0, 1.402), (-0.34414, -0.71414), (1.772, 0)):  # JFIF's
            of_blue, of_red = (round(weight * 2**16) for weight in weights)
            total = builder.add(builder.mul(cb, emit.spread(of_blue, cb)), builder.mul(cr, emit.spread(of_red, cr)))
            total = builder.add(total, emit.spread(2**15 - 128 * (of_blue + of_red), total))
            change = emit.pick(np.arange(PIXELS) // repeats, emit.cast(builder.ashr(total, emit.spread(16, total)), 16))
            channels.append(emit.cast(emit.clip(builder.add(y, change), 0, 255), 8))
        interleaved = np.arange(3 * PIXELS).reshape(3, PIXELS).T
        emit.store(rgb, to, emit.pick(interleaved, emit.join(*channels[:2]), emit.join(channels[2], channels[2])))

    return types.void(rgb, types.intp, planes, types.intp, types.intp, types.intp, share), build
