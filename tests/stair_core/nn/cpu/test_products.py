import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stair_core.nn.cpu import threads
from stair_core.nn.cpu.products import product

LAYOUTS = {"rows": np.ascontiguousarray, "columns": np.asfortranarray, "gaps": lambda a: a.repeat(2, axis=1)[:, ::2]}
SIDE, LAYOUT = st.integers(0, 20) | st.integers(21, 300), st.sampled_from(list(LAYOUTS))


@settings(max_examples=150)
@given(st.tuples(SIDE, SIDE, SIDE), LAYOUT, LAYOUT, st.sampled_from([np.float32, np.float64]), st.integers(1, 4))
@example((1100, 300, 270), "columns", "rows", np.float32, 1)  # several blocks along each side, for each kind of block
@example((30, 150, 1100), "rows", "rows", np.float32, 1)
@example((200, 1100, 150), "rows", "columns", np.float32, 1)
def test_any_shapes_layouts_and_threads(shape, left, right, dtype, count):
    (m, k, n), rng = shape, np.random.default_rng(0)
    a, b = rng.integers(-9, 10, (m, k)).astype(float), rng.integers(-9, 10, (k, n)).astype(float)  # so sums are exact
    for name in ("inputs", "filters"):
        threads.scratch(name, 1 << 17, np.dtype(dtype)).fill(np.nan)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "_count", count)
        patch.setattr(threads, "MIN_CYCLES", 1e-3)
        c = product(LAYOUTS[left](a.astype(dtype)), LAYOUTS[right](b.astype(dtype)))
    assert c.dtype == dtype and c.flags.c_contiguous
    np.testing.assert_array_equal(c, a @ b)
