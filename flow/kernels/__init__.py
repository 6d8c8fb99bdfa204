"""The per-pixel mathematics, written once, and the two back ends that compile it.

`images`, `median`, `tvl1`, `brox` and `guided` are plain Python over the primitives of `pixel`. For the CPU, `simd`
gives those primitives 8 or 16 lanes and `cpu` adds the solvers' loops. For a GPU they stay scalar, `tiles` adds the
solvers' loops and `gpu` turns it all into CUDA. So this code keeps to what both Numba and `cupyx.jit` accept:
positional arguments, tuples with constant indices, `range` loops, and `select` wherever a choice differs from pixel to
pixel.
"""
