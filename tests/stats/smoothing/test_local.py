import math

import mpmath
import numba
import numpy as np
import pandas as pd
import pytest
from reference import assert_matches, cases, table

from mcstudy.stats import kernel_smooth, select_bandwidth

KERNELS = {
    "uniform": lambda u: abs(u) < 1,
    "epanechnikov": lambda u: np.maximum(1 - u * u, 0),
    "gaussian": lambda u: np.exp(-u * u / 2),
}


def direct(x, y, at, h, kernel, degree, weights=1.0, derivative=0):
    fits = []
    for point in at:
        root = np.sqrt(weights * KERNELS[kernel]((x - point) / h))
        if len(set(x[root > 0])) <= degree:
            fits.append(np.nan)
            continue
        unit = np.max(abs(x - point)[root > 1e-3 * root.max()]) or 1
        design = np.vander((x - point) / unit, degree + 1, increasing=True) * root[:, None]
        coef = np.linalg.lstsq(design, y * root, rcond=0)[0]
        fits.append(coef[derivative] * math.factorial(derivative) / unit**derivative)
    return np.array(fits)


def draw(shape, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, shape)
    return x, np.sin(x) + rng.normal(0, 0.3, shape), rng.exponential(size=shape) * (rng.random(shape) < 0.8)


@pytest.mark.parametrize("case", cases("smoothers", "nadaraya_watson", "local_poly"))
def test_reference(case):
    p, frame = case["params"], table(case)
    for derivative, field in enumerate(case["expected"]):

        def smooth(at, kernel=p["kernel"], derivative=derivative):
            x, y = frame[p["x"]], frame[p["y"]]
            return kernel_smooth(x, y, at, p["h"], kernel, p.get("degree", 0), derivative=derivative)

        assert_matches(case, field, [smooth(point) for point in p["at"]])
        assert_matches(case, field, smooth([p["at"]] * 30)[7])
        assert_matches(case, field, smooth(p["at"], KERNELS[p["kernel"]]))


@pytest.mark.parametrize("kernel", KERNELS)
def test_means_count_and_check_the_last_observation_at_any_length(kernel):
    h = np.linspace(6, 9, 70)
    for n in range(2, 67):
        x, y, w = draw((2, n))
        w[:, -1], y[1, -1] = 1, np.nan
        for weights in (None, w, w > 0):
            k = KERNELS[kernel]((x[0] - 5) / h[:, None]) * (1.0 if weights is None else 1.0 * weights[0])
            means = kernel_smooth(x, y, 5, h, kernel, weights=weights)
            np.testing.assert_allclose(means[0], k @ y[0] / k.sum(axis=1), atol=1e-13)
            assert np.isnan(means[1]).all()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize("h", [0.11, 0.9, 7.0, 1e4])
def test_every_path_equals_weighted_least_squares(kernel, degree, h):
    x, y, w = draw(1301)
    x[:400] = x[:400].round(1)
    at = np.linspace(0, 10, 41)[::-1]
    for derivative in {0, degree}:
        want = direct(x, y, at, h, kernel, degree, w, derivative)
        for some in (slice(None), slice(3)):
            got = kernel_smooth(x, y, at[some], h, kernel, degree, w, derivative=derivative)
            np.testing.assert_allclose(got, want[some], rtol=1e-8, atol=1e-10 * np.nanmax(abs(want)))


@pytest.mark.parametrize("degree", range(4))
def test_gaussian_is_exact_far_from_the_data_and_in_gaps(degree):
    x = np.array([0, 0, 0.3, 1, 1, 1, 2.5, 2.5000001, 9, 9, 30, 31, 80])
    y = np.random.default_rng(1).normal(size=len(x))
    at, h = np.linspace(-10, 90, 26), 0.7

    def exact(point):
        u = [(mpmath.mpf(value) - point) / h for value in x]
        k, powers = [mpmath.exp(-v * v / 2) for v in u], range(degree + 1)
        gram = [[mpmath.fdot(k, [v ** (a + b) for v in u]) for a in powers] for b in powers]
        right = [mpmath.fdot(k, [v**a * value for v, value in zip(u, y, strict=True)]) for a in powers]
        return float(mpmath.lu_solve(gram, right)[0])

    with mpmath.workdps(3500):
        want = [exact(point) for point in at]
    np.testing.assert_allclose(kernel_smooth(x, y, at, h, degree=degree), want, rtol=1e-7)
    np.testing.assert_allclose([kernel_smooth(x, y, t, h, degree=degree) for t in at], want, rtol=1e-7)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("degree", "at"), [(0, 5.0), (2, 5.0), (0, None), (1, None)])
def test_a_value_ignores_other_bandwidths_and_rows(kernel, degree, at):
    x, y, w = draw((5, 1500))
    widths = np.geomspace(0.05, 30, 7)
    block = kernel_smooth(x, y, at, widths, kernel, degree, w > 0)
    for r, b in [(0, 0), (2, 3), (4, 6)]:
        alone = kernel_smooth(x[r], y[r], at, widths[b], kernel, degree, 1.0 * (w[r] > 0))
        np.testing.assert_array_equal(block[r, b], alone)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("points", [2, 50])
def test_timestamps_lose_nothing(kernel, points):
    x, y, _ = draw(300)
    x, y, at = (x + 1e9) - 1e9, (y + 1e9) - 1e9, (np.linspace(1, 9, points) + 1e9) - 1e9
    shifted = kernel_smooth(x + 1e9, y + 1e9, at + 1e9, 0.8, kernel, 3, derivative=1)
    np.testing.assert_allclose(shifted, direct(x, y, at, 0.8, kernel, 3, derivative=1), atol=1e-9)


def test_shapes_and_values_for_each_row():
    x, y, _ = draw((2, 3, 40))
    assert kernel_smooth(x, y[0], np.ones((4, 5)), [1, 2]).shape == (2, 3, 2, 4, 5)
    assert kernel_smooth(x, y, [], 1).shape == (2, 3, 0)
    assert isinstance(kernel_smooth(x[0, 0], y[0, 0], 1, 1), float)
    h = np.array([[1, 2, 3], [np.nan, 5, 6]])
    for points in (x[..., :2], x):
        got = kernel_smooth(x, y, points, h, per_row=("at", "bandwidth"))
        np.testing.assert_allclose(got[1, 2], direct(x[1, 2], y[1, 2], points[1, 2], 6, "gaussian", 0))
        np.testing.assert_array_equal(np.isnan(got).all(axis=-1), np.isnan(h))
    np.testing.assert_array_equal(kernel_smooth(x, y, None, h, per_row="bandwidth"), got)


@pytest.mark.parametrize("kernel", [*KERNELS, KERNELS["gaussian"]])
@pytest.mark.parametrize(("degree", "at"), [(0, 5.0), (1, 5.0), (1, np.linspace(1, 9, 30))])
def test_a_bad_row_fails_alone(kernel, degree, at):
    x, y, w = draw((6, 60))
    want = kernel_smooth(x[0], y[0], at, 3, kernel, degree, w[0])
    x[1, 7], y[2, 59], w[3, 0], w[4], x[5, 1] = np.nan, np.inf, -1, 0, -np.inf
    got = kernel_smooth(x, y, at, 3, kernel, degree, w)
    np.testing.assert_array_equal(got[0], want)
    assert np.isnan(got[1:]).all()


def test_input_types_agree():
    x, y = np.arange(20), np.arange(20) ** 2
    want = kernel_smooth(1.0 * x, 1.0 * y, 4, 2)
    assert kernel_smooth(pd.Series(x), np.repeat(y, 2).astype(np.float32)[::2], 4, 2) == want
    assert kernel_smooth(list(x), y, 4, 2, weights=np.ones(40, bool)[::2]) == want


def test_a_kernel_with_negative_lobes():
    x, y, _ = draw(200)

    def fourth_order(u):
        return (3 - u * u) * np.exp(-u * u / 2)

    k = fourth_order(x - 4)
    assert kernel_smooth(x, y, 4, 1, fourth_order) == pytest.approx(k @ y / k.sum())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [1, np.nan, 3]}, r"x\[1\] is nan"),
        ({"y": [1, 2, np.inf], "degree": 1}, r"y\[2\] is inf"),
        ({"y": [1, 2]}, "x has 3 observations, but y has 2"),
        ({"weights": [1, -2, 1]}, r"weights\[1\] is -2"),
        ({"weights": np.ones(2, bool)}, "weights has 2"),
        ({"bandwidth": 0}, "bandwidth must be positive.*is 0"),
        ({"bandwidth": [1, -1], "x": [[1, 2, 3]]}, r"bandwidth\[1\] is -1"),
        ({"at": [np.nan] * 40}, r"at\[0\] is nan"),
        ({"kernel": "normal"}, "kernel must be one of.*'normal'"),
        ({"kernel": lambda u: 1.0}, "one weight for each u"),
        ({"degree": 4}, "degree.*not 4"),
        ({"derivative": 1}, "derivative.*not 1"),
        ({"per_row": "h"}, "per_row must be one of"),
        ({"per_row": "bandwidth", "x": [[1, 2, 3]]}, "must start with the axes"),
        ({"x": [], "y": []}, "no observations"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        kernel_smooth(**{"x": [1, 2, 3], "y": [1, 2, 3], "at": 2, "bandwidth": 1} | change)


@pytest.mark.parametrize(("degree", "h"), [(1, 0.05), (1, 0.15), (1, 0.25), (2, 0.02), (3, 0.06), (1, 100)])
def test_tight_clusters_give_the_same_fits_together_as_alone(degree, h):
    rng = np.random.default_rng(4)
    x, y = np.r_[1e-5 * rng.normal(size=300), 1 + 1e-4 * rng.random(40)], rng.normal(size=340)
    alone = [kernel_smooth(x, y, point, h, degree=degree, derivative=1) for point in x]
    np.testing.assert_allclose(kernel_smooth(x, y, None, h, degree=degree, derivative=1), alone, rtol=1e-8)


def test_threads_that_split_a_row_change_no_bit(monkeypatch):
    x, y, w = draw((2, 20_000))
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append([kernel_smooth(x, y, None, [0.1, 1], weights=w), select_bandwidth(x, y).mse])
    np.testing.assert_equal(*results)
