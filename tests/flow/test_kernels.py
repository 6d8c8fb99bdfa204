"""The CPU kernels against OpenCV, SciPy and whole-array NumPy."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, optimize

from flow import TVL1, Brox
from flow.kernels import brox, guided, images, tvl1
from flow.kernels.cpu import Cpu
from flow.kernels.images import MARGIN
from flow.kernels.median import median
from flow.kernels.pixel import allocate, cleared

sides = st.integers(1, 41)
run = Cpu().run


def planes(values):
    """With NaN around the rows, which shows if a kernel lets that room into its result."""
    result = allocate(np, *np.shape(values))
    result.base.fill(np.nan)
    result[...] = values
    return result


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def blank(*shape):
    return planes(np.full(shape, np.nan))


def features(image, beyond=1.0):
    result = blank(1, 3, *np.add(image.shape, 2 * MARGIN))
    run(images.differentiate, result, planes(image[None, None]), 8 / 12, -1 / 12, beyond)
    return result


@given(sides, sides, st.booleans())
def test_median(height, width, ties):
    values, out = noise(2, 2, height, width), blank(2, 2, height, width)
    values = values.round() if ties else values
    run(median, out, planes(values))
    np.testing.assert_array_equal(out, ndimage.median_filter(values, (1, 1, 5, 5), mode="nearest"))


@given(sides, sides)
def test_blur(height, width):
    image, out, weights = noise(height, width), blank(1, 1, height, width), np.array([0.1, 0.2, 0.4, 0.2, 0.1])
    run(images.blur, out, planes(image[None, None]), *weights[2:], 1, -0.8)
    expected = image - 0.8 * ndimage.correlate(image, np.outer(weights, weights), mode="nearest")
    np.testing.assert_allclose(out[0, 0], expected, atol=1e-5)


@given(sides, sides, sides, sides)
def test_resize(height, width, new_height, new_width):
    image, out = noise(height, width), blank(1, 1, new_height, new_width)
    run(images.resize, out, planes(image[None, None]), 0, height / new_height, width / new_width, 2)
    np.testing.assert_allclose(out[0, 0], 2 * cv2.resize(image, (new_width, new_height)), atol=1e-4)


@given(sides, sides, st.sampled_from([0.0, 1.0]))
def test_features(height, width, beyond):
    image = noise(height, width)
    padded, weights = np.pad(image, MARGIN, "edge"), np.array([1, -8, 0, 8, -1]) / 12
    expected = [padded, *(ndimage.correlate1d(padded, weights, axis, mode="nearest") for axis in (1, 0))]
    weight = np.pad(np.ones_like(image), MARGIN, constant_values=beyond)
    np.testing.assert_allclose(features(image, beyond)[0], expected * weight, atol=1e-5)


@given(sides, sides, st.sampled_from([1, 6, 1000]))
def test_warping_is_opencvs_cubic(height, width, reach):
    first, second = noise(2, height, width)
    u, v = flow = np.round(noise(2, height, width, seed=1) * reach * 32) / 32  # OpenCV 4 has 32 steps a pixel
    terms, source = blank(1, tvl1.TERMS, height, width), features(second, 0)
    run(tvl1.linearise, terms, features(first, 0), source, planes(flow[None]), 1)
    y, x = np.mgrid[:height, :width].astype(np.float32)
    warped, gx, gy = (cv2.remap(p[MARGIN:-MARGIN, MARGIN:-MARGIN], x + u, y + v, cv2.INTER_CUBIC) for p in source[0])
    np.testing.assert_allclose(terms[0, :3], [gx, gy, warped - first - gx * u - gy * v], atol=1e-3)


@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 1e30])
def test_warping_by_wild_flow_stays_inside_its_arrays(wild):
    terms, frame = blank(1, tvl1.TERMS, 9, 9), features(noise(9, 9), 0)
    run(tvl1.linearise, terms, frame, frame, planes(np.full((1, 2, 9, 9), wild)), 1)
    assert not terms[0, :2].any()


def forward_differences(a):
    return np.diff(a, axis=-1, append=a[..., -1:]), np.diff(a, axis=-2, append=a[..., -1:, :])


@given(sides, sides, st.integers(1, 7))
def test_tvl1_iterations(height, width, iterations):
    s = TVL1(rounds=2, iterations=iterations, epsilon=1e-5)
    start, g, c = noise(2, height, width), 3 * noise(2, height, width, seed=1), noise(height, width, seed=2)
    flow, px, py = start.astype(float), 0 * start, 0 * start
    for _ in range(2 * iterations):
        pull = np.clip((c + (g * flow).sum(0)) / (g * g).sum(0), -s.lambda_ * s.theta, s.lambda_ * s.theta)
        flow += s.theta * (np.diff(px, axis=2, prepend=0) + np.diff(py, axis=1, prepend=0)) - pull * g
        dx, dy = (s.tau / s.theta * d for d in forward_differences(flow))
        px, py = (px + dx) / (1 + np.hypot(dx, dy)), (py + dy) / (1 + np.hypot(dx, dy))
    terms, duals = planes([[*g, c, 1 / (g * g).sum(0)]]), cleared(blank(1, 4, height, width))
    ours, duals = Cpu().iterate_tvl1(planes(start[None]), duals, terms, np.ones(1, bool), s)
    np.testing.assert_allclose(ours[0], flow, atol=1e-4)
    np.testing.assert_allclose(duals[0], [*px, *py], atol=1e-4)


@pytest.mark.parametrize("size", [(1, 3), (4, 1), (5, 9), (3, 17)])
def test_brox_sweeps_reach_the_minimum_of_the_energy(size):
    s = Brox(alpha=2, gamma=3, noise=0.5, epsilon=0.2, omega=1.5)
    gx, gy, c, gxx, gxy, gyy, cx, cy = terms = noise(8, *size)

    def energy(values):
        u, v = flow = values.reshape(2, *size)
        brightness = np.sqrt((c + gx * u + gy * v) ** 2 + s.noise**2)
        gradient = np.sqrt((cx + gxx * u + gxy * v) ** 2 + (cy + gxy * u + gyy * v) ** 2 + s.noise**2)
        smoothness = np.sqrt(np.square(forward_differences(flow)).sum((0, 1)) + s.epsilon**2)
        return (brightness + s.gamma * gradient + s.alpha * smoothness).sum()

    flow, diffusivity = planes(np.zeros((1, 2, *size))), blank(1, 1, *size)
    for _ in range(200):
        run(brox.diffuse, diffusivity, flow, s.alpha, s.epsilon)
        flow = Cpu().relax_brox(flow, planes(terms[None]), diffusivity, s)
    np.testing.assert_allclose(flow.ravel(), optimize.minimize(energy, np.zeros(flow.size)).x, atol=2e-3)


@given(sides, sides, st.sampled_from([(0, 1), (1, 0)]), st.booleans())
def test_weighted_median(height, width, step, ties):
    flow, image = noise(2, height, width), noise(height, width, seed=1)
    flow, trust = flow.round() if ties else flow, np.exp(noise(height, width, seed=2))
    out = blank(1, 2, height, width)
    run(guided.weighted_median, out, planes(flow[None]), planes(trust[None, None]), features(image), *step, 0.7)
    y, x = np.mgrid[:height, :width]
    offsets = np.array([-6, -3, -2, -1, 0, 1, 2, 3, 6])[:, None, None]
    rows, columns = (y + offsets * step[0]).clip(0, height - 1), (x + offsets * step[1]).clip(0, width - 1)
    weights = trust[rows, columns] / (1 + ((image[rows, columns] - image) / 0.7) ** 2)
    for ours, values in zip(out[0], flow[:, rows, columns], strict=True):
        low, high = (np.quantile(values, q, 0, weights=weights, method="inverted_cdf") for q in (0.49999, 0.50001))
        assert ((ours == low) | (ours == high)).all()


@given(sides, sides)
def test_trust_falls_with_mismatch_convergence_and_at_the_border(height, width):
    flow, terms, out = noise(2, height, width), noise(8, height, width, seed=1), blank(1, 1, height, width)
    run(guided.judge, out, planes(flow[None]), planes(terms[None]), 3, 0.4)
    error = terms[2] + (terms[:2] * flow).sum(0)
    divergence = sum(ndimage.correlate1d(flow[i], [-0.5, 0, 0.5], 1 - i, mode="nearest") for i in range(2))
    expected = 1 / (1 + (error / 3) ** 2) / (1 + (divergence.clip(max=0) / 0.4) ** 2)
    y, x = np.mgrid[:height, :width]
    stays = np.isin(np.rint(x + flow[0]), x) & np.isin(np.rint(y + flow[1]), y)
    expected[~stays | (x == 0) | (x == width - 1) | (y == 0) | (y == height - 1)] *= guided.DOUBT
    np.testing.assert_allclose(out[0, 0], expected, rtol=1e-4)


def test_damping_scales_only_the_gradients_terms():
    terms = noise(8, 5, 19)
    run(guided.damp, out := planes(terms[None]), 2)
    hessian = np.linalg.norm(terms[[3, 4, 4, 5]], axis=0)
    np.testing.assert_allclose(out[0], [*terms[:3], *terms[3:] / np.hypot(1, hessian / 2)], rtol=1e-5)


def test_brox_terms_of_a_quadratic_image_are_exact():
    y, x = np.mgrid[:20, :27].astype(np.float32)

    def image(x, y):
        """Brightness, and its gradient."""
        return 0.1 * x * x + 0.05 * x * y - 0.2 * y * y, 0.2 * x + 0.05 * y, 0.05 * x - 0.4 * y

    u, v, terms = 1.25, -0.5, blank(1, brox.TERMS, 20, 27)
    frame = features(image(x, y)[0])
    run(brox.linearise, terms, frame, frame, planes(np.ones((1, 2, 20, 27)) * [[[u]], [[v]]]))
    (i0, x0, y0), (i1, x1, y1) = image(x, y), image(x + u, y + v)
    gx, gy = (x0 + x1) / 2, (y0 + y1) / 2
    expected = np.stack(np.broadcast_arrays(gx, gy, i1 - i0 - gx * u - gy * v, 0.2, 0.05, -0.4, 0, 0))
    np.testing.assert_allclose(terms[0, :, 6:-6, 6:-6], expected[:, 6:-6, 6:-6], atol=1e-3)
    assert not terms[0, :, :, -1].any(), "the last column leaves the frame"
