"""Each way of running a convolution, whether or not the planner would choose it at these sizes, against NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stair_core.nn import cpu
from stair_core.nn.backend import Geometry, Weights
from stair_core.nn.cpu import conv, matrices, narrow, plan, simd, threads, transforms, unfolding, widening, winograd


def reference(x, w, window, groups, gy):
    """y, gx and gw in float64, a tap at a time."""
    padded = np.pad(x.astype(float), [(0, 0), *((p, p) for p in window.pad), (0, 0)])
    y, gx, gw = np.zeros(gy.shape), np.zeros_like(padded), np.zeros(w.shape)
    for group, tap in ((group, tap) for group in range(groups) for tap in np.ndindex(*window.ksize)):
        inputs, outputs = (slice(group * n, (group + 1) * n) for n in (w.shape[1], len(w) // groups))
        moves = zip(tap, gy.shape[1:-1], window.stride, strict=True)
        pixels = (slice(None), *(slice(t, t + (n - 1) * s + 1, s) for t, n, s in moves), inputs)
        weights, g = w[outputs, :, *tap].astype(float), gy[..., outputs].astype(float)
        y[..., outputs] += padded[pixels] @ weights.T
        gx[pixels] += g @ weights
        gw[outputs, :, *tap] = np.tensordot(g, padded[pixels], [range(g.ndim - 1)] * 2)
    return y, gx[:, *(slice(p, p + n) for p, n in zip(window.pad, x.shape[1:-1], strict=True))], gw


def check(shape, outputs, window, groups, dtype, tolerance, needs=(True, True)):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape).astype(dtype)
    w = rng.standard_normal((outputs, shape[-1] // groups, *window.ksize)).astype(dtype)
    y, saved = cpu.conv_forward(x, Weights(w), window, groups, None, None, False, True)
    gy = rng.standard_normal(y.shape).astype(dtype)
    results = y, *cpu.conv_backward(saved, gy, *needs)
    for got, expected, needed in zip(results, reference(x, w, window, groups, gy), (True, *needs), strict=True):
        if needed:
            assert got.dtype == dtype
            np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * max(abs(expected).max(), 1))
        else:
            assert got is None


def poison_scratch(dtype):
    for name in ("inputs", "outputs", "filters", "shared", "raw", "strips", "total 0"):
        threads.scratch(name, 1 << 17, dtype).fill(np.nan)


@settings(max_examples=100)
@given(st.data())
def test_any_schemes_blocks_and_threads(data):
    def draw(low, high):
        return data.draw(st.integers(low, high))

    ksize, stride, pad = (tuple(draw(low, high) for _ in range(3)) for low, high in ((1, 5), (1, 3), (0, 2)))
    size = tuple(max(k - 2 * p, 1) + draw(0, 6) for k, p in zip(ksize, pad, strict=True))
    batch, groups, inputs, outputs = draw(1, 3), draw(1, 2), draw(1, 36), draw(1, 36)
    dtype, window = data.draw(st.sampled_from([np.float32, np.float64])), Geometry(ksize, stride, pad)
    problem = plan.Problem(batch, size, inputs, outputs, window, np.dtype(dtype))
    options = (winograd.schemes(axis.ksize, axis.stride, axis.out_size) for axis in problem.axes())
    schemes = tuple(data.draw(st.sampled_from(option[::-1])) for option in options)
    blocks = plan.Blocks(data.draw(st.booleans()), draw(1, 30), draw(1, 40))
    needs = data.draw(st.sampled_from([(True, True), (True, False), (False, True)]))
    tolerance = 20 * np.finfo(dtype).eps * math.prod(map(winograd.error, schemes))

    poison_scratch(dtype)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(conv, "best_plan", lambda _: plan.make_plan(problem, schemes)._replace(blocks=blocks))
        patch.setattr(widening, "best_width", lambda _: 1)
        patch.setattr(narrow, "suits", lambda *_: False)
        patch.setattr(threads, "_count", draw(1, 4))
        patch.setattr(threads, "MIN_CYCLES", 1e-3)
        check((batch, *size, groups * inputs), groups * outputs, window, groups, dtype, tolerance, needs)


@settings(max_examples=60)
@given(st.data())
def test_narrow_groups(data):
    def draw(low, high):
        return data.draw(st.integers(low, high))

    ndim, dtype = draw(2, 3), np.dtype(data.draw(st.sampled_from([np.float32, np.float64])))
    ksize, stride, pad = (tuple(draw(low, high) for _ in range(ndim)) for low, high in ((1, 4), (1, 3), (0, 2)))
    size = tuple(max(k - 2 * p, 1) + draw(0, 6) for k, p in zip(ksize, pad, strict=True))
    width, channels = min(simd.VECTORS << draw(0, 2), matrices.lanes(dtype)), matrices.lanes(dtype) * draw(2, 3)
    needs = data.draw(st.sampled_from([(True, True), (True, False), (False, True)]))
    poison_scratch(dtype)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(conv, "_tiled")
        patch.setattr(narrow, "PIXELS", data.draw(st.sampled_from([1, 100, 4096])))
        patch.setattr(threads, "_count", draw(1, 4))
        patch.setattr(threads, "MIN_CYCLES", 1e-3)
        shape, window = (draw(1, 4), *size, channels), Geometry(ksize, stride, pad)
        check(shape, channels, window, channels // width, dtype, 20 * np.finfo(dtype).eps, needs)


@pytest.mark.parametrize("stride", [(1, 1, 1), (2, 1, 3)])
def test_pointwise(monkeypatch, stride):
    monkeypatch.delattr(conv, "_tiled")
    check((2, 3, 4, 8, 21), 35, Geometry((1, 1, 1), stride, (0, 0, 0)), 1, np.float64, 1e-14)


@pytest.mark.parametrize(
    ("shape", "window"),
    [((1, 2, 4, 7, 11), Geometry((3, 2, 3), (1, 1, 2), (1, 0, 1))), ((2, 5, 4, 9), Geometry((3, 2), (2, 1), (1, 0)))],
)
def test_unfolded_inference(monkeypatch, shape, window):
    monkeypatch.delattr(conv, "_tiled")
    monkeypatch.setattr(unfolding, "LEAST_WEIGHTS", 1)
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal(shape), rng.standard_normal((13, shape[-1], *window.ksize))
    y, _ = cpu.conv_forward(x, Weights(w), window, 1, None, None, False, False)
    np.testing.assert_allclose(y, reference(x, w, window, 1, y)[0], atol=1e-12)


@pytest.mark.parametrize(("pixels", "stride", "pad"), [(2, 1, 0), (3, 2, 3), (4, 3, 1), (5, 2, 2)])
def test_widened_pixels(monkeypatch, pixels, stride, pad):
    monkeypatch.setattr(widening, "best_width", lambda _: pixels)
    length = 2 * pixels * stride + 4 - 2 * pad  # with columns left over that no window reaches
    check((2, 3, 6, length, 3), 7, Geometry((2, 3, 5), (1, 2, stride), (1, 1, pad)), 1, np.float64, 1e-12)


def test_scaled_weights_act_as_their_product():
    rng, window = np.random.default_rng(0), Geometry((3, 3), (1, 1), (1, 1))
    x, w, scale, gy = (rng.standard_normal(shape) for shape in ((2, 5, 5, 9), (4, 9, 3, 3), 4, (2, 5, 5, 4)))
    y, saved = cpu.conv_forward(x, Weights(w, scale=scale), window, 1, None, None, False, True)
    expected = reference(x, w * scale[:, None, None, None], window, 1, gy)
    np.testing.assert_allclose(y, expected[0], atol=1e-12)
    np.testing.assert_allclose(cpu.conv_backward(saved, gy, True, False)[0], expected[1], atol=1e-12)


def test_every_compiled_matrix(monkeypatch):
    for points, taps, transposed in transforms.MATRICES:
        if taps < points and not transposed:
            schemes = winograd.Scheme(1, 1, 1), winograd.Scheme(1, 1, 1), winograd.Scheme(points - taps + 1, taps, 1)
            monkeypatch.setattr(conv, "best_plan", lambda problem, schemes=schemes: plan.make_plan(problem, schemes))
            check((1, 1, 23, 9), 5, Geometry((1, taps), (1, 1), (0, 0)), 1, np.float64, 1e-13)


@pytest.mark.parametrize(
    ("shape", "outputs", "window", "by_channels"),
    [
        ((1, 8, 32, 32, 3), 64, Geometry((7, 7, 7), (1, 2, 2), (3, 3, 3)), False),
        ((1, 4, 16, 16, 64), 64, Geometry((3, 3, 3), (1, 1, 1), (1, 1, 1)), False),
        ((4, 2, 7, 7, 160), 160, Geometry((3, 3, 3), (1, 1, 1), (1, 1, 1)), True),
        ((8, 1, 4, 4, 272), 272, Geometry((3, 3, 3), (1, 1, 1), (1, 1, 1)), True),
        ((1, 45, 45, 20), 96, Geometry((7, 7), (2, 2), (0, 0)), False),
    ],
)
def test_the_planner_chooses_winograd_and_stays_accurate(monkeypatch, shape, outputs, window, by_channels):
    plans = []
    monkeypatch.setattr(conv, "best_plan", lambda problem: plans.append(plan.best_plan(problem)) or plans[-1])
    check(shape, outputs, window, 1, np.float32, 2e-5)
    (chosen,) = plans
    assert chosen.filter.points > 1
    assert chosen.blocks.by_channels == by_channels


@pytest.mark.parametrize("by_channels", [False, True])
def test_a_sample_does_not_leak_into_its_neighbours(monkeypatch, by_channels):
    blocks = plan.Blocks(by_channels, 12, 16)
    monkeypatch.setattr(conv, "best_plan", lambda problem: plan.best_plan(problem)._replace(blocks=blocks))
    x, w = np.ones((3, 4, 6, 6, 20), np.float32), np.ones((20, 20, 3, 3, 3), np.float32)
    x[1] = np.nan
    y, _ = cpu.conv_forward(x, Weights(w), Geometry((3,) * 3, (1,) * 3, (0,) * 3), 1, None, None, True, False)
    assert np.isnan(y[1]).all()
    np.testing.assert_allclose(y[::2], 20 * 27, rtol=1e-5)
